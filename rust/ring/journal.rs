// SPDX-License-Identifier: GPL-2.0

//! A ring whose records may be long now and then, without making every slot large.

use crate::{
    atomic::Ordering::Relaxed,
    record::{Place, Record, WORDS},
    ring::{Counts, Ring},
    slot::Slot,
};
use core::ops::{ControlFlow, Deref};

/// The number of words in a long record. Its slot is six cache lines.
pub const LONG_WORDS: usize = if cfg!(loom) { 2 } else { 46 };

/// Set in the time of a record that only stands for a long one. Its first word is that one's index.
const LINK: u64 = 1 << 63;

/// A [`Ring`] of short records, and a second one that holds the bodies of the long ones.
///
/// Every record takes one place in the first ring, which alone decides the order and the counts.
/// A long record is lost as soon as either ring has overwritten its part. Times have 63 bits.
pub struct Journal<S, L> {
    short: Ring<S>,
    long: Ring<L>,
}

impl<S, L> Journal<S, L>
where
    S: Deref<Target = [Slot]>,
    L: Deref<Target = [Slot<LONG_WORDS>]>,
{
    /// Makes an empty journal, or [`None`] unless [`Ring::new`] takes both sets of slots.
    pub fn new(short: S, long: L) -> Option<Self> {
        let (short, long) = (Ring::new(short)?, Ring::new(long)?);
        Some(Self { short, long })
    }

    /// Appends a short record as [`Ring::push`] does.
    #[inline(always)]
    pub fn push(&self, clock: impl Fn() -> u64, words: &[u64; WORDS]) -> Option<Place> {
        self.short.append(clock, words)
    }

    /// Appends a short record as [`Ring::try_push`] does.
    #[inline(always)]
    pub fn try_push(
        &self,
        clock: impl FnOnce() -> Option<u64>,
        words: &[u64; WORDS],
    ) -> Option<Place> {
        self.short.try_push(clock, words)
    }

    /// Appends a long record as [`Ring::push`] does.
    pub fn push_long(&self, clock: impl Fn() -> u64, words: &[u64; LONG_WORDS]) -> Option<Place> {
        // The body comes first, so whoever sees the link sees the body or what replaced it.
        let Some(body) = self.long.append(|| 0, words) else {
            self.short.dropped.fetch_add(1, Relaxed);
            return None;
        };
        let mut link = [0; WORDS];
        link[0] = body.index;
        let Place { index, time } = self.short.append(|| clock() | LINK, &link)?;
        let time = time & !LINK;
        Some(Place { index, time })
    }

    /// Calls `f` with the time and the words that `record` stands for, unless its body is gone.
    #[inline(always)]
    fn resolve<R>(&self, record: Record, f: impl FnOnce(u64, &[u64]) -> R) -> Option<R> {
        let Record { time, words } = record;
        if time & LINK == 0 {
            return Some(f(time, &words));
        }
        let [index, ..] = words;
        let body = self.long.slot(index)?.copy(index).ok()?;
        Some(f(time & !LINK, &body.words))
    }

    /// Whether the record that was put there has yet to be overwritten.
    pub fn holds(&self, place: Place) -> bool {
        let slot = self.short.slot(place.index);
        let record = slot.and_then(|slot| slot.copy(slot.stamp().index()).ok());
        record.and_then(|record| self.resolve(record, |time, _| time)) == Some(place.time)
    }

    /// Hands `out` the intact records, newest first, until it has had enough.
    pub fn read_back(&self, mut out: impl FnMut(u64, &[u64]) -> ControlFlow<()>) {
        let _ = self.short.newest().try_for_each(|record| {
            let flow = self.resolve(record, &mut out);
            flow.unwrap_or(ControlFlow::Continue(()))
        });
    }

    /// Returns how many records there are at most, without visiting them.
    pub fn held(&self) -> u64 {
        let counts = self.short.counts();
        counts.logged.saturating_sub(counts.lost)
    }

    /// Hands `out` the time and the words of each intact record, as [`Ring::read`] does.
    pub fn read(&self, mut out: impl FnMut(u64, &[u64])) -> Counts {
        let mut bodiless = 0u64;
        let counts = self.short.read(|record| {
            if self.resolve(record, &mut out).is_none() {
                bodiless = bodiless.wrapping_add(1);
            }
        });
        Counts {
            lost: counts.lost.wrapping_add(bodiless),
            ..counts
        }
    }

    /// Returns the counts. This visits the records only if some may have lost their bodies.
    pub fn counts(&self) -> Counts {
        // The margin is for bodies from just before a clear, whose links came after it.
        if self.long.counts().logged < self.long.capacity() as u64 / 2 {
            self.short.counts()
        } else {
            self.read(|_, _| ())
        }
    }

    /// Forgets the records and zeroes the counts. A concurrent push falls on either side.
    pub fn clear(&self) {
        self.long.clear();
        self.short.clear();
    }
}
