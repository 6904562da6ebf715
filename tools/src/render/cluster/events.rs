// SPDX-License-Identifier: GPL-2.0

//! The findings that come from a host's history, in words.

use super::{
    document::Details,
    names::{time, Names},
    root_cause,
};
use crate::{
    analysis::{
        cluster::{Bereaved, Departure, Refused},
        history::{Holding, PortLoss},
    },
    model::{cluster::Host, history::MadTimeout, network::is_link_local},
    render::{
        history, process,
        words::{count, optional, shell_word},
    },
};

pub type Words<'a> = (String, Details<'a>);

fn with_advice(explanation: String, advice: String) -> Words<'static> {
    let details = Details {
        next: vec![advice],
        ..Details::default()
    };
    (explanation, details)
}

pub fn refused<'a>(names: &'a Names, refused: &Refused) -> Words<'a> {
    let (refusal, mut details) = (refused.refusal, Details::default());
    for cause in &refused.network {
        root_cause::add_network(&mut details, names, cause);
    }
    if !refused.network.iter().any(|cause| cause.is_decisive()) {
        details
            .next
            .push(history::refusal_advice(refusal, refused.cause));
    }
    (history::refusal(refusal, refused.cause), details)
}

fn peer(names: &Names, peer: &Bereaved) -> String {
    let owner = peer.owner.map(|(comm, pid)| format!("{comm} (pid {pid})"));
    format!(
        "{}{}{}{}",
        optional("", peer.qp.destination(), ""),
        optional(" QP ", peer.qp.dest_qpn, ""),
        optional(" of ", owner, ""),
        optional(" on ", peer.host.map(|host| names.host(host)), ""),
    )
}

pub fn departure(names: &Names, departure: &Departure) -> Words<'static> {
    let (exit, connected) = (departure.exit(), departure.connected());
    let peers = Vec::from_iter(departure.peers.iter().map(|one| peer(names, one)));
    let more = connected.saturating_sub(peers.len() as u64);
    let more = optional(" and ", Some(more).filter(|&more| more != 0), " more");
    let to = (!peers.is_empty()).then(|| peers.join(", ") + &more);
    let explanation = format!(
        "{} {}, with {}{}.",
        process::process(&exit.process),
        process::ended(&exit.ended),
        count(connected, "connected QP"),
        optional(": to ", to, ""),
    );
    with_advice(
        explanation,
        process::exit_advice(&exit.ended, exit.process.pid),
    )
}

pub fn stopped(holding: &Holding) -> Words<'static> {
    let (who, state) = (&holding.owner.process, holding.owner.state.as_ref());
    let explanation = format!(
        "{} is {}, so the completions of its {} are not being polled.",
        process::process(who),
        process::stopped(state),
        count(holding.connected, "connected QP"),
    );
    with_advice(explanation, process::resume(state, who.pid))
}

pub fn loss(host: &Host, loss: &PortLoss) -> Words<'static> {
    let explanation = history::loss(loss, |ns| time(host.time(ns)));
    with_advice(explanation, history::loss_advice(loss))
}

pub fn timeout(timeout: &MadTimeout) -> Words<'static> {
    let path = &timeout.path;
    let routable = path.destination.filter(|&address| !is_link_local(address));
    let target = (routable.map(|ip| ip.to_string())).or(path.dlid.map(|lid| lid.to_string()));
    let advice = target.map_or("See whether that peer is up.".into(), |target| {
        let device = shell_word(&timeout.device);
        format!("See whether it answers at all: rdmadiag ping -c 3 --device {device} {target}")
    });
    with_advice(process::timeout(timeout), advice)
}
