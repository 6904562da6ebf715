// SPDX-License-Identifier: GPL-2.0

//! Work requests, from their posting to their completion.

use rdma::{
    device::Device,
    names::{CompletionOpcode, SendOpcode, Status},
    qp::Qp,
};
use support::identity::Identity;

/// What tells a work request from the others of its queue pair.
#[derive(Clone, Copy)]
pub struct RequestId {
    /// The identity of the queue pair.
    pub qp: Identity,
    /// Its `wr_id`, which may be a kernel address and may repeat.
    pub id: u64,
    /// Whether it is a receive. Hardware does not say so of one that fails.
    pub receive: bool,
    /// Its place in the send queue, if that is known both at its post and at its success.
    pub slot: Option<u32>,
}

impl RequestId {
    #[inline]
    pub(crate) fn new(qp: Identity, id: u64, receive: bool) -> Self {
        let slot = None;
        Self {
            qp,
            id,
            receive,
            slot,
        }
    }
}

/// A work request that is being posted. The driver may yet refuse it.
pub struct Post {
    /// Which one.
    pub request: RequestId,
    /// What a send does, unless that is the driver's own.
    pub opcode: Option<SendOpcode>,
    /// The sum of its segments' lengths.
    pub length: u32,
    /// Whether it completes even if it succeeds.
    pub signalled: bool,
}

/// A work completion.
pub struct Completion {
    /// Of which request.
    pub request: RequestId,
    /// The number of the queue pair. A polled completion can outlive that, so it has none.
    pub qpn: Option<u32>,
    /// Its status.
    pub status: Status,
    /// What was done, if it succeeded.
    pub opcode: Option<CompletionOpcode>,
    /// What the driver gives as its length, if it succeeded.
    pub length: u32,
}

/// Receives posts and completions. No call may sleep, and any may come in an interrupt or be
/// skipped.
pub trait WorkEvents: Send + Sync + 'static {
    /// A request is being posted.
    fn posted(&self, qp: &Qp, post: &Post);

    /// A back end has seen a request complete, or else its completion has been polled.
    fn completed(&self, device: &Device, completion: &Completion);

    /// Keeps an index of 24 bits for `qp`: atomically replaces it with what `next` makes of it.
    ///
    /// It is 0 for a queue pair that is new, and may be forgotten. `next` can be called more than
    /// once, and its last call counts.
    fn update_index(&self, qp: &Qp, next: impl FnMut(Option<u32>) -> u32);
}
