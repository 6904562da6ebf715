// SPDX-License-Identifier: GPL-2.0

//! The set-up of each live QP, in a lock-free table of small rings.
//!
//! A QP has one of the [`WAYS`] entries that its key allows, from its first event to its last. If
//! events race with its end, the worst that comes of it is a copy that is missing, or that stays
//! until the entry is used again.

use crate::kept::{Kept, SHORT};
use core::{
    ops::Deref,
    sync::atomic::{
        AtomicU32, AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};
use kernel::prelude::*;
use ring::{Ring, Slot};

const WAYS: usize = 64;
/// Enough for a QP of rdma_cm, from its creation until it is disconnected.
const EVENTS: usize = 8;

/// Tells a QP from all others.
#[derive(Clone, Copy)]
pub(crate) struct QpKey {
    /// Of its device and its number, which is all that a CM event has. Never 0.
    pub(crate) hash: u64,
    /// Its address, for when a number is used again before its last QP is seen to go.
    pub(crate) token: u64,
}

#[derive(Default)]
struct Slots([Slot<SHORT>; EVENTS]);

impl Deref for Slots {
    type Target = [Slot<SHORT>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// What a search looks at, apart from the rings so that it touches few cache lines.
#[derive(Default)]
struct Head {
    /// 0 while the entry is free.
    hash: AtomicU64,
    token: AtomicU64,
    /// How many events it has had since it failed, that failure included.
    since_failure: AtomicU32,
}

/// The entry of one QP.
pub(crate) struct Life<'a> {
    head: &'a Head,
    events: &'a Ring<Slots>,
}

impl Life<'_> {
    pub(crate) fn is_of(&self, key: QpKey) -> bool {
        self.head.token.load(Relaxed) == key.token
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.head.since_failure.load(Relaxed) != 0
    }

    /// Counts a failure, or an event that follows one. Returns how many came before it.
    pub(crate) fn count_failed(&self) -> u32 {
        let count = &self.head.since_failure;
        let counted = count.fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
        counted.unwrap_or(u32::MAX)
    }

    /// Takes the QP to be healthy again.
    pub(crate) fn recover(&self) {
        self.head.since_failure.store(0, Relaxed);
    }

    pub(crate) fn push(&self, kept: Kept) {
        self.events.push(|| kept.time, &kept.to_words());
    }

    /// Hands `out` the events, and only then forgets them.
    pub(crate) fn drain(&self, mut out: impl FnMut(Kept)) {
        self.events.read(|record| out(record.into()));
        self.events.clear();
    }

    /// Gives the entry to a new QP.
    pub(crate) fn restart(&self, key: QpKey) {
        self.events.clear();
        self.recover();
        self.head.token.store(key.token, Relaxed);
    }

    pub(crate) fn end(self) {
        self.head.hash.store(0, Release);
    }
}

pub(crate) struct Lives {
    heads: KVVec<Head>,
    events: VVec<Ring<Slots>>,
    refused: AtomicU64,
}

impl Lives {
    pub(crate) const BYTES_EACH: usize = size_of::<Head>() + size_of::<Ring<Slots>>();

    /// Makes room for `qps`, which is a power of two.
    pub(crate) fn new(qps: usize) -> Result<Self> {
        let mut heads = KVVec::with_capacity(qps, GFP_KERNEL)?;
        let mut events = VVec::with_capacity(qps, GFP_KERNEL)?;
        for _ in 0..qps {
            heads.push(Head::default(), GFP_KERNEL)?;
            events.push(Ring::new(Slots::default()).ok_or(EINVAL)?, GFP_KERNEL)?;
        }
        Ok(Self {
            heads,
            events,
            refused: AtomicU64::new(0),
        })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.heads.len()
    }

    /// Returns how many QPs were created with no entry to spare, since the last clear.
    pub(crate) fn refused(&self) -> u64 {
        self.refused.load(Relaxed)
    }

    pub(crate) fn count_refused(&self) {
        self.refused.fetch_add(1, Relaxed);
    }

    fn all(&self) -> impl Iterator<Item = Life<'_>> {
        let entries = self.heads.iter().zip(self.events.iter());
        entries.map(|(head, events)| Life { head, events })
    }

    fn search(&self, key: QpKey, wanted: impl Fn(&AtomicU64) -> bool) -> Option<Life<'_>> {
        let mask = self.heads.len().wrapping_sub(1);
        (0..WAYS).find_map(|way| {
            let index = ((key.hash >> 32) as usize).wrapping_add(way) & mask;
            let head = self.heads.get(index).filter(|head| wanted(&head.hash))?;
            let events = self.events.get(index)?;
            Some(Life { head, events })
        })
    }

    pub(crate) fn find(&self, key: QpKey) -> Option<Life<'_>> {
        self.search(key, |hash| hash.load(Acquire) == key.hash)
    }

    /// Takes a free entry for a QP that has none.
    pub(crate) fn claim(&self, key: QpKey) -> Option<Life<'_>> {
        let claim = |hash: &AtomicU64| {
            hash.load(Relaxed) == 0 && hash.compare_exchange(0, key.hash, AcqRel, Relaxed).is_ok()
        };
        self.search(key, claim).inspect(|life| life.restart(key))
    }

    fn in_use(&self) -> impl Iterator<Item = Life<'_>> {
        self.all().filter(|life| life.head.hash.load(Acquire) != 0)
    }

    pub(crate) fn most_events(&self) -> usize {
        self.in_use().count().saturating_mul(EVENTS)
    }

    pub(crate) fn read(&self, mut out: impl FnMut(Kept)) {
        for life in self.in_use() {
            life.events.read(|record| out(record.into()));
        }
    }

    /// Forgets the events. The QPs keep their entries.
    pub(crate) fn clear(&self) {
        self.in_use().for_each(|life| life.events.clear());
        self.refused.store(0, Relaxed);
    }
}
