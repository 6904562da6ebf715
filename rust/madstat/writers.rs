// SPDX-License-Identifier: GPL-2.0

//! Who writes the most MADs, in bounded memory.
//!
//! This is the Space-Saving algorithm: when the table is full, a newcomer takes the place of the
//! lightest entry, and starts from its weight. So no number of one-off writers can displace whoever
//! makes more than one in [`CAPACITY`] of all writes.

use kernel::prelude::*;
use support::text::Name;

const CAPACITY: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Entry<K> {
    pub(crate) key: K,
    /// The name and the class at the last write.
    pub(crate) comm: Name<16>,
    pub(crate) class: u8,
    /// The writes since it entered the table.
    pub(crate) writes: u64,
    /// The most writes that it can have made before that.
    pub(crate) uncounted: u64,
}

pub(crate) struct Table<K>(KVec<Entry<K>>);

impl<K: Copy + PartialEq> Table<K> {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(KVec::with_capacity(CAPACITY, GFP_KERNEL)?))
    }

    /// Counts one write. Returns whether another entry had to go.
    pub(crate) fn count(&mut self, key: K, comm: Name<16>, class: u8) -> bool {
        let first = Entry {
            key,
            comm,
            class,
            writes: 1,
            uncounted: 0,
        };
        if let Some(entry) = self.0.iter_mut().find(|entry| entry.key == key) {
            *entry = Entry {
                writes: entry.writes.saturating_add(1),
                uncounted: entry.uncounted,
                ..first
            };
            return false;
        }
        if self.0.len() < CAPACITY && self.0.push_within_capacity(first).is_ok() {
            return false;
        }
        let weight = |entry: &Entry<K>| entry.writes.saturating_add(entry.uncounted);
        if let Some(lightest) = self.0.iter_mut().min_by_key(|entry| weight(entry)) {
            *lightest = Entry {
                uncounted: weight(lightest),
                ..first
            };
        }
        true
    }

    pub(crate) fn get(&self, index: usize) -> Option<Entry<K>> {
        self.0.get(index).copied()
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}
