// SPDX-License-Identifier: GPL-2.0

//! One slot: a seqlock whose sequence number is the index of its record.

use crate::{
    atomic::{
        fence, AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
    record::{Record, WORDS},
};

/// A record's index, above a bit that is set while the record is being written.
///
/// The 63 bits last 292 years at one record a nanosecond.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u64);

impl Stamp {
    const BUSY: u64 = 1;

    #[inline]
    pub(crate) fn finished(index: u64) -> Self {
        Self(index << 1)
    }

    #[inline]
    fn busy(index: u64) -> Self {
        Self(Self::finished(index).0 | Self::BUSY)
    }

    #[inline]
    pub(crate) fn index(self) -> u64 {
        self.0 >> 1
    }

    #[inline]
    pub(crate) fn is_busy(self) -> bool {
        self.0 & Self::BUSY != 0
    }
}

/// Why a claimed index has no record to copy.
pub(crate) enum Missing {
    Unfinished,
    Overwritten,
}

/// The storage for one [`Record`]; by default, as large as a cache line.
pub struct Slot<const N: usize = WORDS> {
    stamp: AtomicU64,
    time: AtomicU64,
    words: [AtomicU64; N],
}

impl<const N: usize> Default for Slot<N> {
    fn default() -> Self {
        Self {
            stamp: AtomicU64::new(0),
            time: AtomicU64::new(0),
            words: core::array::from_fn(|_| AtomicU64::new(0)),
        }
    }
}

impl<const N: usize> Slot<N> {
    /// Marks the slot as holding `index`, before it is shared.
    #[inline]
    pub(crate) fn reset(&self, index: u64) {
        self.stamp.store(Stamp::finished(index).0, Relaxed);
    }

    /// Loads the stamp. Pairs with the releases in [`Slot::claim`] and [`Claim::publish`].
    #[inline]
    pub(crate) fn stamp(&self) -> Stamp {
        Stamp(self.stamp.load(Acquire))
    }

    /// Takes the slot for `index`, unless its stamp has changed from `seen`.
    #[inline]
    pub(crate) fn claim(&self, seen: Stamp, index: u64) -> Option<Claim<'_, N>> {
        // Release: whoever sees this claim sees every earlier one. Acquire: the previous record's
        // stores come before ours.
        self.stamp
            .compare_exchange(seen.0, Stamp::busy(index).0, AcqRel, Relaxed)
            .ok()
            .map(|_| Claim { slot: self, index })
    }

    /// Copies the record at `index`, which the caller has seen to be claimed.
    #[inline]
    pub(crate) fn copy(&self, index: u64) -> Result<Record<N>, Missing> {
        let stamp = self.stamp();
        if stamp.index() != index {
            return Err(Missing::Overwritten);
        }
        if stamp.is_busy() {
            return Err(Missing::Unfinished);
        }

        let record = Record {
            time: self.time.load(Relaxed),
            words: self.words.each_ref().map(|word| word.load(Relaxed)),
        };
        // Pairs with the fence in `Claim::publish`: a copy with any part of a later record in
        // it is followed by that record's stamp.
        fence(Acquire);
        if self.stamp.load(Relaxed) != stamp.0 {
            return Err(Missing::Overwritten);
        }
        Ok(record)
    }
}

/// The sole right to write a slot, which stays busy until this is published.
#[must_use]
pub(crate) struct Claim<'a, const N: usize> {
    slot: &'a Slot<N>,
    index: u64,
}

impl<const N: usize> Claim<'_, N> {
    #[inline]
    pub(crate) fn publish(self, time: u64, words: &[u64; N]) {
        let Self { slot, index } = self;

        // Orders the busy stamp before the contents; see `Slot::copy`.
        fence(Release);
        slot.time.store(time, Relaxed);
        for (to, from) in slot.words.iter().zip(words) {
            to.store(*from, Relaxed);
        }
        slot.stamp.store(Stamp::finished(index).0, Release);
    }
}
