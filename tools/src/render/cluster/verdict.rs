// SPDX-License-Identifier: GPL-2.0

//! A verdict in one sentence, and what followed from it.

use super::{
    document::{self, Details, Followers},
    evidence,
    finding::finding,
    names::{duration, some, time, Names},
};
use crate::{
    analysis::cluster::{
        Confidence, Direction, Explanation, Kind, Reason, Sequel, Setting, Verdict, Witnesses,
    },
    render::{
        process,
        words::{count, optional},
    },
};
use foldhash::{HashMap, HashSet};
use std::{cmp::Reverse, collections::BTreeSet};

const GID_CHANGE: &str = "gid_change";

/// Returns the name and the words of the deepest cause that a verdict's first finding shows.
fn cause(names: &Names, explanation: &Explanation, verdict: &Verdict) -> (String, String) {
    let first = finding(names, &explanation.findings[verdict.findings[0]]);
    let Details {
        root_causes,
        suggestions,
        disagreements,
        ..
    } = first.details;
    let removal = suggestions
        .into_iter()
        .filter(|remark| remark.what == GID_CHANGE);
    let mut remarks = root_causes.into_iter().chain(removal).chain(disagreements);
    let deepest = remarks
        .next()
        .map(|remark| (remark.what.into(), remark.text));
    deepest.unwrap_or((first.cause, first.explanation))
}

fn reason(names: &Names, explanation: &Explanation, verdict: &Verdict) -> String {
    match &verdict.reason {
        Reason::Finding => cause(names, explanation, verdict).0,
        other => <&str>::from(other).into(),
    }
}

pub fn culprits<'a>(names: &'a Names, explanation: &'a Explanation) -> Vec<document::Culprit<'a>> {
    let mut all = Vec::new();
    for (index, verdict) in explanation.verdicts.iter().enumerate() {
        let reason = reason(names, explanation, verdict);
        all.extend(verdict.culprits.iter().map(|culprit| document::Culprit {
            host: culprit.host.map(|host| names.of(host)),
            address: culprit.address.map(|address| address.to_string()),
            reason: reason.clone(),
            confidence: verdict.confidence.into(),
            device: culprit.device.as_deref(),
            verdict: index,
        }));
    }
    all
}

fn setting(setting: Setting) -> &'static str {
    match setting {
        Setting::GidType => "the GID type",
        Setting::PathMtu => "the path MTU",
        Setting::InterfaceMtu => "the interface MTU",
        Setting::TrafficClass => "the traffic class",
        Setting::ServiceLevel => "the service level",
    }
}

/// What happened, with no full stop.
fn event(names: &Names, explanation: &Explanation, verdict: &Verdict) -> String {
    let each = Vec::from_iter(verdict.culprits.iter().map(|one| names.culprit(one)));
    let (who, at) = (some(&each), time(verdict.time));
    let device = verdict.culprits[0].device.as_ref();
    let same = verdict
        .culprits
        .iter()
        .all(|one| one.device.as_ref() == device);
    let on = optional(" on ", device.filter(|_| same), "");
    let first = &explanation.findings[verdict.findings[0]];
    if let Kind::Exit(departure) = &first.kind {
        let exit = departure.exit();
        let (process, ended) = (process::process(&exit.process), process::ended(&exit.ended));
        return match each.len() {
            1 => format!("On {who}, {process} {ended} at {}", time(first.time)),
            _ => format!("On each of {who}, a process {ended} at {at}"),
        };
    }
    match (&verdict.reason, &each[..]) {
        (Reason::HostSilent, _) => format!("{who} stopped answering at {at}"),
        (Reason::Rebooted, _) => format!("{who} rebooted: it stopped answering at {at}"),
        (Reason::QpsClosed, _) => {
            format!("{who} closed QPs at {at} that were still in use, with no failure there before")
        }
        (Reason::PortDown, _) => format!("The link of {who}{on} went down at {at}"),
        (Reason::Unreachable, _) => format!("{who} lost touch with its peers{on} at {at}"),
        (Reason::Rail, _) => format!("The rail of {who} failed at {at}"),
        (Reason::CutOff, _) => {
            let hosts = count(each.len() as u64, "host");
            format!("{hosts} were cut off from the rest{on} at {at}: {who}")
        }
        (Reason::OneWay(direction), [one, other]) => {
            let (from, to) = match direction {
                Direction::Outbound => (one, other),
                Direction::Inbound => (other, one),
            };
            format!("Packets from {from} to {to} were lost from {at}, while those back arrived")
        }
        (Reason::OneWay(Direction::Inbound), _) => {
            format!("Packets to {who}{on} were lost from {at}, while its own arrived")
        }
        (Reason::OneWay(Direction::Outbound), _) => {
            format!("Packets from {who}{on} were lost from {at}, while those to it arrived")
        }
        (
            Reason::Setting {
                setting: which,
                own,
                others,
            },
            [one, rest @ ..],
        ) => {
            let peers = rest.first().map_or("its peers", String::as_str);
            format!(
                "On {one} {} is {own}, and on {peers} {others}",
                setting(*which)
            )
        }
        (Reason::Path, [_]) => format!("Packets between the QPs of {who} were lost from {at}"),
        (Reason::Path, _) => format!("Packets between {who} were lost from {at}"),
        _ => {
            let host = names.host(first.host);
            let seen = Some(host).filter(|host| !each.iter().any(|one| one == host));
            let (_, text) = cause(names, explanation, verdict);
            let seen = optional(", as seen from ", seen, "");
            format!("{who}{seen}: {}", text.trim_end_matches('.'))
        }
    }
}

fn witnesses(verdict: &Verdict) -> Option<String> {
    let Witnesses {
        hosts,
        together,
        spread,
        ..
    } = verdict.witnesses;
    let them = match (&verdict.reason, verdict.culprits.len()) {
        (Reason::ProcessStopped | Reason::Finding | Reason::Path, _) => return None,
        (Reason::Rail, _) => "on it",
        (_, 1) => "to it",
        _ => "to them",
    };
    let (lost, within) = (count(hosts as u64, "host"), duration(spread));
    Some(match hosts {
        0 => return None,
        1 => format!("{lost} lost its connection {them}"),
        _ if together == hosts => format!("{lost} lost their connections {them} within {within}"),
        _ => format!("{lost} lost their connections {them}, {together} of them within {within}"),
    })
}

fn sentence(names: &Names, explanation: &Explanation, verdict: &Verdict) -> String {
    let sure = verdict.confidence == Confidence::High
        && (verdict.followers.iter())
            .any(|(_, why)| matches!(why, Sequel::PeerAborted | Sequel::Ended));
    let followers = Some(verdict.followers.len() as u64).filter(|&followers| followers != 0);
    let followers = followers.map(|followers| match sure {
        true => format!(
            "{} followed from the job's abort",
            count(followers, "other failure")
        ),
        false => format!(
            "{} most likely followed from it",
            count(followers, "other failure")
        ),
    });
    let parts = [
        Some(event(names, explanation, verdict)),
        witnesses(verdict),
        followers,
    ];
    let text = Vec::from_iter(parts.into_iter().flatten()).join("; ");
    let bundle = match (&verdict.reason, verdict.culprits.len()) {
        (Reason::HostSilent, 1) => " It sent no bundle.",
        (Reason::HostSilent, _) => " They sent no bundle.",
        _ => "",
    };
    match verdict.confidence == Confidence::Low && !verdict.alternative {
        true => format!("The evidence does not decide. {text}.{bundle}"),
        false => format!("{text}.{bundle}"),
    }
}

/// Groups the followers by how they followed and by their cause, the largest group first.
fn followers(names: &Names, explanation: &Explanation, verdict: &Verdict) -> Vec<Followers> {
    let mut groups = HashMap::<_, Vec<usize>>::default();
    for &(index, why) in &verdict.followers {
        let cause = explanation.findings[index].cause();
        groups.entry((why, cause)).or_default().push(index);
    }
    let words = |((why, cause), findings): ((Sequel, _), Vec<usize>)| {
        let of = |index: &usize| &explanation.findings[*index];
        let hosts = HashSet::from_iter(findings.iter().map(|index| of(index).host.id));
        let hosts = BTreeSet::from_iter(hosts.into_iter().map(|host| names.of(host)));
        let how = match why {
            Sequel::PeerAborted => "towards peers that had given up",
            Sequel::PeerUnseen => "towards peers of which no bundle tells",
            Sequel::Ended => "as the job was taken down",
            Sequel::Later => "afterwards",
        };
        Followers {
            why: why.into(),
            text: format!("{} {cause} {how}, on {}", findings.len(), some(hosts)),
            cause: format!("{cause}"),
            findings,
        }
    };
    let mut groups = Vec::from_iter(groups.into_iter().map(words));
    groups.sort_by_key(|group| (Reverse(group.findings.len()), group.findings[0]));
    groups
}

pub fn verdict(names: &Names, explanation: &Explanation, verdict: &Verdict) -> document::Verdict {
    document::Verdict {
        reason: reason(names, explanation, verdict),
        confidence: verdict.confidence.into(),
        alternative: verdict.alternative,
        time: time(verdict.time),
        text: sentence(names, explanation, verdict),
        evidence: evidence::evidence(names, explanation, verdict),
        doubts: verdict
            .doubts
            .iter()
            .copied()
            .map(evidence::doubt)
            .collect(),
        next: evidence::next(names, explanation, verdict),
        findings: verdict.findings.clone(),
        followers: followers(names, explanation, verdict),
    }
}
