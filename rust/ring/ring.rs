// SPDX-License-Identifier: GPL-2.0

//! Claiming slots in order, and reading them back.

use crate::{
    atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
    record::{Place, Record},
    slot::{Missing, Slot, Stamp},
};
use core::ops::Deref;

/// What has happened to a [`Ring`] since it was last cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Calls of [`Ring::push`].
    pub logged: u64,
    /// Those of them whose record was overwritten or dropped.
    pub lost: u64,
}

/// A ring over the slots that `S` owns or borrows.
///
/// It is aligned to a cache line, so that an array of per-CPU rings shares none.
///
/// # Invariants
///
/// - The number of slots is a power of two, and at least two.
/// - Every index below `head`, below `floor`, or up to that in any stamp has been claimed.
#[repr(align(64))]
pub struct Ring<S> {
    slots: S,
    /// Where to start looking for the next index. An interrupted writer can move it backwards.
    head: AtomicU64,
    /// The first index since the last clear.
    floor: AtomicU64,
    /// Records refused since the last clear. They have no index.
    pub(crate) dropped: AtomicU64,
}

impl<const N: usize, S: Deref<Target = [Slot<N>]>> Ring<S> {
    /// Makes an empty ring, or [`None`] unless the length is a power of two and at least two.
    pub fn new(slots: S) -> Option<Self> {
        if slots.len() < 2 || !slots.len().is_power_of_two() {
            return None;
        }

        // INVARIANT: The ring starts as if one lap had been written and cleared, which leaves
        // no special case for a slot that was never used.
        let capacity = slots.len() as u64;
        for (index, slot) in (0..capacity).zip(slots.iter()) {
            slot.reset(index);
        }
        Some(Self {
            slots,
            head: AtomicU64::new(capacity),
            floor: AtomicU64::new(capacity),
            dropped: AtomicU64::new(0),
        })
    }

    /// Returns the number of records that the ring can hold.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// Appends a record and returns its time, from any context.
    ///
    /// Returns [`None`], and counts the record as lost, while the oldest slot is still being
    /// written by a writer that the others have lapped.
    ///
    /// `clock` is called again each time another writer gets in first. Records are in time
    /// order if it never runs backwards as seen by the writers of this ring.
    #[inline(always)]
    pub fn push(&self, clock: impl Fn() -> u64, words: &[u64; N]) -> Option<u64> {
        self.append(clock, words).map(|place| place.time)
    }

    /// Is [`Ring::push`], but returns the record's index too.
    #[inline(always)]
    pub(crate) fn append(&self, clock: impl Fn() -> u64, words: &[u64; N]) -> Option<Place> {
        self.try_push(|| Some(clock()), words)
            .or_else(|| self.search(clock, words))
    }

    /// Appends a record if nothing is in the way and `clock` gives a time; else changes nothing.
    ///
    /// It calls no function, so that a caller can keep the words in registers.
    #[inline(always)]
    pub fn try_push(&self, clock: impl FnOnce() -> Option<u64>, words: &[u64; N]) -> Option<Place> {
        // Nearly always the hint is right, and its slot holds the finished record of the last lap.
        let index = self.head.load(Acquire);
        let time = clock()?;
        let usual = Stamp::finished(index.wrapping_sub(self.capacity() as u64));
        self.try_append(index, usual, time, words)
    }

    /// Writes the record at `index`, if its slot still has the stamp `seen`.
    ///
    /// The caller has seen that the previous index is claimed, and has read the clock since.
    #[inline(always)]
    fn try_append(&self, index: u64, seen: Stamp, time: u64, words: &[u64; N]) -> Option<Place> {
        let claim = self.slot(index)?.claim(seen, index)?;
        // INVARIANT: `index` is claimed. Release shows that to whoever uses the hint.
        self.head.store(index.wrapping_add(1), Release);
        claim.publish(time, words);
        Some(Place { index, time })
    }

    /// Is [`Ring::append`] after another writer has got in the way.
    #[cold]
    #[inline(never)]
    fn search(&self, clock: impl Fn() -> u64, words: &[u64; N]) -> Option<Place> {
        let mut index = self.head.load(Acquire);
        loop {
            let stamp = self.slot(index)?.stamp();
            if stamp.index() >= index {
                index = stamp.index().wrapping_add(1);
            } else if stamp.is_busy() {
                self.dropped.fetch_add(1, Relaxed);
                return None;
            } else if let done @ Some(_) = self.try_append(index, stamp, clock(), words) {
                return done;
            }
        }
    }

    /// Hands `out` the intact records since the last clear, oldest first, and leaves them there.
    ///
    /// It takes time in proportion to the capacity however fast the writers are, and never
    /// waits for one. `logged` is exactly `lost` plus the records handed out: one overwritten
    /// during the read is lost, and one still being written is in neither count.
    pub fn read(&self, mut out: impl FnMut(Record<N>)) -> Counts {
        let (held, mut lost) = self.window();
        let mut intact = 0u64;
        for index in held {
            match self.slot(index).map(|slot| slot.copy(index)) {
                Some(Ok(record)) => {
                    intact = intact.wrapping_add(1);
                    out(record);
                }
                Some(Err(Missing::Overwritten)) => lost = lost.wrapping_add(1),
                Some(Err(Missing::Unfinished)) | None => {}
            }
        }
        Counts {
            logged: lost.wrapping_add(intact),
            lost,
        }
    }

    /// Returns the intact records since the last clear, newest first, copying each when asked.
    pub fn newest(&self) -> impl Iterator<Item = Record<N>> + '_ {
        let indices = self.window().0.rev();
        indices.filter_map(|index| self.slot(index)?.copy(index).ok())
    }

    /// Returns the counts without visiting the records, so one being written counts as logged.
    pub fn counts(&self) -> Counts {
        let (held, lost) = self.window();
        Counts {
            logged: lost.wrapping_add(held.end.saturating_sub(held.start)),
            lost,
        }
    }

    /// Forgets the records and zeroes the counts. A concurrent push falls on either side.
    pub fn clear(&self) {
        // INVARIANT: Everything below the frontier is claimed.
        self.floor.fetch_max(self.frontier(), Relaxed);
        self.dropped.swap(0, Relaxed);
    }

    #[inline]
    pub(crate) fn slot(&self, index: u64) -> Option<&Slot<N>> {
        let slots = &*self.slots;
        slots.get(index as usize & slots.len().wrapping_sub(1))
    }

    /// Returns an index above all that were claimed before the call, with all below it claimed.
    fn frontier(&self) -> u64 {
        let mut index = self.head.load(Acquire);
        // However stale the hint is, the first step lands within a lap of the answer. Going on
        // for longer would only chase the writers.
        for _ in 0..self.capacity() {
            match self.slot(index).map(|slot| slot.stamp().index()) {
                Some(claimed) if claimed >= index => index = claimed.wrapping_add(1),
                _ => break,
            }
        }
        index
    }

    /// Returns the indices that the ring holds, and how many records it has lost.
    pub(crate) fn window(&self) -> (core::ops::Range<u64>, u64) {
        let floor = self.floor.load(Relaxed);
        let end = self.frontier();
        let start = end.saturating_sub(self.capacity() as u64).max(floor);
        let overwritten = start.wrapping_sub(floor);
        (
            start..end,
            overwritten.wrapping_add(self.dropped.load(Relaxed)),
        )
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    //! The states that an interrupted writer leaves, which the public API cannot hold still.

    use crate::{atomic::Ordering::Relaxed, Counts, Ring, Slot, WORDS};

    #[test]
    fn a_lapped_writer_keeps_its_slot() -> Result<(), &'static str> {
        let slots: [Slot; 4] = Default::default();
        let ring = Ring::new(&slots[..]).ok_or("new")?;
        let [first, ..] = &slots;
        let claim = first.claim(first.stamp(), 4).ok_or("claim")?;

        let pushed = [2, 3, 4, 5, 6].map(|time| ring.push(|| time, &[time; WORDS]));
        assert_eq!(pushed, [Some(2), Some(3), Some(4), None, None]);
        let mut times = 2..;
        let counts = ring.read(|record| assert_eq!(Some(record.time), times.next()));
        assert_eq!(counts, Counts { logged: 5, lost: 2 });

        claim.publish(1, &[1; WORDS]);
        let mut times = 1..;
        let counts = ring.read(|record| assert_eq!(Some(record.time), times.next()));
        assert_eq!(counts, Counts { logged: 6, lost: 2 });
        assert_eq!(ring.counts(), counts);

        ring.clear();
        assert_eq!(ring.push(|| 7, &[7; WORDS]), Some(7));
        assert_eq!(ring.counts(), Counts { logged: 1, lost: 0 });
        Ok(())
    }

    #[test]
    fn any_stale_hint_will_do() -> Result<(), &'static str> {
        for hint in 4..=24 {
            let slots: [Slot; 4] = Default::default();
            let ring = Ring::new(&slots[..]).ok_or("new")?;
            for time in 0..20 {
                ring.push(|| time, &[time; WORDS]);
            }

            ring.head.store(hint, Relaxed);
            assert_eq!(ring.counts().logged, 20);
            ring.push(|| 20, &[20; WORDS]);
            let mut times = 17..;
            let counts = ring.read(|record| assert_eq!(Some(record.time), times.next()));
            assert_eq!((counts.logged, counts.lost), (21, 17));
        }
        Ok(())
    }
}
