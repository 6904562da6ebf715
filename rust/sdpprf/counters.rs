// SPDX-License-Identifier: GPL-2.0

//! One CPU's share of `/proc/net/sdpstats`.

use crate::sites::IDS;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::prelude::*;
use support::percpu::Cpu;

/// A histogram's bucket `n` has the values with `n` significant bits.
pub(crate) const BUCKETS: u32 = u64::BITS + 1;

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    /// The events of a kind or a site.
    Id(u16),
    /// Events that came while the log was frozen.
    Skipped,
    /// Completions of sends whose time of posting is not known.
    Untimed,
    /// Sends in a bucket of lengths.
    Size(u32),
    /// Completions of sends in a bucket of nanoseconds.
    Latency(u32),
}

impl Counter {
    const SIZES: usize = IDS + 2;
    const LATENCIES: usize = Self::SIZES + BUCKETS as usize;
    const COUNT: usize = Self::LATENCIES + BUCKETS as usize;

    pub(crate) fn bucket(value: u64) -> u32 {
        u64::BITS.saturating_sub(value.leading_zeros())
    }

    #[inline(always)]
    fn index(self) -> usize {
        match self {
            Self::Id(id) => id.into(),
            Self::Skipped => IDS,
            Self::Untimed => IDS + 1,
            Self::Size(bucket) => Self::SIZES.wrapping_add(bucket as usize),
            Self::Latency(bucket) => Self::LATENCIES.wrapping_add(bucket as usize),
        }
    }
}

pub(crate) struct Counters(VVec<AtomicU64>);

impl Counters {
    pub(crate) const BYTES: usize = (Counter::COUNT * 8).next_multiple_of(kernel::page::PAGE_SIZE);

    pub(crate) fn new(cpu: Cpu) -> Result<Self> {
        cpu.allocate(Counter::COUNT).map(Self)
    }

    #[inline(always)]
    pub(crate) fn add(&self, counter: Counter) {
        if let Some(count) = self.0.get(counter.index()) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn get(&self, counter: Counter) -> u64 {
        self.0
            .get(counter.index())
            .map_or(0, |count| count.load(Relaxed))
    }

    pub(crate) fn reset(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }
}
