// SPDX-License-Identifier: GPL-2.0

//! Which records of a device stay when there is no room for all.
//!
//! Whoever has the most gives way: first the user, then the job of that user, then the process of
//! that job. Among what that leaves, the oldest burst of failures gives way to a newer one. Within a
//! burst the first failures are the cause and the rest follow from them, so it is cut from its end.

use crate::{
    account::{Account, Level},
    params::{BURST_GAP_MS, CAPACITY},
    snapshot::Class,
    tally::Tally,
};
use kernel::prelude::*;

/// A burst that lasts longer than this keeps only half the ring for its beginning.
const STORM_NS: u64 = 60_000_000_000;

/// An owner with no more than this part of the room is not flooding.
const MODEST_PART: usize = 64;

#[derive(Clone, Copy)]
struct Held {
    account: Account,
    id: u64,
    /// When its burst began.
    burst: u64,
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
    /// Failures that came when their own burst had filled its share of the ring.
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

/// Records that their owners compete for, in the order of accounts and then of IDs.
#[derive(Default)]
struct Shared(KVVec<Held>);

/// Returns the largest group of `held`, unless none has two records.
fn largest(held: &[Held], level: Level, newcomer: Account, modest: usize) -> Option<&[Held]> {
    // Of two with as many, the one that is adding to them gives way. But a newcomer would get
    // little from a ring that many have filled, so its first few are at the others' cost.
    let weight = |group: &[Held]| {
        let is_own = group.first()?.account.shares(newcomer, level);
        match group.len() {
            1 => None,
            count if is_own && count <= modest => (level != Level::Process).then_some((1, true)),
            count => Some((count, is_own)),
        }
    };
    let groups = held.chunk_by(|a, b| a.account.shares(b.account, level));
    let weighed = groups.filter_map(|group| Some((weight(group)?, group)));
    weighed.max_by_key(|group| group.0).map(|group| group.1)
}

/// Returns the records of whoever has to give way, and whether those are several of one job.
fn narrow(all: &[Held], newcomer: Account) -> (&[Held], bool) {
    let largest = |held, level| largest(held, level, newcomer, all.len() / MODEST_PART);
    let user = largest(all, Level::User).unwrap_or(all);
    // A job's only record gives way to nothing but another's first.
    let mut jobs = all.chunk_by(|a, b| a.account.shares(b.account, Level::Job));
    let is_own =
        |job: &&[Held]| matches!(job, [one, _, ..] if one.account.shares(newcomer, Level::Job));
    match largest(user, Level::Job).or_else(|| jobs.find(is_own)) {
        Some(job) => (largest(job, Level::Process).unwrap_or(job), true),
        None => (user, false),
    }
}

/// Returns the lowest ID that more than half of `held` do not exceed.
fn median_id(held: &[Held]) -> u64 {
    let (mut low, mut high) = (0, held.iter().map(|one| one.id).max().unwrap_or(0));
    while low < high {
        let middle = low.saturating_add(high.saturating_sub(low) / 2);
        if held.iter().filter(|one| one.id <= middle).count() > held.len().saturating_sub(1) / 2 {
            high = middle;
        } else {
            low = middle.saturating_add(1);
        }
    }
    low
}

impl Shared {
    fn insert(&mut self, new: Held) -> Result {
        let index = self.0.partition_point(|one| one.account <= new.account);
        self.0.reserve(1, GFP_KERNEL)?;
        self.0
            .insert_within_capacity(index, new)
            .map_err(|_| ENOMEM)
    }

    /// Removes the record that `choose` picks from those of whoever has to give way to `new`.
    fn evict(
        &mut self,
        new: Held,
        choose: impl FnOnce(&[Held], bool) -> Option<u64>,
    ) -> Option<u64> {
        let (held, of_one_job) = narrow(&self.0, new.account);
        let id = choose(held, of_one_job).unwrap_or(new.id);
        let index = self.0.iter().position(|one| one.id == id)?;
        self.0.remove(index).ok().map(|one| one.id)
    }
}

/// Returns the failure of `held` that gives way to `new`, which came at `time_ns`.
fn victim(held: &[Held], of_one_job: bool, new: Held, time_ns: u64) -> Option<u64> {
    // A module is no job: it lasts, so its first failure says nothing of its later ones.
    let first = held.iter().min_by_key(|one| one.id);
    let first = first
        .filter(|one| of_one_job && one.account.is_user())
        .map(|one| one.id);
    let others = || held.iter().filter(|one| Some(one.id) != first);
    let oldest = others().min_by_key(|one| one.id)?.burst;
    if oldest == new.burst && time_ns.saturating_sub(new.burst) > STORM_NS {
        return Some(median_id(held))
            .filter(|&id| Some(id) != first)
            .or_else(|| others().map(|one| one.id).max());
    }
    others()
        .filter(|one| one.burst == oldest)
        .map(|one| one.id)
        .max()
}

/// The IDs of one device's records.
#[derive(Default)]
pub(crate) struct Ring {
    failures: Shared,
    /// These have what room the failures leave. Oldest first.
    routine: KVVec<u64>,
    /// These have room of their own, so that neither looking nor a hang evicts a failure.
    manual: KVVec<u64>,
    stalls: Shared,
    /// The times of the first and the last failure of the present burst.
    burst: Option<(u64, u64)>,
    pub(crate) losses: Losses,
    /// Whose failures and hangs were lost.
    pub(crate) owners: Tally,
}

fn count(counter: &mut u64) {
    *counter = counter.saturating_add(1);
}

impl Ring {
    pub(crate) fn ids(&self) -> impl Iterator<Item = u64> + '_ {
        let shared = Iterator::chain(self.failures.0.iter(), self.stalls.0.iter());
        let others = Iterator::chain(self.routine.iter(), self.manual.iter());
        Iterator::chain(shared.map(|held| held.id), others.copied())
    }

    /// Offers a new record. Returns the ID of the one that has to go, which may be the new one.
    pub(crate) fn offer(
        &mut self,
        id: u64,
        class: Class,
        account: Account,
        time_ns: u64,
    ) -> Result<Option<u64>> {
        let capacity = CAPACITY.get() as usize;
        let mut new = Held {
            account,
            id,
            burst: 0,
        };
        match class {
            Class::Manual => self.manual.push(id, GFP_KERNEL)?,
            Class::Routine => self.routine.push(id, GFP_KERNEL)?,
            Class::Stall => self.stalls.insert(new)?,
            Class::Failure => {
                new.burst = self.join_burst(time_ns);
                self.failures.insert(new)?;
            }
        }

        let losses = &mut self.losses;
        let (evicted, counter) = if self.manual.len() > capacity {
            (self.manual.remove(0).ok(), &mut losses.manual)
        } else if self.stalls.0.len() > capacity {
            let oldest = |held: &[Held], _| held.iter().map(|one| one.id).min();
            (self.stalls.evict(new, oldest), &mut losses.stall)
        } else if self.failures.0.len() > capacity {
            let choose = |held: &[Held], of_one_job| victim(held, of_one_job, new, time_ns);
            match self.failures.evict(new, choose) {
                evicted if evicted == Some(id) => (evicted, &mut losses.in_burst),
                evicted => (evicted, &mut losses.overwritten),
            }
        } else if self.failures.0.len().saturating_add(self.routine.len()) > capacity {
            (self.routine.remove(0).ok(), &mut losses.routine)
        } else {
            return Ok(None);
        };
        count(counter);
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
}
