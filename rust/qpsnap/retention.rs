// SPDX-License-Identifier: GPL-2.0

//! Which records of a device stay when there is no room for all.
//!
//! The oldest burst of failures gives way to a newer one. Within a burst the first failures are the
//! cause and the rest follow from them, so a burst is cut from its end.

use crate::{
    params::{BURST_GAP_MS, CAPACITY},
    snapshot::Class,
};
use kernel::prelude::*;

/// A burst that lasts longer than this keeps only half the ring for its beginning.
const STORM_NS: u64 = 60_000_000_000;

#[derive(Clone, Copy)]
struct Held {
    id: u64,
    /// When its burst began; `None` for a routine record.
    burst: Option<u64>,
}

/// What never got as far as being offered.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Missing {
    /// Failures that came when memory or the worker's queue had run out.
    pub(crate) unrecorded: u64,
    /// Queue pairs that may have failed, and were destroyed with their state unknown.
    pub(crate) unchecked: u64,
}

impl Missing {
    /// Counts a snapshot of this class.
    pub(crate) fn add(&mut self, class: Class) {
        let counter = match class {
            Class::Failure | Class::Stall => &mut self.unrecorded,
            _ => &mut self.unchecked,
        };
        *counter = counter.saturating_add(1);
    }
}

/// The records that a device has lost, by the reason.
#[derive(Clone, Copy, Default)]
pub(crate) struct Losses {
    /// Failures that gave way to later ones.
    pub(crate) overwritten: u64,
    /// Failures that came when their own burst had filled the ring.
    pub(crate) in_burst: u64,
    pub(crate) missing: Missing,
    pub(crate) routine: u64,
    pub(crate) manual: u64,
    pub(crate) stall: u64,
}

impl Losses {
    pub(crate) fn total(&self) -> u64 {
        let Missing {
            unrecorded,
            unchecked,
        } = self.missing;
        [
            self.overwritten,
            self.in_burst,
            unrecorded,
            unchecked,
            self.routine,
            self.manual,
            self.stall,
        ]
        .into_iter()
        .fold(0, u64::saturating_add)
    }
}

/// The IDs of one device's records, oldest first.
#[derive(Default)]
pub(crate) struct Ring {
    automatic: KVVec<Held>,
    /// These have room of their own, so that neither looking nor a hang evicts a failure.
    manual: KVVec<u64>,
    stalls: KVVec<u64>,
    /// The times of the first and the last failure of the present burst.
    burst: Option<(u64, u64)>,
    pub(crate) losses: Losses,
}

fn count(counter: &mut u64) {
    *counter = counter.saturating_add(1);
}

impl Ring {
    pub(crate) fn ids(&self) -> impl Iterator<Item = u64> + '_ {
        Iterator::chain(
            self.automatic.iter().map(|held| held.id),
            Iterator::chain(self.manual.iter(), self.stalls.iter()).copied(),
        )
    }

    /// Offers a new record. Returns the ID of the one that has to go, which may be the new one.
    pub(crate) fn offer(&mut self, id: u64, class: Class, time_ns: u64) -> Result<Option<u64>> {
        let capacity = CAPACITY.get() as usize;
        let apart = match class {
            Class::Manual => Some((&mut self.manual, &mut self.losses.manual)),
            Class::Stall => Some((&mut self.stalls, &mut self.losses.stall)),
            Class::Failure | Class::Routine => None,
        };
        if let Some((ids, lost)) = apart {
            let full = ids.len() >= capacity;
            let evicted = full.then(|| ids.remove(0).ok()).flatten();
            evicted.inspect(|_| count(lost));
            ids.push(id, GFP_KERNEL)?;
            return Ok(evicted);
        }

        let burst = (class == Class::Failure).then(|| self.join_burst(time_ns));
        let mut evicted = None;
        if self.automatic.len() >= capacity {
            let Some(index) = self.victim(burst, time_ns) else {
                count(match burst {
                    Some(_) => &mut self.losses.in_burst,
                    None => &mut self.losses.routine,
                });
                return Ok(Some(id));
            };
            let held = self.automatic.remove(index)?;
            count(match held.burst {
                Some(_) => &mut self.losses.overwritten,
                None => &mut self.losses.routine,
            });
            evicted = Some(held.id);
        }
        self.automatic.push(Held { id, burst }, GFP_KERNEL)?;
        Ok(evicted)
    }

    /// Returns the start of the burst that a failure belongs to.
    fn join_burst(&mut self, time_ns: u64) -> u64 {
        let gap_ns = u64::from(BURST_GAP_MS.get()).saturating_mul(1_000_000);
        let going_on = self
            .burst
            .filter(|&(_, last)| time_ns.saturating_sub(last) < gap_ns);
        let (start, last) = going_on.unwrap_or((time_ns, time_ns));
        self.burst = Some((start, last.max(time_ns)));
        start
    }

    /// Returns the index of the record that gives way to a new one of `burst`, if any does.
    fn victim(&self, burst: Option<u64>, time_ns: u64) -> Option<usize> {
        if let routine @ Some(_) = self.automatic.iter().position(|held| held.burst.is_none()) {
            return routine;
        }
        let (start, oldest) = (burst?, self.automatic.first()?.burst);
        if oldest != burst {
            return self.automatic.iter().rposition(|held| held.burst == oldest);
        }
        (time_ns.saturating_sub(start) > STORM_NS).then_some(self.automatic.len() / 2)
    }
}
