// SPDX-License-Identifier: GPL-2.0

//! The error completions that kernel users poll.

use super::failure::WorkError;
use rdma::device::Device;
use support::identity::Identity;

/// An error completion in the array of a CQ.
#[derive(Clone, Copy)]
pub struct PolledError {
    /// The queue pair that it is of, which may be long gone.
    pub qp: Identity,
    /// The CQ that it is in.
    pub cq: Identity,
    /// What it says.
    pub error: WorkError,
    pub(crate) slot: usize,
    /// Tells it from most others that the slot could hold. Never 0.
    pub(crate) fingerprint: u16,
}

/// Receives those completions. Each call may come in an interrupt.
pub trait PollEvents: Send + Sync + 'static {
    /// A completion that is no success has been polled.
    ///
    /// The queue pair may have been destroyed by now, so there is only its identity.
    fn polled(&self, device: &Device, qp: Identity, error: WorkError);

    /// A kernel user is logging an error completion, and this may be it. It can come many times,
    /// and may be of an earlier queue pair that had the same identity.
    fn found(&self, device: &Device, error: PolledError);
}
