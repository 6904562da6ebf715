// SPDX-License-Identifier: GPL-2.0

//! Processes that ended while they were connected, and the failures that followed from that.

use super::{clock::Clocks, compare::Side, directory::Directory, ends::OtherEnd};
use crate::{
    analysis::{
        history,
        snapshot::{cause, Cause},
    },
    model::{
        cluster::{End, Host, HostId, Ns, Span, SECOND},
        history::{Exit, Severed},
        ring::ring_name,
    },
};
use foldhash::HashMap;
use std::ptr;

/// So many of a process's peers are looked up.
const NAMED_PEERS: usize = 4;
/// A process that ends this soon after a failure of its own has most likely ended because of that.
const AFTERMATH: Ns = 60 * SECOND;

/// A process that had ended before a connection failed.
#[derive(Clone, Copy)]
pub struct Departed<'a> {
    /// Whose end it owned.
    pub side: Side,
    pub host: &'a Host,
    pub exit: &'a Exit,
    /// Its end less the latest time of the failure.
    pub gap: Span,
    /// How much earlier the failure may have been, if it was found in a queue afterwards.
    found_after: Ns,
}

impl Departed<'_> {
    /// Whether it was first, however the clocks differ and however late the failure was found.
    pub fn is_certain(&self) -> bool {
        self.gap.high + self.found_after <= 0
    }
}

/// The exits of all hosts, by the queue pairs that ended with them.
pub struct Exits<'a>(HashMap<QpOfHost, Vec<(&'a Exit, &'a Severed)>>);

/// With the device's name as the ring has it.
type QpOfHost = (HostId, String, u32);

impl<'a> Exits<'a> {
    pub fn new(hosts: &'a [Host]) -> Self {
        let mut all = HashMap::<_, Vec<_>>::default();
        for host in hosts {
            for exit in host.history().iter().flat_map(|history| &history.exits) {
                for qp in &exit.qps {
                    let key = (host.id, ring_name(&exit.device), qp.qpn);
                    all.entry(key).or_default().push((exit, qp));
                }
            }
        }
        Self(all)
    }

    fn of(&self, host: &Host, device: &str, qpn: u32) -> &[(&'a Exit, &'a Severed)] {
        let key = || (host.id, ring_name(device), qpn);
        let found = (!self.0.is_empty()).then(|| self.0.get(&key())).flatten();
        found.map_or(&[], Vec::as_slice)
    }

    /// Returns the exit that came before a failure of `ours`, and took one of its two ends along.
    pub fn before(
        &self,
        clocks: &Clocks,
        ours: End<'a>,
        failed: Span,
        theirs: Option<&OtherEnd<'a>>,
    ) -> Option<Departed<'a>> {
        let facts = ours.life.facts()?;
        // Numbers are used again, so the process must have outlived the making of our end.
        let since = Span::at(ours.life.created().unwrap_or(failed.high - AFTERMATH));
        let found_after = failed.width().min(SECOND);
        // Running out of retries takes time. Half of it is left as a margin for the timers.
        let retries = (facts.attributes.retry_budget_ns())
            .filter(|_| cause(facts) == Cause::RetryExceeded)
            .map_or(0, |ns| Ns::from(ns) / 2);
        let departed = |side, host: &'a Host, exit: &'a Exit| {
            let [started, ended] =
                [exit.start_ns, exit.ended.time_ns].map(|ns| host.at(Span::at(host.time(ns))));
            let later = |from, to| clocks.later(ours.host.at(from), to).0;
            let (gap, outlived) = (later(Span::at(failed.high), ended), later(since, ended));
            let connected = Span::at(ours.life.connected_by(facts.iwarp));
            let shifted = |span: Span| span.low + span.width() / 2;
            // With clocks that nothing relates, they are taken to agree.
            let by_wall = |from: Span, to: Span| to.high - from.high;
            let (before, existed, outlived) = match gap.is_bounded() {
                true => (
                    shifted(gap),
                    shifted(later(connected, started)),
                    shifted(outlived),
                ),
                false => (
                    by_wall(failed, ended.time),
                    by_wall(connected, started.time),
                    by_wall(since, ended.time),
                ),
            };
            let is_too_late = match side {
                // The error is often found only as the process that saw it closes its QP.
                Side::Ours => before + found_after > 0,
                Side::Theirs => before > 0 || gap.low + retries > 0,
            };
            (!is_too_late && existed <= 0 && outlived >= 0).then_some(Departed {
                side,
                host,
                exit,
                gap,
                found_after,
            })
        };
        let own = self.of(ours.host, ours.device(), ours.life.qpn).iter();
        let mut own = own.filter(|(exit, _)| Some(exit.process.pid) == facts.pid);
        let own = own.find_map(|(exit, _)| departed(Side::Ours, ours.host, exit));
        own.or_else(|| {
            let (host, device) = match theirs? {
                OtherEnd::Seen(seen, _) => (seen.end.host, seen.end.device()),
                OtherEnd::Unseen(unseen) => (unseen.host?, unseen.device.as_deref()?),
            };
            let to_us = |qp: &Severed| {
                let address = qp.destination.map(|address| address.to_string());
                let source = facts.path.source.as_ref();
                (qp.dest_qpn == Some(facts.qpn) || !facts.kind.is_one_to_one())
                    && (address.as_ref().zip(source)).is_none_or(|(to, source)| to == source)
            };
            let found = self.of(host, device, facts.dest_qpn?).iter().rev();
            (found.filter(|(_, qp)| to_us(qp)))
                .find_map(|(exit, _)| departed(Side::Theirs, host, exit))
        })
    }
}

/// The other end of a connection that ended with its process.
pub struct Bereaved<'a> {
    pub qp: &'a Severed,
    pub host: Option<&'a Host>,
    /// The name and the ID of its process.
    pub owner: Option<(&'a str, u32)>,
}

/// A process that ended while it was connected.
pub struct Departure<'a> {
    /// One for each device, and so at least one.
    pub notes: Vec<&'a Exit>,
    /// The first few.
    pub peers: Vec<Bereaved<'a>>,
}

impl<'a> Departure<'a> {
    pub fn exit(&self) -> &'a Exit {
        self.notes[0]
    }

    pub fn connected(&self) -> u64 {
        (self.notes.iter()).fold(0, |sum, note| sum.saturating_add(note.connected))
    }

    /// Returns every connection that is listed.
    pub fn qps(&self) -> impl Iterator<Item = &'a Severed> + '_ {
        self.notes.iter().flat_map(|note| &note.qps)
    }
}

/// Returns the process that owns or owned the other end of `qp`, if only one can have.
fn owner_of<'a>(host: &'a Host, qp: &Severed) -> Option<(&'a str, u32)> {
    let wanted = (qp.dest_qpn?, Some(qp.qpn));
    // Two devices of one host can give both ends the same number.
    let address = qp.destination.map(|address| address.to_string());
    let is_there = |source: &Option<String>| source.is_none() || *source == address;
    let is_peer = |other: &Severed| (other.qpn, other.dest_qpn) == wanted && !ptr::eq(other, qp);
    let recorded = (host.lives.iter().filter_map(|life| life.facts()))
        .filter(|facts| (facts.qpn, facts.dest_qpn) == wanted && is_there(&facts.path.source))
        .filter_map(|facts| Some((facts.comm.as_str(), facts.pid?)));
    let ended = (host.history()?.exits.iter())
        .filter(|exit| exit.qps.iter().any(is_peer))
        .map(|exit| (exit.process.comm.as_str(), exit.process.pid));
    let mut all = recorded.chain(ended);
    let first = all.next()?;
    all.all(|other| other == first).then_some(first)
}

/// Returns the exits of a host that are findings.
///
/// `failures` has the process and the time of the host's other findings, and `blamed` says whether
/// a connection failed because of an exit.
pub fn departures<'a>(
    host: &'a Host,
    directory: &Directory<'a>,
    failures: &[(u32, Span)],
    blamed: impl Fn(&Exit) -> bool,
) -> Vec<Departure<'a>> {
    let is_finding = |notes: &Vec<&Exit>| {
        let (exit, time) = (notes[0], host.time(notes[0].ended.time_ns));
        let explained = (failures.iter()).any(|&(pid, failed)| {
            pid == exit.process.pid && (failed.low..failed.high + AFTERMATH).contains(&time)
        });
        !explained && (!exit.ended.is_clean() || notes.iter().any(|note| blamed(note)))
    };
    let bereaved = |qp: &'a Severed| {
        let there = qp.destination().and_then(|to| directory.host(host.id, &to));
        Bereaved {
            qp,
            host: there,
            owner: there.and_then(|there| owner_of(there, qp)),
        }
    };
    let all = host.history().into_iter().flat_map(history::exits);
    Vec::from_iter(all.filter(is_finding).map(|notes| {
        let qps = notes.iter().flat_map(|note| &note.qps);
        let qps = qps.filter(|qp| qp.destination().is_some());
        let peers = qps.take(NAMED_PEERS).map(bereaved).collect();
        Departure { notes, peers }
    }))
}
