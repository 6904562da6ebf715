// SPDX-License-Identifier: GPL-2.0

//! What a ring holds.

/// The usual number of words in a record.
// With the time, one word is enough to show tearing, and keeps loom's search small.
pub const WORDS: usize = if cfg!(loom) { 1 } else { 6 };

/// Where and when a record went into a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its index. The low bits, which choose the slot, are enough to find it again.
    pub index: u64,
    /// What the writer's clock returned.
    pub time: u64,
}

/// One entry of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<const N: usize = WORDS> {
    /// What the writer's clock returned.
    pub time: u64,
    /// The payload.
    pub words: [u64; N],
}
