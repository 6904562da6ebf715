// SPDX-License-Identifier: GPL-2.0

//! Changes to a port's addresses and to its network interface.

use core::net::Ipv6Addr;
use rdma::device::Device;
use support::text::Name;

/// Receives those changes. No call may sleep, and `gid` may be skipped.
pub trait PortEvents: Send + Sync + 'static {
    /// An entry has been added to a port's GID table, or is about to be removed.
    fn gid(&self, device: &Device, port: u32, index: u32, address: Ipv6Addr, added: bool);

    /// The MTU of a port's network interface has changed.
    fn mtu_changed(&self, device: &Device, port: u32, netdev: Name<16>, before: u32, after: u32);
}
