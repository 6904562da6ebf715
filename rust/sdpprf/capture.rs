// SPDX-License-Identifier: GPL-2.0

//! A copy of the rings and of what is kept, which no pace of reading can disturb.

use crate::{
    kept::Kept,
    log::{Log, Ring},
    query::{is_work, Query},
    record::padded,
};
use core::{
    ops::{ControlFlow, Range},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};
use kernel::prelude::*;
use ring::{Merge, Record, LONG_WORDS, WORDS};
use support::{percpu::Cpu, MaySleep};

/// What all copies together may take, though one alone is never refused.
const MAX_BYTES: usize = 512 << 20;
/// What a copy is charged at least, which bounds their number too.
const MIN_BYTES: usize = MAX_BYTES / 32;
/// As the first word of a copied record, says that its second is an index into the long ones.
/// No site has such an ID.
const LONG: u64 = u64::MAX;
/// Within a ring, time steps back by far less than this.
const MAX_STEP_NS: u64 = 200_000;

static CHARGED: AtomicUsize = AtomicUsize::new(0);

/// A part of [`CHARGED`].
struct Charge(usize);

impl Charge {
    fn new(bytes: usize) -> Result<Self> {
        let charge = Self(bytes.clamp(MIN_BYTES, MAX_BYTES));
        let others = CHARGED.fetch_add(charge.0, Relaxed);
        (others.saturating_add(charge.0) <= MAX_BYTES)
            .then_some(charge)
            .ok_or(EBUSY)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        CHARGED.fetch_sub(self.0, Relaxed);
    }
}

/// The copies of rare events, each with whether it has turned up in a ring too.
struct Copies(KVVec<(Kept, bool)>);

impl Copies {
    /// Takes those that are `wanted`, once each and in time order.
    fn new(log: &Log, wanted: impl Fn(&Kept) -> bool) -> Result<Self> {
        let (mut copies, mut result) = (KVVec::new(), Ok(()));
        log.keep.read(|kept| {
            if wanted(&kept) {
                result = result.and_then(|()| copies.push((kept, false), GFP_KERNEL));
            }
        });
        result?;
        copies.sort_unstable_by_key(|(kept, _)| kept.key());
        let mut last = None;
        copies.retain(|(kept, _)| last.replace(kept.key()) != Some(kept.key()));
        Ok(Self(copies))
    }

    /// Notes that a ring still has an event.
    fn cross_off(&mut self, time: u64, words: &[u64]) {
        let first = self.0.partition_point(|(kept, _)| kept.time < time);
        let later = self.0.get_mut(first..).unwrap_or_default().iter_mut();
        let mut same = later.take_while(|(kept, _)| kept.time == time);
        if let Some((_, seen)) = same.find(|(kept, seen)| !seen && kept.matches(words)) {
            *seen = true;
        }
    }

    fn rescued(&self) -> impl Iterator<Item = &Kept> {
        self.0
            .iter()
            .filter(|(_, seen)| !seen)
            .map(|(kept, _)| kept)
    }
}

/// Records in runs, each in time order.
#[derive(Default)]
struct Records {
    short: KVVec<Record>,
    long: KVVec<[u64; LONG_WORDS]>,
}

impl Records {
    fn push(&mut self, time: u64, words: &[u64]) -> Result {
        let words = match words.try_into() {
            Ok(short) => short,
            Err(_) => {
                let link = padded(&[LONG, self.long.len() as u64]);
                self.long.push(padded(words), GFP_KERNEL)?;
                link
            }
        };
        Ok(self.short.push(Record { time, words }, GFP_KERNEL)?)
    }

    /// Adds what `ring` had at `until`. Returns how many events it has lost.
    fn add_whole(&mut self, ring: &Ring, until: u64, copies: &mut Copies) -> Result<u64> {
        let mut result = Ok(());
        let counts = ring.read(|time, words| {
            if time <= until {
                copies.cross_off(time, words);
                result = result.and_then(|()| self.push(time, words));
            }
        });
        result.map(|()| counts.lost)
    }

    /// Adds what `query` asks for of that. It goes back no further than it has to.
    fn add_part(&mut self, ring: &Ring, until: u64, query: &Query, copies: &mut Copies) -> Result {
        let (start, mut result) = (self.short.len(), Ok(()));
        let (after, mut work) = (
            query.after.unwrap_or(0),
            0..query.work.unwrap_or(usize::MAX),
        );
        ring.read_back(|time, words| {
            if time.saturating_add(MAX_STEP_NS) <= after || result.is_err() {
                return ControlFlow::Break(());
            }
            let wanted = query.concerns(words) && after < time && time <= until;
            if wanted && (!is_work(words) || work.next().is_some()) {
                copies.cross_off(time, words);
                result = self.push(time, words);
            }
            ControlFlow::Continue(())
        });
        self.short.get_mut(start..).unwrap_or_default().reverse();
        result
    }
}

pub(crate) struct Capture {
    records: Records,
    merge: Merge<KVVec<Range<usize>>>,
    /// The time of the first event, even if that is no longer among the records.
    pub(crate) origin: u64,
    /// No record is later than this.
    pub(crate) until: u64,
    /// How many events are gone; 0 if only a part was asked for.
    pub(crate) lost: u64,
    _charge: Charge,
}

impl Capture {
    /// Pays for a copy that is made now. Also returns how many records that has at most.
    fn charge(log: &Log, query: &Query) -> Result<(Charge, usize)> {
        let (cpus, (copies, long_copies)) = (Cpu::possible().count(), log.keep.held());
        // A ring never holds more events from before now than it does now, but for a write or a
        // clear that is under way.
        let held = log.rings().map(Ring::held).fold(0, u64::saturating_add) as usize;
        let room = held
            .saturating_add(cpus.saturating_mul(4))
            .saturating_add(copies);
        let long = log.size.long_entries.saturating_mul(cpus);
        let long = room.min(long.saturating_add(long_copies));

        // A vector that is not given its room grows by doubling.
        let short = if query.is_whole() {
            room
        } else {
            room.next_power_of_two()
        };
        let parts = [
            short.saturating_mul(size_of::<Record>()),
            (long.next_power_of_two()).saturating_mul(size_of::<[u64; LONG_WORDS]>()),
            (copies.next_power_of_two()).saturating_mul(size_of::<(Kept, bool)>()),
        ];
        let charge = Charge::new(parts.into_iter().fold(0, usize::saturating_add))?;
        Ok((charge, room))
    }

    /// Copies what has been logged up to now, as far as `query` asks for it.
    pub(crate) fn new(log: &Log, query: &Query, sleep: &MaySleep) -> Result<Self> {
        let (until, origin) = (log.clock.now(), log.origin());
        if query.after.is_some() && !query.names_qps() {
            // Writers have preemption off. So whoever goes on from `until` misses no event that
            // had its time but was not yet written.
            support::compat::synchronize_rcu();
        }
        let after = query.after.unwrap_or(0);
        let wanted =
            |kept: &Kept| after < kept.time && kept.time <= until && query.concerns(&kept.words);
        let (_charge, room) = Self::charge(log, query)?;
        let mut copies = Copies::new(log, wanted)?;

        let (mut records, mut runs, mut lost) = (Records::default(), KVVec::new(), 0u64);
        if query.is_whole() {
            records.short = KVVec::with_capacity(room, GFP_KERNEL)?;
        }
        for ring in log.rings() {
            let start = records.short.len();
            if query.is_whole() {
                lost = lost.saturating_add(records.add_whole(ring, until, &mut copies)?);
            } else {
                records.add_part(ring, until, query, &mut copies)?;
            }
            runs.push(start..records.short.len(), GFP_KERNEL)?;
            sleep.yield_cpu();
        }
        let start = records.short.len();
        for kept in copies.rescued() {
            let length = if kept.is_long() {
                kept.words.len()
            } else {
                WORDS
            };
            records.push(kept.time, kept.words.get(..length).unwrap_or_default())?;
            lost = lost.saturating_sub(1);
        }
        runs.push(start..records.short.len(), GFP_KERNEL)?;

        let firsts = runs
            .iter()
            .filter_map(|run| records.short.get(run.clone())?.first());
        let times = firsts.map(|record| record.time);
        Ok(Self {
            // An event that raced with a clear can be older than the origin, or have set none.
            origin: Iterator::chain(times, (origin != 0).then_some(origin))
                .min()
                .unwrap_or(0),
            merge: Merge::new(runs, &records.short),
            records,
            until,
            lost,
            _charge,
        })
    }

    /// Calls `f` with the time and the words of the earliest record that is left.
    pub(crate) fn with_next<R>(&mut self, f: impl FnOnce(u64, &[u64]) -> R) -> Option<R> {
        let Record { time, words } = self.merge.next(&self.records.short)?;
        Some(match words {
            [LONG, index, ..] => f(time, self.records.long.get(index as usize)?),
            _ => f(time, &words),
        })
    }
}
