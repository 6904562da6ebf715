// SPDX-License-Identifier: GPL-2.0

//! What a verdict rests on, what is in doubt, and what to do or collect next.

use super::names::{duration, some, time, Names};
use crate::{
    analysis::cluster::{Address, Doubt, Explanation, Reason, Verdict},
    render::words::{count, optional},
};

/// What the other ends show, of `proven` connections.
fn proof(reason: &Reason, proven: usize) -> Option<String> {
    let what = match reason {
        Reason::QpsClosed => "its QP had gone before the retries ran out",
        Reason::Unreachable | Reason::Rail | Reason::CutOff | Reason::OneWay(_) | Reason::Path => {
            "both QPs were there when the packets were lost"
        }
        _ => return None,
    };
    let connections = count(proven as u64, "connection");
    (proven != 0).then(|| format!("For {connections} it is certain that {what}."))
}

pub fn evidence(names: &Names, explanation: &Explanation, verdict: &Verdict) -> Vec<String> {
    let (total, witnesses) = (verdict.findings.len(), verdict.witnesses);
    let first = &explanation.findings[verdict.findings[0]];
    let example = format!("{} on {}", verdict.findings[0] + 1, names.host(first.host));
    let findings = match total {
        1 => format!("Finding {example}: {}.", first.cause()),
        _ => format!(
            "{total} findings, such as number {example}: {}.",
            first.cause()
        ),
    };
    let early = (witnesses.first > 1).then(|| {
        let hosts = witnesses.first;
        format!("On {hosts} hosts it was the first failure, each by its own clock.")
    });
    let host = (verdict.culprits[0].host).map(|host| explanation.hosts[host].host);
    let special = match (&verdict.reason, host) {
        (Reason::Rebooted, Some(host)) => Some(format!(
            "{} booted at {} by its own clock, {} before its bundle, and after these connections \
             were made.",
            names.host(host),
            time(host.epoch),
            duration(host.now - host.epoch),
        )),
        (Reason::HostSilent, _) if verdict.culprits.len() > 1 => Some(
            "The same hosts lost these addresses at once: they are of one host, or share a switch."
                .into(),
        ),
        (Reason::CutOff, _) => Some("They lost the others, but not each other.".into()),
        (Reason::Rail, _) => Some("The failures are on that device, and of no one host.".into()),
        (Reason::OneWay(_), _) => Some("The receivers' PSNs show which packets arrived.".into()),
        _ => None,
    };
    let lines = [
        Some(findings),
        early,
        proof(&verdict.reason, witnesses.proven),
        special,
    ];
    lines.into_iter().flatten().collect()
}

pub fn doubt(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::OneWitness => "It rests on one host's records, and that host may be at fault.",
        Doubt::FewWitnesses => "It may have given up on a failure that only its own bundle shows.",
        Doubt::PeersUnseen => "None of those peers sent a bundle, so they may all have ended.",
        Doubt::Undated => "Whether the other ends' QPs were still there rests on the clocks.",
        Doubt::Order => "The clocks leave open whether another failure came first.",
        Doubt::BootOrClock => "A clock that is ahead by more than its uptime would look the same.",
        Doubt::EitherEnd => "The fault may lie at either end, or between them.",
        Doubt::InFlight => "Both directions may have failed while those answers were under way.",
        Doubt::Pattern => "Other paths failed too, so more hosts or a switch may be at fault.",
        Doubt::Harmless => "Hosts can differ in this setting without harm.",
        Doubt::MissingBundles => "Hosts of the job that sent no bundle may have failed earlier.",
        Doubt::Requested => "Someone, or a launcher, asked it to end.",
        Doubt::Crowd => "They ended alike and at once, as when a job is cancelled or aborted.",
        Doubt::Unpaired => "Another QP with that number may have been the other end.",
        Doubt::NoTimes => "The lines have no times, so only their order shows what came first.",
        Doubt::Unrecorded => "There is no snapshot of it, and the ring names no peer.",
        Doubt::LostRecords => "Hosts lost records, which may have shown an earlier failure.",
    }
}

/// What would remove a doubt.
fn collect(doubt: Doubt, reason: &Reason) -> Option<&'static str> {
    Some(match doubt {
        Doubt::OneWitness | Doubt::PeersUnseen | Doubt::MissingBundles => {
            "Collect a bundle from each of the job's other hosts: rdmadiag report"
        }
        Doubt::Undated | Doubt::Order | Doubt::Unpaired => {
            "Collect the launcher's log, which names the rank that ended first, and keep sdpprf \
             loaded and the clocks in step."
        }
        Doubt::NoTimes => "Keep the job's output with its times, as journalctl or ts does.",
        Doubt::LostRecords | Doubt::Unrecorded => {
            "Collect the records that rdmadiag-snapshots.service saves."
        }
        Doubt::EitherEnd if *reason == Reason::Path => {
            "Ping each end from a third host, to see which is at fault: rdmadiag ping"
        }
        Doubt::Requested | Doubt::Crowd => "Collect the logs of the launcher and the scheduler.",
        Doubt::Pattern => "Collect the switches' logs and port counters.",
        Doubt::FewWitnesses
        | Doubt::BootOrClock
        | Doubt::EitherEnd
        | Doubt::InFlight
        | Doubt::Harmless => return None,
    })
}

fn remedy(names: &Names, explanation: &Explanation, verdict: &Verdict) -> Option<String> {
    let culprit = &verdict.culprits[0];
    let who = some(verdict.culprits.iter().map(|one| names.culprit(one)));
    let witness = explanation.findings[verdict.findings[0]].host;
    Some(match &verdict.reason {
        Reason::HostSilent => {
            let name = match (culprit.host, culprit.address) {
                (None, Some(Address::Ip(address))) => Some(format!("getent hosts {address}")),
                (None, Some(Address::Lid(lid))) => Some(format!("smpquery nodedesc {lid}")),
                _ => None,
            };
            let on = format!(" On {}, this may name it: ", names.host(witness));
            format!(
                "If that host is up, run rdmadiag report there; if not, read its console's log.{}",
                optional(&on, name, ""),
            )
        }
        Reason::Rebooted => format!("On {who}, read how the last boot ended: journalctl -b -1 -e"),
        Reason::QpsClosed => {
            format!("On {who}, read why the process ended or closed them, in its own log.")
        }
        Reason::PortDown | Reason::Unreachable | Reason::OneWay(_) => {
            format!("Look at the cable, the optics and the switch port of {who}.")
        }
        Reason::Rail => format!("Look at the switches that {who} of each host is cabled to."),
        Reason::CutOff => "Look at the switch that they share, and at its uplinks.".into(),
        Reason::Setting { others, .. } if verdict.culprits.len() == 1 => {
            format!("On {who}, set it to {others}.")
        }
        Reason::Setting { .. } => "Give both the same value.".into(),
        // The finding has its own.
        Reason::ProcessDied | Reason::ProcessStopped | Reason::Path | Reason::Finding => {
            return None
        }
    })
}

pub fn next(names: &Names, explanation: &Explanation, verdict: &Verdict) -> Vec<String> {
    let doubts = verdict.doubts.iter();
    let mut steps = Vec::from_iter(doubts.filter_map(|doubt| collect(*doubt, &verdict.reason)));
    steps.sort_unstable();
    steps.dedup();
    let remedy = remedy(names, explanation, verdict);
    (remedy.into_iter().chain(steps.into_iter().map(Into::into))).collect()
}
