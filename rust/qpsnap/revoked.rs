// SPDX-License-Identifier: GPL-2.0

//! The keys that were given up last, and by whom.

use crate::snapshot::Action;
use kernel::prelude::*;
use observe::event::Key;

const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Revoked {
    actions: KVVec<([Key; 2], Action)>,
    /// The oldest, once all are in use.
    next: usize,
}

impl Revoked {
    /// Allocates a history. The default one remembers nothing.
    pub(crate) fn new() -> Result<Self> {
        let actions = KVVec::with_capacity(REMEMBERED, GFP_KERNEL)?;
        Ok(Self { actions, next: 0 })
    }

    pub(crate) fn push(&mut self, keys: [Key; 2], action: Action) {
        if self.actions.push_within_capacity((keys, action)).is_err() {
            if let Some(oldest) = self.actions.get_mut(self.next) {
                *oldest = (keys, action);
            }
            self.next = self
                .next
                .wrapping_add(1)
                .checked_rem(self.actions.len())
                .unwrap_or(0);
        }
    }

    /// Returns the last time that `key` was given up before `time_ns`.
    pub(crate) fn find(&self, key: Key, time_ns: u64) -> Option<Action> {
        let matches =
            |(keys, action): &&([Key; 2], Action)| keys.contains(&key) && action.time_ns <= time_ns;
        let actions = self
            .actions
            .iter()
            .filter(matches)
            .map(|(_, action)| action);
        actions.max_by_key(|action| action.time_ns).copied()
    }
}
