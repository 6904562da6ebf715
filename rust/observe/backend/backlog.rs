// SPDX-License-Identifier: GPL-2.0

//! What waits in the queues of a queue pair.

/// The oldest item in a queue.
#[derive(Clone, Copy, PartialEq)]
pub struct Waiting {
    /// Changes with any progress, and means nothing else.
    pub position: [u32; 3],
    /// False if the owner may have taken it without telling.
    pub sure: bool,
}

impl Waiting {
    #[cfg(any(RDMA_PRIVATE_MLX5, RDMA_PRIVATE_RXE, RDMA_PRIVATE_SIW))]
    pub(super) fn at(position: [u32; 3]) -> Self {
        let sure = true;
        Self { position, sure }
    }
}

/// What a queue pair is known to wait for. Receives that are posted wait for nothing.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    /// A send that has not completed.
    pub sends: Option<Waiting>,
    /// A success that is the next to be polled from one of its CQs.
    pub completions: Option<Waiting>,
}
