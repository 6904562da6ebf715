// SPDX-License-Identifier: GPL-2.0

//! Reading the ring of a CQ behind the card, beside its owner.
//!
//! The card counts its entries, and writes entry `n` into slot `n % size` with the parity of
//! `n / size` as its owner bit. It waits for the owner but not for us, so it can lap us. The slot
//! behind the cursor shows that, by having changed.
//!
//! That slot also changes when a queue pair is reset or destroyed, since its owner then closes up
//! the entries that it has not polled. To take that for a lap would read old errors again, and
//! blame them on whichever queue pair has their number now.

use super::cqe::Cqe;
use crate::backend::buffer::{Buffer, Doorbell};
use core::sync::atomic::{fence, Ordering::SeqCst};
use support::memory::read_nofault;

/// Where the entries of a CQ are.
pub(super) struct Ring {
    buffer: Buffer,
    doorbell: Doorbell,
    /// A power of two.
    size: u32,
    stride: usize,
}

impl Ring {
    /// Takes `size` slots of `stride` bytes from `offset` in `memory`.
    pub(super) fn new(
        memory: &Buffer,
        offset: usize,
        size: u32,
        stride: usize,
        doorbell: Doorbell,
    ) -> Option<Self> {
        // The doorbell's 24 bits have to hold the owner bit too.
        if !size.is_power_of_two() || size > 1 << 23 || !matches!(stride, 64 | 128) {
            return None;
        }
        Some(Self {
            buffer: memory.part(offset, stride.checked_mul(size as usize)?)?,
            doorbell,
            size,
            stride,
        })
    }

    fn address(&self, count: u32) -> Option<usize> {
        let slot = (count & self.size.wrapping_sub(1)) as usize;
        let end = slot.checked_add(1)?.checked_mul(self.stride)?;
        self.buffer
            .address_of::<Cqe>(end.checked_sub(size_of::<Cqe>())?)
    }

    fn slot(&self, count: u32) -> Option<Cqe> {
        read_nofault(self.address(count)?)
    }

    /// Whether `cqe` is of the same lap as entry `count`, or an even number of laps away.
    fn in_phase(&self, cqe: Cqe, count: u32) -> bool {
        cqe.is_valid() && cqe.owner() == (count & self.size != 0)
    }

    fn entry(&self, count: u32) -> Option<Cqe> {
        self.slot(count).filter(|&cqe| self.in_phase(cqe, count))
    }

    /// Returns how many entries have been written from `count` on, up to one lap.
    fn written_from(&self, count: u32) -> u32 {
        let written = |ahead| self.entry(count.wrapping_add(ahead)).is_some();
        if !written(0) {
            return 0;
        }
        let length = bisect(self.size, written);
        // The owner bits have to be read before the entries that they stand for.
        fence(SeqCst);
        length
    }

    fn consumer_index(&self) -> Option<u32> {
        self.doorbell.read().map(|[index, _]| index)
    }
}

/// Returns the first number below `limit` that `holds` is false for, or `limit`.
fn bisect(limit: u32, holds: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (0, limit);
    while low < high {
        let middle = low.midpoint(high);
        match holds(middle) {
            true => low = middle.saturating_add(1),
            false => high = middle,
        }
    }
    low
}

/// The entries that wait to be read.
pub(super) struct Backlog {
    pub(super) length: u32,
    /// Whether some before them may never be.
    pub(super) gap: bool,
    /// Whether even the newest may be among those.
    pub(super) blind: bool,
}

pub(super) struct Cursor {
    ring: Ring,
    /// The count of the next entry. Only the slot and the owner bit in it are sure.
    next: u32,
    /// What the slot behind `next` held when we got there.
    behind: Option<Cqe>,
    /// The address of the slot of `next` and what it held, if that was an old entry.
    ahead: Option<(usize, Cqe)>,
    /// Whether the ring may hold an error from before `next`.
    old_errors: bool,
    /// Whether the owner may have moved entries, or be about to.
    moved: bool,
}

impl Cursor {
    /// Returns a cursor that has to be placed before it is used.
    pub(super) fn new(ring: Ring) -> Self {
        Self {
            ring,
            next: 0,
            behind: None,
            ahead: None,
            old_errors: false,
            moved: false,
        }
    }

    fn move_to(&mut self, next: u32, behind: Option<Cqe>) {
        self.next = next;
        self.behind = behind;
        let ahead = self.ring.address(next);
        let ahead = ahead.and_then(|address| Some((address, read_nofault(address)?)));
        self.ahead = ahead.filter(|&(_, cqe)| !self.ring.in_phase(cqe, next));
    }

    /// Places it after all that has been written.
    pub(super) fn skip_all(&mut self) -> Option<()> {
        let ring = &self.ring;
        // An owner that ignores overruns need not keep its index up to date.
        let mut start = ring.consumer_index()?;
        if ring.entry(start.wrapping_sub(1) ^ ring.size).is_some() {
            start ^= ring.size;
        }
        let end = start.wrapping_add(ring.written_from(start));
        let behind = ring.slot(end.wrapping_sub(1))?;
        (self.old_errors, self.moved) = (behind.is_valid(), behind.is_valid());
        self.move_to(end, Some(behind));
        Some(())
    }

    /// Returns the whole count of the next entry, which a ring of another size needs.
    pub(super) fn count(&self) -> Option<u32> {
        let consumed = self.ring.consumer_index()?;
        let mask = self.ring.size | self.ring.size.wrapping_sub(1);
        Some(consumed.wrapping_add(self.next.wrapping_sub(consumed) & mask))
    }

    /// Returns the owner's index and the entry there, if it has one to poll.
    pub(super) fn unpolled(&self) -> Option<(u32, Cqe)> {
        let index = self.ring.consumer_index()?;
        Some((index, self.ring.entry(index)?))
    }

    /// Places it in the new ring of a CQ whose [`Cursor::count`] was `count` before a resize.
    ///
    /// The card ends the old ring with a marker, and the owner copies what it has not polled into
    /// the new one, each entry one place on. So this waits for those that came meanwhile.
    pub(super) fn resume(&mut self, count: u32) {
        (self.old_errors, self.moved) = (true, true);
        self.move_to(count.wrapping_add(1), self.ring.slot(count));
    }

    /// Notes that the owner is going to close up the ring.
    pub(super) fn expect_moves(&mut self) {
        self.moved = true;
    }

    /// Whether there is surely nothing to read. This is all that an idle CQ costs.
    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.ahead
            .is_some_and(|(address, cqe)| read_nofault(address) == Some(cqe))
    }

    /// Finds what has been written, and moves to the oldest of that which is still there.
    pub(super) fn backlog(&mut self) -> Option<Backlog> {
        let (size, last) = (self.ring.size, self.next.wrapping_sub(1));
        let behind = self.ring.slot(last)?;
        let gap = Some(behind) != self.behind;
        if gap && !behind.is_valid() {
            // The owner has only now cleared its ring.
            self.skip_all()?;
            return Some(Backlog {
                length: 0,
                gap,
                blind: true,
            });
        }
        // Moving an entry keeps the owner bit of its new slot, but so does an even number of laps.
        let odd_laps = gap && !self.ring.in_phase(behind, last);
        if odd_laps || (gap && !(self.moved && self.old_errors)) {
            let start = self.next ^ if odd_laps { size } else { 0 };
            let end = start.wrapping_add(self.ring.written_from(start));
            self.next = end.wrapping_sub(size);
            self.behind = self.ring.slot(self.next.wrapping_sub(1));
            self.moved &= !odd_laps;
            return Some(Backlog {
                length: size,
                gap,
                blind: false,
            });
        }
        self.behind = Some(behind);
        let length = self.ring.written_from(self.next);
        Some(Backlog {
            length,
            gap,
            blind: gap,
        })
    }

    /// Whether the entry so far into the backlog is an error.
    pub(super) fn is_error(&self, ahead: u32) -> bool {
        let entry = self.ring.entry(self.next.wrapping_add(ahead));
        entry.is_some_and(Cqe::is_error)
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.ring.buffer.is_revoked()
    }

    /// Passes over `count` entries of the backlog.
    ///
    /// If they end in errors, it returns the first of those: a deep queue's flushes must not hide
    /// what caused them.
    pub(super) fn skip(&mut self, count: u32) -> Option<Cqe> {
        let first = bisect(count, |ahead| !self.is_error(ahead));
        let error = (first < count).then(|| self.checked(self.next.wrapping_add(first)));
        self.old_errors = true;
        self.next = self.next.wrapping_add(count);
        self.behind = self.ring.slot(self.next.wrapping_sub(1));
        error.flatten()
    }

    /// Returns an entry, unless it is an error that was overwritten while it was being read.
    fn checked(&self, count: u32) -> Option<Cqe> {
        let cqe = self.ring.entry(count)?;
        (!cqe.is_error() || self.ring.entry(count) == Some(cqe)).then_some(cqe)
    }

    /// Reads `count` entries of the backlog. Returns whether each of them was still there, or
    /// `None` at a compressed one, after which nothing tells where the card is.
    pub(super) fn read(&mut self, count: u32, mut each: impl FnMut(Cqe)) -> Option<bool> {
        let (mut whole, mut behind) = (true, self.behind);
        for ahead in 0..count {
            behind = self.checked(self.next.wrapping_add(ahead));
            match behind {
                Some(cqe) if cqe.is_compressed() => return None,
                Some(cqe) => {
                    self.old_errors |= cqe.is_error();
                    each(cqe);
                }
                None => whole = false,
            }
        }
        self.move_to(self.next.wrapping_add(count), behind);
        Some(whole)
    }
}
