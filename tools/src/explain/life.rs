// SPDX-License-Identifier: GPL-2.0

//! One use of one QP. Numbers are used again, so a device and a number do not name a QP.

use super::{
    clock::{Ns, Span, ENDLESS, SECOND},
    ring::Event,
};
use crate::prf::entry::{ring_name, SLACK_NS};
use crate::snap::{
    diagnosis,
    facts::{Class, Facts},
};
use foldhash::HashMap;
use std::sync::Arc;

/// An event or a completion is noticed within this time of its failure.
const NOTICE: Ns = SECOND / 10;
/// Retries that have lasted for less may be a hiccup.
const STUCK_AFTER_NS: u64 = SECOND as u64;

/// Of a life's events the first and the last are kept, and of its records the first and the latest.
const MAX_EVENTS: usize = 256;
const MAX_RECORDS: usize = 16;

/// Times are by the host's wall clock, as that was set when the bundle was made.
#[derive(Default)]
pub struct Life {
    /// As the ring names it.
    pub device: Arc<str>,
    pub qpn: u32,
    /// The wall clock less the monotonic one.
    epoch: Ns,
    /// Of the QP, which a reset does not change.
    created_ns: Option<u64>,
    /// Both in the order of time. One may be empty.
    pub records: Vec<Facts>,
    pub events: Vec<Event>,
    /// The record that shows it failed or stuck.
    trouble: Option<usize>,
}

fn is_trouble(facts: &Facts) -> bool {
    match facts.class {
        Class::Manual if facts.state.as_deref() == Some("ERR") => {
            // On iWARP an orderly close leads there too.
            facts.asked.is_none() && !facts.iwarp
        }
        Class::Manual => {
            let lasting = facts
                .stall
                .as_ref()
                .is_none_or(|s| s.for_ns >= STUCK_AFTER_NS);
            lasting && diagnosis::own(facts).cause.starts_with("stuck_")
        }
        class => class == Class::Failure,
    }
}

impl Life {
    pub fn time(&self, monotonic_ns: u64) -> Ns {
        self.epoch + Ns::from(monotonic_ns)
    }

    fn first(&self, wanted: impl Fn(&Event) -> bool) -> Option<Ns> {
        let event = self.events.iter().find(|event| wanted(event))?;
        Some(self.time(event.time_ns))
    }

    pub fn trouble(&self) -> Option<&Facts> {
        self.records.get(self.trouble?)
    }

    /// The record that says most.
    pub fn facts(&self) -> Option<&Facts> {
        self.trouble().or(self.records.last())
    }

    pub fn created(&self) -> Option<Ns> {
        self.created_ns.map(|created| self.time(created))
    }

    /// The first time at which it is known to have existed.
    pub fn known_by(&self) -> Ns {
        let times = [
            self.events.first().map(|e| e.time_ns),
            self.records.first().map(|r| r.time_ns),
        ];
        self.time(times.into_iter().flatten().min().unwrap_or(0))
    }

    /// The time by which it had been told of its peer, if it ever was.
    pub fn connected_by(&self, iwarp: bool) -> Ns {
        // iWARP enters RTR before it connects.
        let mark = if iwarp {
            "cm ESTABLISHED"
        } else {
            "state -> RTR"
        };
        let ring = self.events.last().map(|event| event.time_ns);
        let later = self.records.first().map(|facts| facts.time_ns).or(ring);
        let marked = self.first(|event| event.text.starts_with(mark));
        marked.unwrap_or_else(|| self.time(later.unwrap_or(0)))
    }

    pub fn ring_error(&self) -> Option<&Event> {
        self.events.iter().find(|event| event.is_qp_error())
    }

    /// When it failed or became stuck, if it did.
    pub fn failed(&self) -> Option<Span> {
        let in_ring = self.first(Event::is_qp_error);
        let Some(facts) = self.trouble() else {
            return in_ring.map(Span::at);
        };
        let high = self.time(facts.time_ns);
        let low = match (facts.trigger.as_str(), &facts.stall) {
            ("driver" | "overrun", _) => high,
            ("event" | "completion", _) => high - NOTICE,
            (_, Some(stall)) => return Some(Span::at(high - Ns::from(stall.for_ns))),
            _ if in_ring.is_some() => return in_ring.map(Span::at),
            // It was found so, and may have been so for long.
            _ => self.created().map_or(-ENDLESS, |created| created.min(high)),
        };
        // The ring may have had an event before the driver gave up.
        let low = in_ring.map_or(low, |time| time.min(low));
        Some(Span { low, high })
    }

    /// When its owner stopped it, and how.
    pub fn closed(&self) -> Option<(Ns, &'static str)> {
        let by_ring = self.events.iter().find_map(|event| {
            let how = match &*event.text {
                text if text.starts_with("destroyed") => "destroyed",
                text if text.starts_with("state -> ERR") => "moved to ERR",
                text if text.starts_with("state -> RESET") => "reset",
                _ => return None,
            };
            Some((self.time(event.time_ns), how))
        });
        let by_record = self.records.iter().find_map(|facts| {
            let time = self.time(facts.time_ns);
            match &facts.asked {
                Some(act) => Some((time - Ns::from(act.ago_ns), "stopped by its owner")),
                None => (facts.class == Class::Routine).then_some((time, "destroyed")),
            }
        });
        by_ring.or(by_record)
    }

    /// The local and remote port of its connection, by the ring.
    pub fn ports(&self) -> Option<(u16, u16)> {
        self.events.iter().rev().find_map(|event| event.ports)
    }

    fn continues_with(&self, facts: &Facts) -> bool {
        self.records.last().is_some_and(|last| {
            let same_peer = facts.dest_qpn == last.dest_qpn
                && facts.path.destination == last.path.destination
                && facts.path.destination_port == last.path.destination_port;
            let is_failure = |facts: &Facts| facts.class == Class::Failure;
            // A second failure comes only after a reset.
            let again = is_failure(facts) && self.trouble().is_some_and(is_failure);
            facts.owner.created_ns == last.owner.created_ns
                && facts.port == last.port
                && (same_peer || facts.state.as_deref() == Some("ERR") && facts.id == 0)
                && !again
        })
    }

    fn add(&mut self, facts: Facts) {
        if self.records.len() >= MAX_RECORDS && self.trouble != Some(self.records.len() - 1) {
            self.records.pop();
        }
        if facts.class == Class::Failure || (self.trouble.is_none() && is_trouble(&facts)) {
            self.trouble = Some(self.records.len());
        }
        self.created_ns = self.created_ns.or(facts.owner.created_ns);
        self.records.push(facts);
    }

    /// Whether these events, the last of their number to begin before a record, are of its QP.
    fn fits(&self, facts: &Facts) -> bool {
        let (Some(first), Some(last)) = (self.events.first(), self.events.last()) else {
            return false;
        };
        let over = last.text.starts_with("destroyed")
            && last.time_ns.saturating_add(SLACK_NS) < facts.time_ns;
        let same_start = match (self.created_ns, facts.owner.created_ns) {
            (Some(ours), Some(theirs)) => ours.abs_diff(theirs) < SLACK_NS,
            (_, theirs) => theirs.is_none_or(|created| created <= first.time_ns),
        };
        self.records.is_empty() && !over && same_start
    }
}

/// Sorts a host's records and its QPs' events into lives. Both come in the order of time.
pub fn sort_out(records: Vec<Facts>, events: Vec<Event>, epoch: Ns) -> Vec<Life> {
    type Numbers = HashMap<(Arc<str>, u32), Vec<Life>>;
    let new = |(device, qpn): &(Arc<str>, u32), created_ns| Life {
        device: device.clone(),
        qpn: *qpn,
        epoch,
        created_ns,
        ..Life::default()
    };

    let mut in_ring = Numbers::default();
    for event in events {
        let key = (event.device.clone(), event.qpn.unwrap_or(0));
        let lives = in_ring.entry(key.clone()).or_default();
        let last = lives
            .last()
            .and_then(|life| Some((life, &life.events.last()?.text)));
        let next = match last {
            _ if event.text.starts_with("created") => Some(Some(event.time_ns)),
            None => Some(None),
            Some((life, text)) if text.starts_with("state -> RESET") => Some(life.created_ns),
            Some(_) => None,
        };
        lives.extend(next.map(|created_ns| new(&key, created_ns)));
        if let Some(life) = lives.last_mut() {
            if life.events.len() == MAX_EVENTS {
                life.events.remove(MAX_EVENTS / 2);
            }
            life.events.push(event);
        }
    }

    let mut recorded = Numbers::default();
    for facts in records {
        let key = (ring_name(&facts.device).into(), facts.qpn);
        let lives = recorded.entry(key.clone()).or_default();
        if !lives.last().is_some_and(|life| life.continues_with(&facts)) {
            lives.push(new(&key, None));
        }
        if let Some(life) = lives.last_mut() {
            life.add(facts);
        }
    }

    let mut all = Vec::new();
    for (key, lives) in recorded {
        let tracks = in_ring.entry(key).or_default();
        for life in lives {
            let facts = &life.records[0];
            let begun = tracks.partition_point(|track| track.events[0].time_ns <= facts.time_ns);
            // The ring may begin just after the record, with the failure's own lines.
            let track = tracks.get_mut(begun.saturating_sub(1)).filter(|track| {
                let soon = track.events[0].time_ns < facts.time_ns.saturating_add(SLACK_NS);
                (begun != 0 || (soon && track.created_ns.is_none())) && track.fits(facts)
            });
            match track {
                Some(track) => life.records.into_iter().for_each(|facts| track.add(facts)),
                None => all.push(life),
            }
        }
    }
    all.extend(in_ring.into_values().flatten());
    all.sort_by_cached_key(|life| (life.known_by(), life.device.clone(), life.qpn));
    all
}
