// SPDX-License-Identifier: GPL-2.0

//! Kernel addresses, which can be compared but must not be shown.

use crate::bindings;
use kernel::{prelude::*, rbtree::RBTree};

/// The address of a kernel object, as its identity. A later object can have the same one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Identity(u64);

impl Identity {
    /// The identity of no object.
    pub const NONE: Self = Self(0);

    /// Returns the identity of `object`, which is not looked into.
    #[inline]
    pub fn of<T>(object: *const T) -> Self {
        Self(object.addr() as u64)
    }

    /// Returns the first element of `tree` past this key, for a walk that drops a lock at each step.
    pub fn next_in<V>(self, tree: &RBTree<Self, V>) -> Option<(Self, &V)> {
        let cursor = tree.cursor_lower_bound(&Self(self.0.checked_add(1)?))?;
        let key = *cursor.current().0;
        Some((key, tree.get(&key)?))
    }
}

/// Turns addresses into numbers that tell objects apart and say nothing else.
pub struct Hasher(bindings::siphash_key_t);

impl Hasher {
    /// Creates a hasher with a random key of its own.
    pub fn random() -> Self {
        let mut key = bindings::siphash_key_t::default();
        // SAFETY: `key` is writable for the given size, and any bytes are valid for it.
        unsafe { bindings::get_random_bytes((&raw mut key).cast(), size_of_val(&key)) };
        Self(key)
    }

    /// Hashes a value that may be an address.
    pub fn hash(&self, value: u64) -> u32 {
        // SAFETY: The key is borrowed from `self`, and the function only reads it.
        unsafe { bindings::siphash_1u64(value, &self.0) as u32 }
    }

    /// Returns the handle to show for an object; 0 for none.
    pub fn handle(&self, object: Identity) -> u32 {
        match object {
            Identity::NONE => 0,
            Identity(address) => self.hash(address),
        }
    }
}
