// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use rdma::device::Device;
use support::identity::Identity;

/// A memory region, without its keys and its address.
pub struct Mr {
    /// Its identity.
    pub identity: Identity,
    /// Its number in `rdma resource show mr`.
    pub id: u32,
    /// Its length in bytes; 0 for one that is mapped later, by a work request.
    pub length: u64,
}

/// Receives the registrations of memory. No call may sleep, and any may be skipped.
pub trait MrEvents: Send + Sync + 'static {
    /// The current task has registered a region, or is about to deregister it.
    fn mr(&self, device: &Device, mr: &Mr, registered: bool);
}
