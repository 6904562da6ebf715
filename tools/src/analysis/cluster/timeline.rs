// SPDX-License-Identifier: GPL-2.0

//! The ring's entries around a failure, from both ends on one clock.

use super::clock::Clocks;
use crate::model::{
    cluster::{End, Host, Ns, SECOND},
    ring::{Entry, Event},
};
use std::ptr;

/// The entries that are shown of each end: its QP's, and its device's before and after the failure.
const OF_QP: usize = 6;
const OF_DEVICE_BEFORE: usize = 6;
const OF_DEVICE_AFTER: usize = 2;
/// A device's entries about connections being set up, which are passed over, can be very many.
const MAX_SEARCHED: usize = 1024;

pub struct TimedEntry<'a> {
    /// On the reference's clock.
    pub time: Ns,
    pub host: &'a Host,
    pub entry: &'a Entry,
}

/// Returns the entries of an end and of its device that are nearest to a time of its host.
fn around(End { host, life }: End, time: Ns) -> impl Iterator<Item = &Entry> {
    let until = |entries: &[Entry], end| entries.partition_point(|e| host.time(e.time_ns) <= end);
    let end = (life.entries.len()).min(until(&life.entries, time) + OF_QP / 2);
    let own = &life.entries[end.saturating_sub(OF_QP)..end];

    let device = host
        .entries
        .get(&life.device)
        .map_or(&[][..], Vec::as_slice);
    let born = life.created().map_or(0, |created| until(device, created));
    let split = until(device, time).max(born);
    let of_port = |entry: &&Entry| !matches!(*entry.event, Event::Cm { .. });
    let before = device[born..split].iter().rev().take(MAX_SEARCHED);
    let before = Vec::from_iter(before.filter(of_port).take(OF_DEVICE_BEFORE));
    let after = device[split..until(device, time + SECOND).max(split)].iter();
    let after = after
        .take(MAX_SEARCHED)
        .filter(of_port)
        .take(OF_DEVICE_AFTER);
    own.iter().chain(before.into_iter().rev()).chain(after)
}

/// Each end comes with the time of interest, on its own clock.
pub fn merge<'a>(
    clocks: &Clocks,
    ends: impl IntoIterator<Item = (End<'a>, Ns)>,
) -> Vec<TimedEntry<'a>> {
    let mut merged = Vec::<TimedEntry>::new();
    for (end @ End { host, .. }, time) in ends {
        for entry in around(end, time) {
            if !merged.iter().any(|known| ptr::eq(known.entry, entry)) {
                let time = clocks.corrected(host.id, host.time(entry.time_ns));
                merged.push(TimedEntry { time, host, entry });
            }
        }
    }
    merged.sort_by_key(|timed| timed.time);
    merged
}
