// SPDX-License-Identifier: GPL-2.0

//! What waits in the queues of a queue pair.

/// Whether a queue has an item.
#[derive(Clone, Copy, PartialEq)]
pub enum Waits {
    /// It has none that can be seen.
    No,
    /// Its owner may have taken the item without telling.
    Maybe,
    /// It has.
    Yes,
}

/// The end of a queue from which items are taken.
#[derive(Clone, Copy, PartialEq)]
pub struct Head {
    /// Changes with any progress and with nothing else, and has no other meaning.
    pub position: [u32; 3],
    /// Whether an item is there.
    pub waits: Waits,
}

impl Head {
    /// Of a queue that has nothing left of what was in it.
    pub const DRAINED: Self = Self {
        position: [u32::MAX; 3],
        waits: Waits::No,
    };

    #[cfg(any(RDMA_PRIVATE_MLX5, RDMA_PRIVATE_RXE, RDMA_PRIVATE_SIW))]
    pub(super) fn at(position: [u32; 3], waits: bool) -> Self {
        let waits = if waits { Waits::Yes } else { Waits::No };
        Self { position, waits }
    }
}

/// What a queue pair waits for. Receives that are posted wait for nothing.
///
/// A queue that cannot be read now has `None`.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    /// The sends that have not completed.
    pub sends: Option<Head>,
    /// The successes that are next to be polled from its CQs.
    pub completions: Option<Head>,
}
