// SPDX-License-Identifier: GPL-2.0

//! The counters of one port.

use core::fmt;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use support::percpu::PerCpu;

/// What can happen to a MAD.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    UmadRead,
    UmadWrite,
    Received,
    Sent,
    Timeout,
}

/// The name of each [`Event`]'s count.
const KEYS: [&str; 5] = ["umad_reads", "umad_writes", "received", "sent", "timeouts"];

/// The classes that carry a fabric's traffic, which have counters on each CPU.
///
/// All 256 would take 10 KiB for each port and CPU. The others share one set of counters for each
/// port instead: just as exact, and slower only if several CPUs use the same class at once.
const BUSY: [u8; 15] = [
    0x07, 0x03, 0x01, 0x81, 0x04, 0x32, 0x33, 0x21, 0x05, 0x06, 0x09, 0x0a, 0x0b, 0x0c, 0x30,
];

/// The counters of one class. They are atomic even for one CPU, for its interrupts and for resets.
struct Row([Atomic<u64>; KEYS.len()]);

impl Row {
    const fn new() -> Self {
        Self([const { Atomic::new(0) }; KEYS.len()])
    }

    #[inline]
    fn count(&self, event: Event) {
        if let Some(counter) = self.0.get(event as usize) {
            counter.add(1u64, Relaxed);
        }
    }
}

/// The counts of one class, as they were read.
#[derive(Default, PartialEq)]
pub(crate) struct Totals([u64; KEYS.len()]);

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pairs = KEYS.iter().zip(self.0);
        pairs.try_for_each(|(key, count)| write!(f, " {key}={count}"))
    }
}

pub(crate) struct Counts {
    busy: PerCpu<[Row; BUSY.len()]>,
    /// By class.
    shared: KVVec<Row>,
}

impl Counts {
    pub(crate) fn new() -> Result<Self> {
        let mut shared = KVVec::with_capacity(1 << u8::BITS, GFP_KERNEL)?;
        for _ in 0..=u8::MAX {
            shared.push(Row::new(), GFP_KERNEL)?;
        }
        let busy = PerCpu::new(|_| Ok([const { Row::new() }; BUSY.len()]))?;
        Ok(Self { busy, shared })
    }

    #[inline]
    fn busy_index(class: u8) -> Option<usize> {
        BUSY.iter().position(|&busy| busy == class)
    }

    /// Works in any context.
    #[inline]
    pub(crate) fn count(&self, class: u8, event: Event) {
        let local = Self::busy_index(class).and_then(|index| {
            let count = |rows: &[Row; BUSY.len()]| rows.get(index).map(|row| row.count(event));
            self.busy.with_local(count).flatten()
        });
        if let (None, Some(row)) = (local, self.shared.get(usize::from(class))) {
            row.count(event);
        }
    }

    fn rows(&self, class: u8) -> impl Iterator<Item = &Row> {
        let local = Self::busy_index(class)
            .into_iter()
            .flat_map(|index| self.busy.iter().filter_map(move |rows| rows.get(index)));
        Iterator::chain(local, self.shared.get(usize::from(class)))
    }

    pub(crate) fn totals(&self, class: u8) -> Totals {
        let mut totals = Totals::default();
        for row in self.rows(class) {
            for (total, counter) in totals.0.iter_mut().zip(&row.0) {
                *total = total.wrapping_add(counter.load(Relaxed));
            }
        }
        totals
    }

    pub(crate) fn reset(&self) {
        let rows = (0..=u8::MAX).flat_map(|class| self.rows(class));
        for counter in rows.flat_map(|row| &row.0) {
            counter.store(0, Relaxed);
        }
    }
}
