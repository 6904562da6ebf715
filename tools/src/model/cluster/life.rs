// SPDX-License-Identifier: GPL-2.0

//! One use of one QP. Numbers are used again, so a device and a number do not name a QP.

use super::time::{Ns, Span, ENDLESS, SECOND};
use crate::model::{
    log::NO_QPN,
    ring::{Entry, Event},
    snapshot::{Class, Facts, Trigger},
    verbs::{AsyncEvent, CmEvent, QpState, WcStatus},
};
use std::sync::Arc;

/// An event or a completion is noticed within this time of its failure.
const NOTICE: Ns = SECOND / 10;
/// A hang is first seen within this time of its start.
const WATCHDOG: Ns = 5 * SECOND / 2;

/// How a QP stopped, where that was no failure.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Closure {
    Destroyed,
    MovedToError,
    Reset,
    /// A record says that its owner asked for ERR or RESET.
    Requested,
}

impl Closure {
    pub fn of(event: &Event) -> Option<Self> {
        match event {
            Event::QpDestroyed => Some(Self::Destroyed),
            Event::QpState {
                state: QpState::Error,
                ..
            } => Some(Self::MovedToError),
            Event::QpState {
                state: QpState::Reset,
                ..
            } => Some(Self::Reset),
            _ => None,
        }
    }
}

/// Times are by the host's wall clock, as that was set when the bundle was made.
#[derive(Default)]
pub struct Life {
    /// As the ring names it.
    pub device: Arc<str>,
    pub qpn: u32,
    /// The wall clock less the monotonic one.
    pub epoch: Ns,
    /// Of the QP, which a reset does not change.
    pub created_ns: Option<u64>,
    /// Both in the order of time. One may be empty.
    pub records: Vec<Facts>,
    pub entries: Vec<Entry>,
    /// The index of the record that shows it failed or stuck.
    pub trouble: Option<usize>,
}

impl Life {
    pub fn time(&self, monotonic_ns: u64) -> Ns {
        self.epoch + Ns::from(monotonic_ns)
    }

    /// Its QP number, which a log may not give.
    pub fn number(&self) -> Option<u32> {
        (self.qpn != NO_QPN).then_some(self.qpn)
    }

    /// Whether a line of a log is all that is known of it.
    pub fn is_only_logged(&self) -> bool {
        self.facts().and_then(Facts::only_logged).is_some()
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
            self.entries.first().map(|entry| entry.time_ns),
            self.records.first().map(|facts| facts.time_ns),
        ];
        self.time(times.into_iter().flatten().min().unwrap_or(0))
    }

    /// The time by which it had been told of its peer, if it ever was.
    pub fn connected_by(&self, iwarp: bool) -> Ns {
        // iWARP enters RTR before it connects.
        let marked = self.entries.iter().find(|entry| match &*entry.event {
            Event::Cm { event, .. } => iwarp && *event == CmEvent::Established,
            Event::QpState { state, .. } => !iwarp && *state == QpState::Rtr,
            _ => false,
        });
        let times = [
            marked.map(|entry| entry.time_ns),
            self.records.first().map(|facts| facts.time_ns),
            self.entries.last().map(|entry| entry.time_ns),
        ];
        self.time(times.into_iter().flatten().next().unwrap_or(0))
    }

    pub fn ring_error(&self) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.event.is_qp_error())
    }

    /// Whether its first error in the ring is a refused request, after its connection's end.
    pub fn refused_once_disconnected(&self) -> bool {
        use WcStatus::{LocProtErr, LocQpOpErr, RemAccessErr};
        let events = self.entries.iter().map(|entry| &*entry.event);
        let mut before = events.take_while(|event| !event.is_qp_error());
        let refused = self.ring_error().is_some_and(|entry| {
            matches!(
                *entry.event,
                Event::RequestRefused
                    | Event::Async(AsyncEvent::QpAccessErr)
                    // The receive that it had taken, whose buffer may be what is gone.
                    | Event::WorkFailed(RemAccessErr | LocQpOpErr | LocProtErr)
            )
        });
        refused
            && before.any(|event| {
                matches!(
                    event,
                    Event::Cm {
                        event: CmEvent::Disconnected,
                        ..
                    }
                )
            })
    }

    /// When it failed or became stuck, if it did.
    pub fn failed(&self) -> Option<Span> {
        let in_ring = self.ring_error().map(|entry| {
            let high = self.time(entry.time_ns);
            let late = matches!(*entry.event, Event::ErrorFound(_));
            let low = if late { high - SECOND } else { high };
            Span { low, high }
        });
        let Some(facts) = self.trouble() else {
            return in_ring;
        };
        if let Some((low, high)) = facts.interval_ns() {
            let (low, high) = (self.time(low), self.time(high));
            return Some(Span { low, high });
        }
        let high = self.time(facts.time_ns);
        let low = match (&facts.trigger, facts.stuck_for_ns()) {
            (Trigger::Driver | Trigger::Overrun, _) => high,
            (Trigger::Event | Trigger::Completion, _) => high - NOTICE,
            (Trigger::Watchdog, Some(ns)) if facts.stall.is_none() => {
                let high = high - Ns::from(ns);
                let low = high - WATCHDOG;
                return Some(Span { low, high });
            }
            (_, Some(ns)) => return Some(Span::at(high - Ns::from(ns))),
            _ if in_ring.is_some() => return in_ring,
            // It was found so, and may have been so for long.
            _ => self.created().map_or(-ENDLESS, |created| created.min(high)),
        };
        // The ring may have had an event before the driver gave up.
        let low = in_ring.map_or(low, |span| span.low.min(low));
        Some(Span { low, high })
    }

    /// When its owner stopped it, and how.
    pub fn closed(&self) -> Option<(Ns, Closure)> {
        let by_ring = (self.entries.iter())
            .find_map(|entry| Closure::of(&entry.event).map(|how| (self.time(entry.time_ns), how)));
        let by_record = self.records.iter().find_map(|facts| {
            let time = self.time(facts.time_ns);
            match &facts.asked {
                Some(action) => {
                    let how = match facts.may_have_been_closed_by_library() {
                        true => Closure::MovedToError,
                        false => Closure::Requested,
                    };
                    Some((time - Ns::from(action.ago_ns), how))
                }
                None => (facts.class == Class::Routine).then_some((time, Closure::Destroyed)),
            }
        });
        by_ring.or(by_record)
    }

    /// The local and remote port of its connection, by the ring.
    pub fn ports(&self) -> Option<(u16, u16)> {
        self.entries.iter().rev().find_map(|entry| entry.ports)
    }
}
