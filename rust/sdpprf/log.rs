// SPDX-License-Identifier: GPL-2.0

//! The rings, one for each CPU.

use crate::entry::Entry;
use core::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::prelude::*;
use rdma::{
    monotonic_ns,
    percpu::{Cpu, PerCpu},
    MaySleep,
};
use ring::{Counts, Merge, Record, Ring, Slot};

/// What SDP's ring held, and the most that a CPU gets by default.
const USUAL_ENTRIES: usize = 1 << 16;
/// The least that a CPU gets by default.
const FEWEST_ENTRIES: usize = 1 << 11;
/// Between those, the CPUs share this many: 16 MiB.
const SHARED_ENTRIES: usize = 1 << 18;
/// The most that all CPUs can be given: 1 GiB.
const MAX_ENTRIES: usize = 1 << 24;

pub(crate) struct Log {
    rings: PerCpu<Ring<VVec<Slot>>>,
    entries: usize,
    /// The time of the first event since the last clear, or 0.
    origin: AtomicU64,
}

/// A copy of the rings, handed out in time order.
pub(crate) struct Capture {
    records: KVVec<Record>,
    merge: Merge<KVVec<Range<usize>>>,
    /// The time of the first event, even if that is no longer among the records.
    pub(crate) origin: u64,
    /// How many events came before these, and are gone.
    pub(crate) lost: u64,
}

impl Iterator for Capture {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        self.merge.next(&self.records)
    }
}

impl Log {
    pub(crate) fn new(asked: u32) -> Result<Self> {
        let cpus = Cpu::possible().count();
        let share = SHARED_ENTRIES.checked_div(cpus.next_power_of_two());
        let entries = match asked {
            0 => share.unwrap_or(0).clamp(FEWEST_ENTRIES, USUAL_ENTRIES),
            _ => (asked as usize).next_power_of_two().max(2),
        };
        if entries.saturating_mul(cpus) > MAX_ENTRIES {
            pr_err!(
                "{} entries on each of {} CPUs is more than 1 GiB\n",
                entries,
                cpus
            );
            return Err(E2BIG);
        }
        Ok(Self {
            rings: PerCpu::new(|cpu| Ring::new(cpu.allocate(entries)?).ok_or(EINVAL))?,
            entries,
            origin: AtomicU64::new(0),
        })
    }

    /// Logs an event. Works in any context, and neither waits, allocates nor formats.
    #[inline]
    pub(crate) fn push(&self, entry: Entry) {
        let words = entry.into_words();
        let time = self
            .rings
            .with_local(|ring| ring.push(monotonic_ns, &words));
        if let (Some(Some(time)), 0) = (time, self.origin.load(Relaxed)) {
            // Of two first events, either will do.
            let _ = self.origin.compare_exchange(0, time, Relaxed, Relaxed);
        }
    }

    pub(crate) fn clear(&self) {
        self.rings.iter().for_each(Ring::clear);
        self.origin.store(0, Relaxed);
    }

    pub(crate) fn entries(&self) -> usize {
        self.entries
    }

    pub(crate) fn origin(&self) -> u64 {
        self.origin.load(Relaxed)
    }

    pub(crate) fn counts(&self) -> Counts {
        let add = |sum: Counts, ring: Counts| Counts {
            logged: sum.logged.saturating_add(ring.logged),
            lost: sum.lost.saturating_add(ring.lost),
        };
        self.rings
            .iter()
            .map(Ring::counts)
            .fold(Counts::default(), add)
    }

    /// Copies what has been logged up to now, so that no pace of reading can disturb it.
    pub(crate) fn capture(&self, sleep: &MaySleep) -> Result<Capture> {
        let (now, origin) = (monotonic_ns(), self.origin());
        let counts = self.counts();
        // A ring never holds more events from before `now` than it does at `now`, but for a write
        // or a clear that is under way.
        let held = counts.logged.saturating_sub(counts.lost) as usize;
        let room = held.saturating_add(Cpu::possible().count().saturating_mul(4));
        let mut records = KVVec::with_capacity(room, GFP_KERNEL)?;
        let mut runs = KVVec::new();
        let mut lost = 0u64;

        for ring in self.rings.iter() {
            let start = records.len();
            let counts = ring.read(|record| {
                if record.time <= now && records.push_within_capacity(record).is_err() {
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
        Ok(Capture {
            // An event that raced with a clear can be older than the origin, or have set none.
            origin: Iterator::chain(times, (origin != 0).then_some(origin))
                .min()
                .unwrap_or(0),
            merge: Merge::new(runs, &records),
            records,
            lost,
        })
    }
}
