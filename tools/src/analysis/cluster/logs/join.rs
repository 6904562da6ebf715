// SPDX-License-Identifier: GPL-2.0

//! Finding the kernel's record of the failure that a message tells of.

use super::directory::{short, Directory};
use crate::model::{
    cluster::{Host, HostId, Life, Ns, Span, SECOND},
    log::{Dating, Details, Logged, Message, Symptom},
    snapshot::{Class, Facts, WorkError},
    verbs::WcStatus,
};
use foldhash::HashMap;
use std::net::IpAddr;

/// A process may be slow to poll, and a journal to write.
const SLACK: Ns = 60 * SECOND;
/// No zone is further from UTC.
const ZONES: Ns = 14 * 3600 * SECOND;

pub struct Records {
    /// By host, its lives that have a record of a failure.
    failed: Vec<Vec<usize>>,
    /// Where each QP sends to, by its address, its number and its peer's; `None` if several differ.
    peers: HashMap<(IpAddr, u32, u32), Option<IpAddr>>,
}

fn failure(life: &Life) -> Option<&Facts> {
    life.trouble().filter(|facts| facts.class == Class::Failure)
}

fn address(text: &Option<String>) -> Option<IpAddr> {
    text.as_ref()?.parse().ok()
}

/// Whether two things are the same, if both are known.
fn same<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<bool> {
    Some(one? == other?)
}

/// Returns how far apart they are in time, if nothing differs and the QP, the peer or the process
/// is known to be the same.
fn distance(life: &Life, message: &Message, directory: &Directory) -> Option<Ns> {
    let (facts, details, origin) = (failure(life)?, &message.details, &message.origin);
    let destination = address(&facts.path.destination);
    let control = details.control.as_ref().map(|control| control.address);
    let name = |address| directory.name(address).map(short);
    let telling = [
        same(details.qpn, Some(facts.qpn)),
        same(details.destination, destination),
        same(details.dlid, facts.path.dlid),
        same(control.and_then(name), destination.and_then(name)),
        // In a container a process has another number.
        same(message.writer.pid, facts.pid).filter(|same| *same),
    ];
    let recorded = facts.first_error.as_ref().map(|error| &error.name);
    let others = [
        same(details.device.as_ref(), Some(&facts.device)),
        same(details.dest_qpn, facts.dest_qpn),
        match (&message.symptom, message.status()) {
            (Symptom::Event(event), _) => same(Some(event), facts.outcome.event.as_ref()),
            (_, status) => same(
                status.as_ref().filter(|s| **s != WcStatus::WrFlushErr),
                recorded,
            ),
        },
    ];
    let (low, high) = (origin.earliest_ns.into(), origin.latest_ns.into());
    let gap = (Span { low, high } - life.failed()?).nearest_zero().abs();
    let allowed = match origin.dating {
        Dating::NoZone => ZONES,
        Dating::Exact | Dating::Missing => SLACK,
    };
    let differs = telling.iter().chain(&others).any(|one| *one == Some(false));
    (!differs && telling.contains(&Some(true)) && gap <= allowed).then_some(gap)
}

impl Records {
    pub fn new(hosts: &[Host]) -> Self {
        let failed = |host: &Host| {
            Vec::from_iter((0..host.lives.len()).filter(|&at| failure(&host.lives[at]).is_some()))
        };
        let mut peers = HashMap::default();
        for facts in hosts
            .iter()
            .flat_map(|host| &host.lives)
            .filter_map(Life::facts)
        {
            let (from, to) = (
                address(&facts.path.source),
                address(&facts.path.destination),
            );
            if let Some((from, dest_qpn)) = from.zip(facts.dest_qpn) {
                let known = peers.entry((from, facts.qpn, dest_qpn)).or_insert(to);
                *known = known.filter(|_| *known == to);
            }
        }
        let failed = hosts.iter().map(failed).collect();
        Self { failed, peers }
    }

    /// UCX does not print its own address, but the peer's record of the same two QPs has it.
    pub fn source(&self, details: &Details) -> Option<IpAddr> {
        *self
            .peers
            .get(&(details.destination?, details.dest_qpn?, details.qpn?))?
    }

    /// Marks the record that fits best among those of `boots`, and returns whether there is one.
    ///
    /// A record that lacks its status gets that of `error`, unless another fits as well.
    pub fn join(
        &self,
        hosts: &mut [Host],
        boots: &[HostId],
        message: &Message,
        error: Option<WorkError>,
        directory: &Directory,
    ) -> bool {
        let lives = (boots.iter()).flat_map(|&id| self.failed[id].iter().map(move |&at| (id, at)));
        let fitting = Vec::from_iter(lives.filter_map(|(id, at)| {
            let life = &hosts[id].lives[at];
            let (gap, facts) = (distance(life, message, directory)?, failure(life)?);
            let other_process = facts.pid != message.writer.pid;
            let rank = (
                other_process,
                gap / SLACK,
                facts.logged.is_some(),
                -life.known_by(),
            );
            Some((rank, id, at))
        }));
        let Some(&(_, id, at)) = fitting.iter().min() else {
            return false;
        };
        let life = &mut hosts[id].lives[at];
        if let Some(facts) = life.trouble.map(|trouble| &mut life.records[trouble]) {
            if fitting.len() == 1 && facts.first_error.is_none() {
                facts.first_error = error;
            }
            facts.logged.get_or_insert(Box::new(Logged {
                origin: message.origin.clone(),
                rank: message.writer.rank,
                alone: false,
                by_control: false,
            }));
        }
        true
    }
}
