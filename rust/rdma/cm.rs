// SPDX-License-Identifier: GPL-2.0

//! What the connection managers know of a connection.
//!
//! C headers: [`include/rdma/rdma_cm.h`](srctree/include/rdma/rdma_cm.h),
//! [`include/rdma/iw_cm.h`](srctree/include/rdma/iw_cm.h)

use crate::{bindings, device::Device, names::CmEvent, qp::QpRef};
use core::net::{IpAddr, SocketAddr};
use kernel::types::NotThreadSafe;
use support::identity::Identity;

/// The IP addresses and ports at the two ends of a connection.
#[derive(Clone, Copy, Default)]
pub struct Endpoints {
    /// This end.
    pub local: Option<SocketAddr>,
    /// The other end.
    pub remote: Option<SocketAddr>,
}

impl Endpoints {
    /// Reads two socket addresses.
    ///
    /// # Safety
    ///
    /// Both pointers are valid.
    pub unsafe fn from_raw(
        local: *const bindings::__kernel_sockaddr_storage,
        remote: *const bindings::__kernel_sockaddr_storage,
    ) -> Self {
        // SAFETY: The caller keeps both pointers valid, and the storage is larger than the 24 bytes
        // that are read.
        let read = |raw: *const _| Self::parse(unsafe { <*const _>::cast::<[u8; 24]>(raw).read() });
        Self {
            local: read(local),
            remote: read(remote),
        }
    }

    /// Reads the start of a `sockaddr_in` or `sockaddr_in6`.
    fn parse([f0, f1, p0, p1, a, b, c, d, v6 @ ..]: [u8; 24]) -> Option<SocketAddr> {
        let address = match u16::from_ne_bytes([f0, f1]).into() {
            bindings::AF_INET => IpAddr::from([a, b, c, d]),
            bindings::AF_INET6 => IpAddr::from(v6),
            _ => return None,
        };
        Some(SocketAddr::new(address, u16::from_be_bytes([p0, p1])))
    }
}

/// An event that `rdma_cm` delivers to its user.
///
/// The ID's own fields are private to `rdma_cm`. A build without its header leaves them empty.
pub struct Notice<'a> {
    /// What happened.
    pub event: CmEvent,
    /// A negative errno, or the reason for a reject.
    pub status: i32,
    /// The identity of the `rdma_cm_id`.
    pub identity: Identity,
    /// The device, once the ID is bound to one.
    pub device: Option<&'a Device>,
    /// The number of its queue pair, once it has one.
    pub qpn: Option<u32>,
    /// Its addresses.
    pub endpoints: Endpoints,
    /// The process that made the ID, or its listener.
    pub pid: Option<i32>,
    _in_task: NotThreadSafe,
}

impl Notice<'_> {
    /// Returns the queue pair that the ID names. A process can name any, so compare its owner.
    pub fn qp(&self) -> Option<QpRef> {
        // SAFETY: `self` has not left the task that made it, which holds a mutex of `rdma_cm`.
        unsafe { QpRef::find_in_task(self.device?, self.qpn?) }
    }

    /// Reads an event, unless it is of an unknown type.
    ///
    /// # Safety
    ///
    /// The arguments are those of the `cm_event_handler` tracepoint, which outlasts the result.
    pub unsafe fn from_raw(
        id: *const bindings::rdma_id_private,
        event: *const bindings::rdma_cm_event,
    ) -> Option<Self> {
        // SAFETY: `rdma_cm` keeps `event` until it has delivered it, after the tracepoint.
        let (event, status) = unsafe { ((*event).event.try_into().ok()?, (*event).status) };
        let notice = Self {
            event,
            status,
            identity: Identity::of(id),
            device: None,
            qpn: None,
            endpoints: Endpoints::default(),
            pid: None,
            _in_task: NotThreadSafe,
        };
        // SAFETY: The caller holds the ID's `handler_mutex`, which device removal takes too; or the
        // ID is a wildcard listener, which has no device. The ID holds its task, if it has one, from
        // its creation until after its last event.
        #[cfg(RDMA_PRIVATE_CMA)]
        let notice = unsafe {
            let (device, addresses) = ((*id).id.device, &raw const (*id).id.route.addr);
            let task = (*id).res.task;
            Self {
                device: (!device.is_null()).then(|| Device::from_raw(device)),
                qpn: Some((*id).qp_num).filter(|&qpn| qpn != 0),
                endpoints: Endpoints::from_raw(
                    &raw const (*addresses).src_addr,
                    &raw const (*addresses).dst_addr,
                ),
                pid: (!task.is_null()).then(|| (*task).tgid),
                ..notice
            }
        };
        Some(notice)
    }
}
