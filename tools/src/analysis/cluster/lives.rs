// SPDX-License-Identifier: GPL-2.0

//! Sorting a host's records, and the ring's entries about its QPs, into lives.

use crate::{
    analysis::snapshot::{cause, is_still_stuck, Cause},
    model::{
        cluster::{Closure, Life, Ns, SECOND},
        ring::{ring_name, Entry, Event, SLACK_NS},
        selftest,
        snapshot::{Class, Facts},
        verbs::QpState,
    },
};
use foldhash::HashMap;
use std::sync::Arc;

/// Retries that have lasted for less may be a hiccup.
const STUCK_AFTER_NS: u64 = SECOND as u64;
/// Of a life's entries the first and the last are kept, and of its records the first and the latest.
const MAX_ENTRIES: usize = 256;
const MAX_RECORDS: usize = 16;

/// A device and a QP number.
type Number = (Arc<str>, u32);
type ByNumber = HashMap<Number, Vec<Life>>;

fn new_life((device, qpn): &Number, epoch: Ns, created_ns: Option<u64>) -> Life {
    Life {
        device: device.clone(),
        qpn: *qpn,
        epoch,
        created_ns,
        ..Life::default()
    }
}

fn is_trouble(facts: &Facts) -> bool {
    match facts.class {
        // On iWARP an orderly close leads there too.
        Class::Manual if facts.state == Some(QpState::Error) => {
            facts.asked.is_none() && !facts.iwarp
        }
        Class::Manual => {
            let lasting = (facts.stall.as_ref()).is_none_or(|stall| stall.for_ns >= STUCK_AFTER_NS);
            lasting && cause(facts).is_stuck()
        }
        // An owner may leave its last completions where they are.
        Class::Stall => facts.hang.as_ref().is_some_and(|hang| {
            is_still_stuck(facts)
                || (!hang.recovered && cause(facts) != Cause::CompletionsNotPolled)
        }),
        class => class == Class::Failure,
    }
}

fn continues_with(life: &Life, facts: &Facts) -> bool {
    life.records.last().is_some_and(|last| {
        let same_peer = facts.dest_qpn == last.dest_qpn
            && facts.path.destination == last.path.destination
            && facts.path.destination_port == last.path.destination_port;
        let is_failure = |facts: &Facts| facts.class == Class::Failure;
        // A second failure comes only after a reset.
        let again = is_failure(facts) && life.trouble().is_some_and(is_failure);
        facts.owner.created_ns == last.owner.created_ns
            && facts.port == last.port
            && (same_peer || facts.state == Some(QpState::Error) && facts.id == 0)
            && !again
    })
}

fn add_record(life: &mut Life, facts: Facts) {
    if life.records.len() >= MAX_RECORDS && life.trouble != Some(life.records.len() - 1) {
        life.records.pop();
    }
    if facts.class == Class::Failure || (life.trouble.is_none() && is_trouble(&facts)) {
        life.trouble = Some(life.records.len());
    }
    life.created_ns = life.created_ns.or(facts.owner.created_ns);
    // Most lives have one record, and room for four would be the most of all memory.
    life.records.reserve_exact(1);
    life.records.push(facts);
}

/// Whether a life in the ring, the last of its number to begin before a record, is that record's.
fn fits(life: &Life, facts: &Facts) -> bool {
    let (Some(first), Some(last)) = (life.entries.first(), life.entries.last()) else {
        return false;
    };
    let over =
        *last.event == Event::QpDestroyed && last.time_ns.saturating_add(SLACK_NS) < facts.time_ns;
    let same_start = match (life.created_ns, facts.owner.created_ns) {
        (Some(ours), Some(theirs)) => ours.abs_diff(theirs) < SLACK_NS,
        (_, theirs) => theirs.is_none_or(|created| created <= first.time_ns),
    };
    life.records.is_empty() && !over && same_start
}

fn of_ring(entries: Vec<Entry>, epoch: Ns) -> ByNumber {
    let was_reset = |life: &Life| {
        let last = life.entries.last();
        last.and_then(|entry| Closure::of(&entry.event)) == Some(Closure::Reset)
    };
    let mut all = ByNumber::default();
    for entry in entries {
        let number = (entry.device.clone(), entry.qpn().unwrap_or(0));
        let lives = all
            .entry(number.clone())
            .or_insert_with(|| Vec::with_capacity(1));
        let created = matches!(*entry.event, Event::QpCreated);
        match lives.last() {
            _ if created => lives.push(new_life(&number, epoch, Some(entry.time_ns))),
            None => lives.push(new_life(&number, epoch, None)),
            Some(life) if was_reset(life) => lives.push(new_life(&number, epoch, life.created_ns)),
            Some(_) => {}
        }
        if let Some(life) = lives.last_mut() {
            if life.entries.len() == MAX_ENTRIES {
                life.entries.remove(MAX_ENTRIES / 2);
            }
            life.entries.push(entry);
        }
    }
    all
}

fn of_records(records: Vec<Facts>, epoch: Ns) -> ByNumber {
    let mut all = ByNumber::default();
    for facts in records {
        let number = (ring_name(&facts.device).into(), facts.qpn);
        let lives = all
            .entry(number.clone())
            .or_insert_with(|| Vec::with_capacity(1));
        if !lives
            .last()
            .is_some_and(|life| continues_with(life, &facts))
        {
            lives.push(new_life(&number, epoch, None));
        }
        if let Some(life) = lives.last_mut() {
            add_record(life, facts);
        }
    }
    all
}

/// Both the records and the entries come in the order of time.
pub fn sort_out(records: Vec<Facts>, entries: Vec<Entry>, epoch: Ns) -> Vec<Life> {
    let (mut in_ring, mut all) = (of_ring(entries, epoch), Vec::new());
    for (number, lives) in of_records(records, epoch) {
        let tracks = in_ring.entry(number).or_default();
        for life in lives {
            let facts = &life.records[0];
            let begun = tracks.partition_point(|track| track.entries[0].time_ns <= facts.time_ns);
            // The ring may begin just after the record, with the failure's own lines.
            let track = tracks.get_mut(begun.saturating_sub(1)).filter(|track| {
                let soon = track.entries[0].time_ns < facts.time_ns.saturating_add(SLACK_NS);
                (begun != 0 || (soon && track.created_ns.is_none())) && fits(track, facts)
            });
            match track {
                Some(track) => {
                    (life.records.into_iter()).for_each(|facts| add_record(track, facts))
                }
                None => all.push(life),
            }
        }
    }
    all.extend(in_ring.into_values().flatten());
    all.retain(|life| !life.facts().is_some_and(selftest::owns));
    all.sort_by_cached_key(|life| (life.known_by(), life.device.clone(), life.qpn));
    all
}
