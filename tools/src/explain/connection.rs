// SPDX-License-Identifier: GPL-2.0

//! The finding for a QP that failed or is stuck, together with its other end.

use super::{
    clock::{Ns, Span, SECOND},
    compare::{self, Side},
    finding::{self, EndSummary, Finding, FirstError, Remark},
    life::Life,
    order::{self, Certainty, Order},
    pairing::{End, Fabric, Match, Regard},
};
use crate::prf::entry::ring_name;
use crate::snap::{
    diagnosis::{self, ON_THE_PEER, PATH_LOST, PEER_GONE},
    facts::{Class, Facts},
    units::{self, optional},
};
use foldhash::HashSet;
use std::ptr;

/// The causes that mean, or may mean, that the peer was silent.
const UNANSWERED: [&str; 5] = [
    "retry_exceeded",
    "stuck_retrying",
    "abandoned_retrying",
    "error_state",
    "in_error_state",
];

pub fn findings<'a>(fabric: &'a Fabric<'a>) -> Vec<Finding<'a>> {
    let (mut findings, mut shown) = (Vec::new(), HashSet::<*const Life>::default());
    // Those with a record come first, since only they can name their peers.
    for recorded in [true, false] {
        for ours in fabric
            .ends()
            .filter(|end| end.life.trouble().is_some() == recorded)
        {
            let Some(failed) = ours.life.failed().filter(|_| shown.insert(ours.life)) else {
                continue;
            };
            let peer = fabric.peer(ours);
            let joined = peer.filter(|peer| peer.regard != Regard::Elsewhere);
            shown.extend(joined.map(|peer| ptr::from_ref(peer.end.life)));
            findings.push(finding(fabric, ours, failed, peer));
        }
    }
    findings
}

fn summary<'a>(fabric: &Fabric<'a>, end: End<'a>) -> EndSummary<'a> {
    let (life, facts) = (end.life, end.life.facts());
    let (state, cause, explanation) = match (life.trouble(), life.ring_error(), life.closed()) {
        (Some(facts), ..) => {
            let diagnosis = diagnosis::own(facts);
            let stuck = diagnosis.cause.starts_with("stuck_");
            (
                if stuck { "stuck" } else { "failed" },
                Some(diagnosis.cause),
                diagnosis.verdict,
            )
        }
        (None, Some(error), _) => {
            let text = format!("There is no snapshot, but the ring says: {}.", error.text);
            ("failed", Some("qp_error".into()), text)
        }
        (None, None, Some((_, how))) => ("gone", None, format!("It did not fail, but was {how}.")),
        (None, None, None) => match facts {
            Some(facts) => ("live", None, diagnosis::own(facts).verdict),
            None => (
                "live",
                None,
                "The ring shows neither a failure of it nor its end.".into(),
            ),
        },
    };
    let error = life.trouble().and_then(|facts| facts.first_error.as_ref());
    EndSummary {
        host: Some(&fabric.hosts[end.host].name),
        device: Some(facts.map_or(&life.device, |facts| &facts.device)),
        qpn: Some(life.qpn),
        address: facts.and_then(|facts| facts.path.source.clone()),
        state,
        paired: None,
        id: facts.map(|facts| facts.id).filter(|&id| id != 0),
        user: facts.map(|facts| facts.user),
        owner: facts.map(units::owner),
        first_error: error.map(|error| FirstError {
            status: error.status,
            name: &error.name,
            wr_id: error.request.wr_id,
            opcode: error.request.opcode.as_deref(),
        }),
        cause,
        explanation,
    }
}

/// Says what can be said of a peer of which neither a record nor the ring tells.
fn unseen<'a>(fabric: &'a Fabric<'a>, ours: End<'a>, facts: &Facts) -> Option<EndSummary<'a>> {
    let mut end = EndSummary {
        address: Some(facts.destination().filter(|_| facts.kind != "UD")?),
        qpn: facts.dest_qpn,
        state: "unknown",
        explanation: "No bundle is from there: run rdmadiag report on that host.".into(),
        ..EndSummary::default()
    };
    let owners = fabric.owners(ours);
    let mut current = owners
        .iter()
        .filter_map(|&(index, device)| Some((index, device, fabric.hosts[index].latest.as_ref()?)));
    let Some((index, device, bundle)) = current.next() else {
        return Some(end);
    };
    if current.any(|other| other.0 != index) {
        end.explanation = "Several hosts have that address, and none shows this QP.".into();
        return Some(end);
    }
    let host = &fabric.hosts[index];
    (end.host, end.device) = (
        Some(host.name.as_str()),
        Some(device).filter(|name| !name.is_empty()),
    );

    let born = (ours.host, Span::at(ours.life.connected_by(facts.iwarp)));
    let too_old = order::later(fabric, born, (index, Span::at(host.now))).0;
    let too_old = too_old.high < 0 || (too_old.low < 0 && host.now < ours.life.known_by());
    let mut listed = bundle.listed.iter().flatten();
    let listed =
        listed.find(|qp| Some(qp.lqpn) == facts.dest_qpn && ring_name(&qp.ifname) == device);
    let knows_all = bundle.all_live || (bundle.listed.is_some() && !facts.iwarp);
    (end.state, end.explanation) = match listed {
        _ if too_old => (
            "unknown",
            "That host's bundle seems older than the connection.".into(),
        ),
        Some(qp) if qp.rqpn == Some(facts.qpn) && !bundle.all_live => {
            end.paired = Some(Certainty::Likely);
            let state = qp.state.as_deref().unwrap_or("unknown");
            let text =
                format!("It is in state {state}; without ib_qpsnap there, no more is known.");
            (if state == "ERR" { "failed" } else { "live" }, text)
        }
        Some(_) => (
            "gone",
            "It no longer exists, and its number belongs to another QP.".into(),
        ),
        None if knows_all => (
            "gone",
            "It no longer exists, and left no record of a failure.".into(),
        ),
        None => (
            "unknown",
            "That host's bundle does not list its QPs.".into(),
        ),
    };
    Some(end)
}

/// When the retries began, or else when the QP failed.
fn onset(life: &Life, facts: &Facts, failed: Span) -> Span {
    let stall = facts.stall.as_ref();
    stall.map_or(failed, |stall| {
        Span::at(life.time(facts.time_ns) - Ns::from(stall.for_ns))
    })
}

/// Tells of an end's address having left its GID table in the QP's life, up to a time of its host.
fn address_change(fabric: &Fabric, end: End, address: &str, failure: Ns) -> Option<Remark> {
    let host = &fabric.hosts[end.host];
    let removals = host.removals.get(address).map_or(&[][..], Vec::as_slice);
    // The ring may hear of it a moment after the driver.
    let before = &removals[..removals.partition_point(|&time| time <= failure + SECOND)];
    let removed = before
        .last()
        .filter(|&&time| Some(time) > end.life.created());
    let when = match removed.map(|removed| failure - removed) {
        Some(ago) if ago > 0 => format!("{} before the failure", order::duration(ago)),
        Some(_) => "at the time of the failure".into(),
        None if end.life.trouble()?.path.source_gone => "while the QP used it".into(),
        None => return None,
    };
    let text = format!(
        "The address {address} left the GID table of {} {when}.",
        host.name
    );
    Some(Remark::new("gid_change", text))
}

fn side<'a>(fabric: &Fabric, end: End<'a>, name: &'a str) -> Option<Side<'a>> {
    let facts = end.life.facts()?;
    let netdev = facts.path.netdev.as_ref();
    let interface_mtu = netdev.and_then(|name| fabric.hosts[end.host].interface_mtu(name));
    Some(Side {
        facts,
        name,
        interface_mtu,
    })
}

/// Adds what the other end shows. Returns whether that end was there to answer.
fn add_peer(finding: &mut Finding, fabric: &Fabric, ours: End, failed: Span, peer: Match) -> bool {
    let theirs = peer.end;
    let [us, them] = [ours, theirs].map(|end| order::name(fabric, end));
    let Some(our_side) = side(fabric, ours, &us) else {
        return false;
    };
    let facts = our_side.facts;
    let gap_to = |since, time| order::later(fabric, (ours.host, since), (theirs.host, time)).0;
    let began = onset(ours.life, facts, failed);

    let address = facts.path.destination.as_deref().unwrap_or_default();
    let skew = fabric
        .clocks
        .between(ours.host, theirs.host, failed.high)
        .ahead;
    let change = address_change(fabric, theirs, address, failed.high + skew.guess());
    finding.suggestions.extend(change);

    let stopped = theirs.life.failed();
    let closed = theirs.life.closed().filter(|_| stopped.is_none());
    let gap = stopped
        .or(closed.map(|(time, _)| Span::at(time)))
        .map(|time| gap_to(began, time));
    if let Some(((_, how), _)) = closed.zip(gap.filter(|gap| gap.high < 0)) {
        let text = format!("{us} was still using {them}, which had been {how}.");
        finding.disagreements.push(Remark::new("gone", text));
    }
    // One that is stuck, or fails for the same silence, was still listening.
    let also_unheard = theirs
        .life
        .trouble()
        .is_some_and(|facts| facts.stall.is_some());
    let there = gap.is_none_or(|gap| gap.low > 0) || also_unheard;

    let Some(their_side) = side(fabric, theirs, &them) else {
        return there;
    };
    if peer.regard == Regard::Elsewhere {
        finding
            .disagreements
            .push(compare::addresses(our_side, their_side));
        return false;
    }
    let state = their_side.facts.state.as_deref();
    if let Some(state @ ("RESET" | "INIT")) = state.filter(|_| closed.is_none()) {
        let text = format!("{us} is connected, but {them} is in {state}, where it hears nothing.");
        finding.disagreements.push(Remark::new("state", text));
        return false;
    }
    finding
        .disagreements
        .extend(compare::settings(our_side, their_side));
    // A receiver that was looked at earlier may have moved on since.
    let looked = Span::at(theirs.life.time(their_side.facts.time_ns));
    let settled = gap_to(began, looked).low > 0;
    let unanswered = |end: &EndSummary| {
        end.cause
            .as_deref()
            .is_some_and(|c| UNANSWERED.contains(&c))
    };
    if unanswered(&finding.ends[0]) && (settled || stopped.is_none() && facts.sq.is_none()) {
        match compare::psn(our_side, their_side) {
            Some(remark) => finding.disagreements.push(remark),
            None if there => finding
                .suggestions
                .extend(compare::direction(our_side, their_side)),
            None => {}
        }
    }
    if unanswered(&finding.ends[1]) && !settled {
        finding
            .disagreements
            .extend(compare::psn(their_side, our_side));
    }
    there
}

/// Adds the guesses and the next steps that the facts at hand leave open.
fn add_advice(finding: &mut Finding, fabric: &Fabric, end: End, peer_was_there: bool) {
    let (host, name) = (&fabric.hosts[end.host], order::name(fabric, end));
    let Some((facts, side)) = end.life.trouble().zip(side(fabric, end, &name)) else {
        let step = format!(
            "On {}, keep snapshots of the next: modprobe ib_qpsnap",
            host.name
        );
        return finding.next.push(step);
    };
    let diagnosis = diagnosis::own(facts);
    let mut remarks = finding.disagreements.iter().chain(&finding.suggestions);
    let deciding = [
        "gone",
        "psn",
        "address",
        "qpn",
        "state",
        "gid_type",
        "gid_change",
    ];
    let decided = remarks.any(|remark| deciding.contains(&remark.what));
    let peer_failed_first = finding
        .order
        .as_ref()
        .is_some_and(|order| order.first == Some(1));
    if decided || (peer_failed_first && !peer_was_there) {
        return;
    }
    // A record keeps its ID only until the module is unloaded.
    let has_id = host
        .latest
        .as_ref()
        .is_some_and(|b| b.held.contains(&(facts.id, facts.time_ns)));
    if UNANSWERED.contains(&diagnosis.cause.as_str()) {
        finding
            .suggestions
            .extend(compare::path(side, &host.name, has_id));
    }
    let peer_known = finding.ends.iter().all(|end| end.state != "unknown");
    let said = finding
        .suggestions
        .iter()
        .any(|remark| remark.command.is_some());
    let open =
        |guess: &String| !(guess == PEER_GONE && peer_was_there || guess == PATH_LOST && said);
    let guesses = diagnosis.guesses.into_iter().filter(open);
    let guesses = guesses.filter(|_| finding.disagreements.is_empty());
    finding
        .suggestions
        .extend(guesses.map(|guess| Remark::new("guess", guess)));
    let steps = diagnosis.next.into_iter();
    finding
        .next
        .extend(steps.filter(|step| !(peer_known && step.starts_with(ON_THE_PEER))));
    if has_id && facts.class == Class::Failure {
        let step = format!(
            "On {}, read the whole record: rdmadiag snap show {}",
            host.name, facts.id
        );
        finding.next.push(step);
    }
}

fn finding<'a>(
    fabric: &'a Fabric<'a>,
    ours: End<'a>,
    failed: Span,
    peer: Option<Match<'a>>,
) -> Finding<'a> {
    let order = peer.map(|peer| order::of(fabric, ours, failed, peer));
    // The end that failed first leads, so that its cause is the finding's.
    if let Some((peer, order)) = peer.zip(order.as_ref()) {
        let theirs = peer
            .end
            .life
            .failed()
            .filter(|_| peer.end.life.trouble().is_some());
        if let Some(theirs) =
            theirs.filter(|_| order.first == Some(1) && peer.regard == Regard::Mutual)
        {
            let back = Match { end: ours, ..peer };
            let order = order::of(fabric, peer.end, theirs, back);
            return assemble(fabric, peer.end, theirs, Some((back, order)));
        }
    }
    assemble(fabric, ours, failed, peer.zip(order))
}

fn assemble<'a>(
    fabric: &'a Fabric<'a>,
    ours: End<'a>,
    failed: Span,
    peer: Option<(Match<'a>, Order)>,
) -> Finding<'a> {
    let own = summary(fabric, ours);
    let mut finding = Finding {
        host: &fabric.hosts[ours.host].name,
        device: own.device.unwrap_or_default(),
        qpn: own.qpn,
        cause: own.cause.clone().unwrap_or_default(),
        explanation: own.explanation.clone(),
        count: 1,
        ends: vec![own],
        when: Some((ours.host, failed)),
        ..Finding::default()
    };
    let facts = ours.life.facts();
    let source = facts.and_then(|facts| facts.path.source.as_deref());
    let change = source.and_then(|source| address_change(fabric, ours, source, failed.high));
    finding
        .suggestions
        .extend(change.filter(|_| finding.cause != "link_down"));

    let (mut ends, mut there) = (vec![(ours, failed.high)], false);
    if let Some((peer, order)) = peer {
        let mut end = summary(fabric, peer.end);
        end.paired = Some(Certainty::of(peer.firm));
        end.address = end.address.or(facts.and_then(Facts::destination));
        finding.ends.push(end);
        finding.order = Some(order);
        there = add_peer(&mut finding, fabric, ours, failed, peer);
        let skew = fabric
            .clocks
            .between(ours.host, peer.end.host, failed.high)
            .ahead;
        ends.push((peer.end, failed.high + skew.guess()));
    } else if let Some(end) = facts.and_then(|facts| unseen(fabric, ours, facts)) {
        if end.state == "gone" {
            let them = optional("", end.host, "") + &optional(" QP ", end.qpn, "");
            let text = format!("{them} is gone, and nothing shows since when: load sdpprf there.");
            finding.order = Some(Order::unknown(text));
        }
        finding.ends.push(end);
    }
    add_advice(&mut finding, fabric, ours, there);
    finding.timeline = finding::timeline(fabric, &ends);
    finding
}
