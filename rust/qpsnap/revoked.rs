// SPDX-License-Identifier: GPL-2.0

//! The keys that were given up last, and by whom.

use crate::snapshot::Act;
use kernel::prelude::*;
use rdma::secret::Key;

const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Revoked {
    acts: KVVec<([Key; 2], Act)>,
    /// The oldest, once all are in use.
    next: usize,
}

impl Revoked {
    /// Allocates a history. The default one remembers nothing.
    pub(crate) fn new() -> Result<Self> {
        let acts = KVVec::with_capacity(REMEMBERED, GFP_KERNEL)?;
        Ok(Self { acts, next: 0 })
    }

    pub(crate) fn push(&mut self, keys: [Key; 2], act: Act) {
        if self.acts.push_within_capacity((keys, act)).is_err() {
            if let Some(oldest) = self.acts.get_mut(self.next) {
                *oldest = (keys, act);
            }
            self.next = self
                .next
                .wrapping_add(1)
                .checked_rem(self.acts.len())
                .unwrap_or(0);
        }
    }

    /// Returns the last time that `key` was given up before `time_ns`.
    pub(crate) fn find(&self, key: Key, time_ns: u64) -> Option<Act> {
        let matches =
            |(keys, act): &&([Key; 2], Act)| keys.contains(&key) && act.time_ns <= time_ns;
        let acts = self.acts.iter().filter(matches).map(|(_, act)| act);
        acts.max_by_key(|act| act.time_ns).copied()
    }
}
