// SPDX-License-Identifier: GPL-2.0

//! All findings: those of connections, and then those of each host that these do not account for.

use super::{
    clock::Clocks,
    connection,
    directory::Directory,
    ends::{Condition, EndState},
    exits::{self, Exits},
    finding::{Finding, Kind},
    incidents::{self, Incident},
    pairing::Cluster,
    refused,
    root_cause::{RootCause, Surroundings},
};
use crate::{
    analysis::{
        history::{self, is_worth_telling, PortLoss},
        snapshot::{cause, Cause},
    },
    model::{
        cluster::{Host, Ns, Span, ENDLESS, SECOND},
        history::{CounterKind, Exit, Verb},
        ring::ring_name,
        verbs::AsyncEvent,
    },
};
use foldhash::HashSet;
use rayon::prelude::*;
use std::ptr;

/// Counters are read every few seconds.
const COUNTER_LAG: Ns = 5 * SECOND;

/// Returns the exits that connections failed by.
fn blamed(connections: &[Finding]) -> HashSet<*const Exit> {
    let causes = connections.iter().flat_map(Finding::root_causes);
    HashSet::from_iter(causes.filter_map(|cause| match cause {
        RootCause::Exit(departed) => Some(ptr::from_ref(departed.exit)),
        _ => None,
    }))
}

/// Whether a refusal says more of what the ring has as `incident`.
fn repeats(incident: &Finding, refusal: &Finding) -> bool {
    let (Kind::Incident(Incident::ModifyFailed { errno, .. }), Kind::Refusal(refused)) =
        (&incident.kind, &refusal.kind)
    else {
        return false;
    };
    let first = refusal.when.high - SECOND;
    let last = refusal.host.time(refused.refusal.last_ns) + SECOND;
    refused.refusal.verb == Verb::ModifyQp
        && (ring_name(refusal.device).as_str(), -*errno) == (incident.device, refused.refusal.errno)
        && (first..last).contains(&incident.when.high)
}

/// Whether a connection's failure accounts for the retries that a port has counted.
fn accounts_for(finding: &Finding, host: &Host, loss: &PortLoss) -> bool {
    let [since, last] = [loss.rise.since_ns, loss.rise.last_ns].map(|ns| host.time(ns));
    let during = Span {
        low: since,
        high: last,
    };
    let mut ends = finding.ends().filter(|seen| seen.end.host.id == host.id);
    let is_during = |time: Span| time.within(during.widened(COUNTER_LAG)).is_some();
    // A QP that was refused, or failed by its own fault, has retried nothing.
    let has_retried = finding.ends().any(|seen| match &seen.condition {
        Condition::Troubled(_, cause) => {
            cause.is_unanswered() || cause.is_not_ready() || cause.is_stuck()
        }
        Condition::RingError(_) => true,
        _ => false,
    });
    has_retried
        && ends.any(|seen| {
            // One that is stuck goes on retrying after its record.
            let is_stuck = seen.condition.state() == EndState::Stuck;
            seen.end.life.failed().is_some_and(|failed| {
                let high = if is_stuck { ENDLESS } else { failed.high };
                is_during(Span { high, ..failed })
            })
        })
}

/// `connections` are the findings so far that have an end on this host.
fn of_host<'a>(
    clocks: &Clocks,
    directory: &Directory<'a>,
    host: &'a Host,
    connections: &[&Finding<'a>],
    blamed: &HashSet<*const Exit>,
) -> Vec<Finding<'a>> {
    let at = |device: &'a str, time_ns, count, kind| {
        Finding::of_host(clocks, host, device, host.time(time_ns), count, kind)
    };
    let mut found = Vec::from_iter(refused::of_host(host, directory).into_iter().map(|one| {
        let refusal = one.refusal;
        Finding {
            qpn: refusal.qp.as_ref().map(|qp| qp.qpn),
            ..at(
                &refusal.device,
                refusal.time_ns,
                refusal.count,
                Kind::Refusal(one.into()),
            )
        }
    }));
    let refusals = found.len();
    for incident in incidents::of_host(host) {
        let incident = Finding::of_incident(clocks, host, incident);
        match (found[..refusals].iter_mut()).find(|refusal| repeats(&incident, refusal)) {
            Some(refusal) if refusal.timeline.is_empty() => refusal.timeline = incident.timeline,
            Some(_) => {}
            None => found.push(incident),
        }
    }
    let Some(history) = host.history() else {
        return found;
    };

    // sdpprf may not be loaded, or may have been loaded later.
    let in_ring = found.len();
    for link in (history.links.iter()).filter(|link| link.event == AsyncEvent::PortErr) {
        let port = Some(link.port);
        let down = Incident::PortDown { port };
        let known = found.iter().position(|one| {
            matches!(one.kind, Kind::Incident(incident) if incident == down)
                && ring_name(one.device) == ring_name(&link.device)
        });
        match known {
            Some(index) if index >= in_ring => found[index].count += 1,
            Some(_) => {}
            None => found.push(at(&link.device, link.time_ns, 1, Kind::Incident(down))),
        }
    }

    let troubled = || {
        let ends = connections.iter().flat_map(|finding| finding.ends());
        ends.filter(|seen| seen.end.host.id == host.id)
            .filter_map(|seen| Some((seen.end.life.trouble()?, seen.end.life.failed()?)))
    };
    let failed = troubled().filter_map(|(facts, failed)| {
        let low = failed.low.max(failed.high - SECOND);
        Some((facts.pid?, Span { low, ..failed }))
    });
    let refused = found.iter().filter_map(|finding| match &finding.kind {
        Kind::Refusal(one) => {
            let time = host.time(one.refusal.last_ns);
            Some((one.refusal.process.pid, Span::at(time)))
        }
        _ => None,
    });
    let failures = Vec::from_iter(failed.chain(refused));
    let is_blamed = |exit: &Exit| blamed.contains(&ptr::from_ref(exit));
    for departure in exits::departures(host, directory, &failures, is_blamed) {
        let exit = departure.exit();
        found.push(at(
            &exit.device,
            exit.ended.time_ns,
            1,
            Kind::Exit(departure),
        ));
    }

    let stopped = troubled().filter(|(facts, _)| cause(facts) == Cause::ProcessStopped);
    let recorded = HashSet::from_iter(stopped.filter_map(|(facts, _)| facts.pid));
    for holding in history::owners(history) {
        let owner = holding.owner;
        if holding.is_stopped() && !recorded.contains(&owner.process.pid) {
            let low = host.time(owner.start_ns.unwrap_or(0)).min(host.now);
            let kind = Kind::Stopped(holding);
            let mut finding = Finding::of_host(clocks, host, &owner.device, host.now, 1, kind);
            // Nothing tells when it stopped.
            finding.when.low = low;
            found.push(finding);
        }
    }

    for loss in history::losses(history) {
        let rise = loss.rise;
        let explained = loss.kind != CounterKind::LinkError
            && (connections.iter()).any(|finding| accounts_for(finding, host, &loss));
        if !explained {
            found.push(at(&rise.device, rise.since_ns, 1, Kind::Counters(loss)));
        }
    }
    for timeout in history.timeouts.iter().filter(|one| is_worth_telling(one)) {
        let kind = Kind::MadTimeout(timeout);
        found.push(at(&timeout.device, timeout.time_ns, timeout.count, kind));
    }
    found
}

pub fn all<'a>(cluster: &Cluster<'a>) -> Vec<Finding<'a>> {
    let (hosts, clocks) = (cluster.hosts, &cluster.clocks);
    let (directory, exits) = (&Directory::new(hosts), &Exits::new(hosts));
    let surroundings = Surroundings {
        clocks,
        directory,
        exits,
    };
    let connections = connection::all(cluster).into_par_iter().map(|mut one| {
        one.add_root_causes(&surroundings);
        Finding::of_connection(clocks, one)
    });
    let mut findings = Vec::from_par_iter(connections);

    let mut by_host = vec![Vec::new(); hosts.len()];
    for finding in &findings {
        for seen in finding.ends() {
            by_host[seen.end.host.id].push(finding);
        }
    }
    let blamed = blamed(&findings);
    let others = (hosts.iter().zip(&by_host))
        .flat_map(|(host, own)| of_host(clocks, directory, host, own, &blamed));
    let mut others = Vec::from_iter(others);
    findings.append(&mut others);
    findings
}
