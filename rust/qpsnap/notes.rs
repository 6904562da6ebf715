// SPDX-License-Identifier: GPL-2.0

//! A bounded list that probes can add to.

use kernel::{alloc::Flags, prelude::*, rbtree::RBTree};

/// How to allocate in a probe.
pub(crate) fn atomic() -> Flags {
    GFP_ATOMIC | __GFP_NOWARN
}

/// Up to `N` notes, by IDs that count up from 1.
pub(crate) struct Notes<T, const N: usize> {
    by_id: RBTree<u64, KBox<T>>,
    length: usize,
    last_id: u64,
    /// How many gave way to others, or found no room or no memory.
    pub(crate) lost: u64,
}

impl<T, const N: usize> Default for Notes<T, N> {
    fn default() -> Self {
        Self {
            by_id: RBTree::new(),
            length: 0,
            last_id: 0,
            lost: 0,
        }
    }
}

impl<T, const N: usize> Notes<T, N> {
    pub(crate) fn count_lost(&mut self) {
        self.lost = self.lost.saturating_add(1);
    }

    /// As [`Notes::insert`], for one that is small enough for the stack.
    pub(crate) fn add(&mut self, note: T, worth: impl Fn(&T) -> Option<u64>) -> Option<u64> {
        let note = KBox::new(note, atomic()).inspect_err(|_| self.count_lost());
        self.insert(note.ok()?, worth)
    }

    /// Adds a note, and returns its ID.
    ///
    /// If the list is full, the note with the lowest `worth` gives way, and of those the oldest.
    /// One for which that is `None` never does.
    pub(crate) fn insert(
        &mut self,
        note: KBox<T>,
        worth: impl Fn(&T) -> Option<u64>,
    ) -> Option<u64> {
        if self.length >= N {
            self.count_lost();
            let ranked = (self.by_id.iter()).filter_map(|(&id, note)| Some((worth(note)?, id)));
            let (_, victim) = ranked.min()?;
            self.by_id.remove(&victim);
            self.length = self.length.saturating_sub(1);
        }
        self.last_id = self.last_id.saturating_add(1);
        if (self
            .by_id
            .try_create_and_insert(self.last_id, note, atomic()))
        .is_err()
        {
            self.count_lost();
            return None;
        }
        self.length = self.length.saturating_add(1);
        Some(self.last_id)
    }

    pub(crate) fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        self.by_id.get_mut(&id).map(|note| &mut **note)
    }

    /// Returns them oldest first.
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.by_id.values_mut().map(|note| &mut **note)
    }

    /// Returns the first whose ID is at least `id`.
    pub(crate) fn at_or_after(&self, id: u64) -> Option<(u64, &T)> {
        let id = *self.by_id.cursor_lower_bound(&id)?.current().0;
        Some((id, self.by_id.get(&id)?))
    }

    /// Forgets the notes and the losses. IDs are not used again.
    pub(crate) fn clear(&mut self) {
        *self = Self {
            last_id: self.last_id,
            ..Self::default()
        };
    }
}
