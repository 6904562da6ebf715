// SPDX-License-Identifier: GPL-2.0

//! Finding the record of a connection's other end.

use crate::model::snapshot::{Class, Facts, Record};
use foldhash::quality::FixedState;
use std::{collections::HashMap, hash::BuildHasher};

/// The two ends of one failure are no further apart, given clocks that are roughly in step.
const PEER_WINDOW_NS: u64 = 30_000_000_000;

/// The failures of a listing, by connection and in the order of time.
pub struct Peers<'a>(HashMap<End<'a>, Vec<&'a Facts>>);

/// Our address and number, and the peer's. The numbers are TCP ports on iWARP, else QPNs.
type End<'a> = [(&'a str, u32); 2];

fn end(facts: &Facts) -> Option<End<'_>> {
    let path = &facts.path;
    let (ours, theirs) = match path.source_port.zip(path.destination_port) {
        Some((ours, theirs)) => (ours.into(), theirs.into()),
        None => (facts.qpn, facts.dest_qpn?),
    };
    Some([
        (path.source.as_deref()?, ours),
        (path.destination.as_deref()?, theirs),
    ])
}

impl<'a> Peers<'a> {
    /// A digest of a failure's connection, for finding the candidates among too many to hold.
    pub fn key(facts: &Facts) -> Option<u64> {
        let end = end(facts).filter(|_| facts.class == Class::Failure)?;
        Some(FixedState::default().hash_one(end))
    }

    /// The key that the other end's record has.
    pub fn other_key(facts: &Facts) -> Option<u64> {
        let [ours, theirs] = end(facts)?;
        Some(FixedState::default().hash_one([theirs, ours]))
    }

    pub fn new(records: &'a [Record]) -> Self {
        let mut ends = HashMap::<_, Vec<_>>::new();
        for facts in records.iter().map(|record| &record.facts) {
            if let Some(end) = end(facts).filter(|_| facts.class == Class::Failure) {
                ends.entry(end).or_default().push(facts);
            }
        }
        for records in ends.values_mut() {
            records.sort_by_key(|facts| facts.wall_ns);
        }
        Self(ends)
    }

    pub fn of(&self, facts: &Facts) -> Option<&'a Facts> {
        let [ours, theirs] = end(facts)?;
        let map: &HashMap<End<'_>, Vec<&'a Facts>> = &self.0;
        let apart = |peer: &Facts| peer.wall_ns.abs_diff(facts.wall_ns);
        let all = map.get(&[theirs, ours])?;
        // The nearest is next to this time, or next but one if the QP is connected to itself.
        let at = all.partition_point(|peer| peer.wall_ns < facts.wall_ns);
        let candidates = all[at.saturating_sub(1)..].iter().copied().take(3);
        let near =
            candidates.filter(|&peer| !std::ptr::eq(peer, facts) && apart(peer) < PEER_WINDOW_NS);
        near.min_by_key(|peer| apart(peer))
    }
}
