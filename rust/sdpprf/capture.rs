// SPDX-License-Identifier: GPL-2.0

//! A copy of the rings, which no pace of reading can disturb.

use crate::log::Log;
use core::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};
use kernel::prelude::*;
use ring::{Merge, Record, LONG_WORDS, WORDS};
use support::{monotonic_ns, percpu::Cpu, MaySleep};

/// What all copies together may take, though one alone is never refused.
const MAX_BYTES: usize = 512 << 20;
/// What a copy is charged at least, which bounds their number too.
const MIN_BYTES: usize = MAX_BYTES / 32;
/// As the first word of a copied record, says that its second is an index into the long ones.
/// No site has such an ID.
const LONG: u64 = u64::MAX;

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

pub(crate) struct Capture {
    records: KVVec<Record>,
    long: KVVec<[u64; LONG_WORDS]>,
    merge: Merge<KVVec<Range<usize>>>,
    /// The time of the first event, even if that is no longer among the records.
    pub(crate) origin: u64,
    /// How many events came before these, and are gone.
    pub(crate) lost: u64,
    _charge: Charge,
}

impl Capture {
    /// Copies what has been logged up to now.
    pub(crate) fn new(log: &Log, sleep: &MaySleep) -> Result<Self> {
        let (now, origin, cpus) = (monotonic_ns(), log.origin(), Cpu::possible().count());
        let counts = log.counts();
        // A ring never holds more events from before `now` than it does at `now`, but for a write
        // or a clear that is under way.
        let held = counts.logged.saturating_sub(counts.lost) as usize;
        let room = held.saturating_add(cpus.saturating_mul(4));
        let long_room = room.min(log.size.long_entries.saturating_mul(cpus));
        // That vector grows by doubling.
        let long_room = long_room.next_power_of_two();
        let long_bytes = long_room.saturating_mul(size_of::<[u64; LONG_WORDS]>());
        let bytes = room.saturating_mul(size_of::<Record>());
        let _charge = Charge::new(bytes.saturating_add(long_bytes))?;

        let mut records = KVVec::with_capacity(room, GFP_KERNEL)?;
        let (mut long, mut runs, mut lost) = (KVVec::new(), KVVec::new(), 0u64);
        for ring in log.rings() {
            let start = records.len();
            let mut keep = |time, words: &[u64]| {
                let words = match <[u64; LONG_WORDS]>::try_from(words) {
                    Ok(body) => {
                        let mut link = [0; WORDS];
                        (link[0], link[1]) = (LONG, long.len() as u64);
                        long.push(body, GFP_KERNEL).ok().map(|()| link)
                    }
                    Err(_) => words.try_into().ok(),
                }?;
                records.push_within_capacity(Record { time, words }).ok()
            };
            let counts = ring.read(|time, words| {
                if time <= now && keep(time, words).is_none() {
                    lost = lost.saturating_add(1);
                }
            });
            lost = lost.saturating_add(counts.lost);
            runs.push(start..records.len(), GFP_KERNEL)?;
            sleep.yield_cpu();
        }
        let firsts = runs
            .iter()
            .filter_map(|run| records.get(run.clone())?.first());
        let times = firsts.map(|record| record.time);
        Ok(Self {
            // An event that raced with a clear can be older than the origin, or have set none.
            origin: Iterator::chain(times, (origin != 0).then_some(origin))
                .min()
                .unwrap_or(0),
            merge: Merge::new(runs, &records),
            records,
            long,
            lost,
            _charge,
        })
    }

    /// Calls `f` with the time and the words of the earliest record that is left.
    pub(crate) fn with_next<R>(&mut self, f: impl FnOnce(u64, &[u64]) -> R) -> Option<R> {
        let Record { time, words } = self.merge.next(&self.records)?;
        Some(match words {
            [LONG, index, ..] => f(time, self.long.get(index as usize)?),
            _ => f(time, &words),
        })
    }
}
