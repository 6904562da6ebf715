// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{bindings, names::GidType};
use core::{net::Ipv6Addr, ops::Deref, ops::RangeInclusive, ptr::NonNull};
use kernel::{
    error::{code::EINVAL, from_err_ptr, to_result, Result},
    sync::rcu,
    types::Opaque,
};
use support::{identity::Identity, text::Name, MaySleep};

/// The whole name of a device.
pub type DeviceName = Name<{ bindings::IB_DEVICE_NAME_MAX as usize }>;

/// An RDMA device.
///
/// # Invariants
///
/// It wraps a `struct ib_device` whose ports and GID cache are set up.
#[repr(transparent)]
pub struct Device(Opaque<bindings::ib_device>);

// SAFETY: The methods read fields that are fixed or tolerate a race, or call functions that lock.
unsafe impl Sync for Device {}

/// One entry of a port's GID table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gid {
    /// The GID. On RoCE v2 it is an IP address.
    pub address: Ipv6Addr,
    /// The header that goes with it.
    pub kind: Option<GidType>,
    /// The network interface that it belongs to; empty on InfiniBand.
    pub netdev: Name<16>,
}

/// A copy of the fields of `struct ib_device_ops` that are fixed once a device is registered.
///
/// Others are not: the core swaps `dealloc_driver`, and mlx5 adds its `fill_res_*` afterwards. So
/// there can be no reference to the whole.
#[derive(Clone, Copy)]
pub struct Ops {
    /// An `enum rdma_driver_id`.
    pub driver_id: u32,
    /// The size of the driver's queue pair.
    pub size_ib_qp: usize,
    /// The size of its CQ.
    pub size_ib_cq: usize,
    /// The size of its SRQ.
    pub size_ib_srq: usize,
    /// The size of its memory window.
    pub size_ib_mw: usize,
    /// The address of its `post_send`.
    pub post_send: Option<usize>,
    /// The address of its `post_recv`.
    pub post_recv: Option<usize>,
    /// The address of its `poll_cq`.
    pub poll_cq: Option<usize>,
}

impl Device {
    /// Wraps a device that C keeps.
    ///
    /// # Safety
    ///
    /// `raw` meets the type's invariants for `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(raw: *mut bindings::ib_device) -> &'a Self {
        // SAFETY: `Self` is a transparent wrapper, and the caller keeps the device at `raw` for
        // `'a`.
        unsafe { &*raw.cast() }
    }

    /// Returns the C structure.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.get()
    }

    /// Returns the driver's operations.
    #[inline(always)]
    pub fn ops(&self) -> Ops {
        let raw = self.as_raw();
        // SAFETY: `raw` is the device that `&self` borrows, and its driver set these fields before
        // it registered it.
        unsafe {
            Ops {
                driver_id: (*raw).ops.driver_id,
                size_ib_qp: (*raw).ops.size_ib_qp,
                size_ib_cq: (*raw).ops.size_ib_cq,
                size_ib_srq: (*raw).ops.size_ib_srq,
                size_ib_mw: (*raw).ops.size_ib_mw,
                post_send: (*raw).ops.post_send.map(|f| f as usize),
                post_recv: (*raw).ops.post_recv.map(|f| f as usize),
                poll_cq: (*raw).ops.poll_cq.map(|f| f as usize),
            }
        }
    }

    /// Returns the identity of the device.
    #[inline]
    pub fn identity(&self) -> Identity {
        Identity::of(self.as_raw())
    }

    /// Returns the first `N` bytes of the device's present name.
    #[inline]
    pub fn name<const N: usize>(&self) -> Name<N> {
        const { assert!(N <= bindings::IB_DEVICE_NAME_MAX as usize) };
        // SAFETY: `name` lies within the device that `&self` borrows, and has at least `N` bytes.
        unsafe { Name::from_ptr((&raw const (*self.as_raw()).name).cast()) }
    }

    /// Returns the name of the driver's module; empty if it is built in.
    pub fn driver(&self) -> Name<32> {
        // SAFETY: A driver's module outlives its devices, and the name is a C string.
        unsafe { Name::from_ptr(bindings::rdma_helper_driver_name(self.as_raw())) }
    }

    /// Returns the numbers of the device's ports.
    pub fn ports(&self) -> RangeInclusive<u32> {
        let raw = self.as_raw();
        // SAFETY: `raw` is the device that `&self` borrows, and its number of ports is fixed.
        unsafe { bindings::rdma_helper_start_port(raw)..=bindings::rdma_helper_end_port(raw) }
    }

    /// Whether `port` exists and carries management datagrams.
    pub fn has_mads(&self, port: u32) -> bool {
        if !self.ports().contains(&port) {
            return false;
        }
        // SAFETY: `&self` borrows the device, which has `port`, as was just checked.
        unsafe { bindings::rdma_helper_cap_ib_mad(self.as_raw(), port) }
    }

    /// Whether `port` exists and has a QP1. One with MADs may have only a QP0.
    pub fn has_qp1(&self, port: u32) -> bool {
        // SAFETY: `&self` borrows the device, and `has_mads` has checked that it has `port`.
        self.has_mads(port) && unsafe { bindings::rdma_helper_cap_ib_cm(self.as_raw(), port) }
    }

    /// Whether `port` exists and speaks RoCE.
    pub fn is_roce(&self, port: u32) -> bool {
        // SAFETY: `&self` borrows the device, and this is called only if it has `port`.
        let roce = || unsafe { bindings::rdma_helper_protocol_roce(self.as_raw(), port) };
        self.ports().contains(&port) && roce()
    }

    /// Whether `port` exists, and takes no address vector without a global route.
    pub fn needs_grh(&self, port: u32) -> bool {
        // SAFETY: `&self` borrows the device, and this is called only if it has `port`.
        let required = || unsafe { bindings::rdma_helper_is_grh_required(self.as_raw(), port) };
        self.is_roce(port) || (self.ports().contains(&port) && required())
    }

    /// Whether it has no hardware, so that no query of it costs a firmware command.
    pub fn is_software(&self) -> bool {
        // SAFETY: `&self` borrows the device, whose DMA device is fixed once it is registered.
        unsafe { bindings::rdma_helper_uses_virt_dma(self.as_raw()) }
    }

    /// Asks the driver for a port's active MTU, in bytes.
    pub fn mtu(&self, port: u32, _: &MaySleep) -> Result<u32> {
        let mut attr = bindings::ib_port_attr::default();
        // SAFETY: `&self` borrows the device, `attr` is writable, and the function checks `port`.
        to_result(unsafe { bindings::ib_query_port(self.as_raw(), port, &mut attr) })?;
        let known = matches!(attr.active_mtu, 1..=5);
        known.then(|| 128 << attr.active_mtu).ok_or(EINVAL)
    }

    /// Whether the device speaks iWARP. The ports of a device never differ in this.
    pub fn is_iwarp(&self) -> bool {
        // SAFETY: `&self` borrows the device, and every device has its first port.
        unsafe { bindings::rdma_helper_protocol_iwarp(self.as_raw(), *self.ports().start()) }
    }

    /// Looks up an entry of a port's GID table. Not for NMI context.
    pub fn gid(&self, port: u32, index: u8) -> Option<Gid> {
        // SAFETY: `&self` borrows a device whose GID cache is set up, and the function checks
        // `port` and `index`.
        let entry = unsafe { bindings::rdma_get_gid_attr(self.as_raw(), port, index.into()) };
        let entry = from_err_ptr(entry.cast_mut()).ok()?;
        let _rcu = rcu::read_lock();
        // SAFETY: We hold a reference to `entry` until the last line, and RCU keeps its netdev.
        unsafe {
            let netdev = from_err_ptr(bindings::rdma_read_gid_attr_ndev_rcu(entry));
            let gid = Gid {
                address: (*entry).gid.raw.into(),
                kind: (*entry).gid_type.try_into().ok(),
                netdev: netdev.map_or(Name::EMPTY, |netdev| {
                    Name::from_ptr(bindings::rdma_helper_netdev_name(netdev))
                }),
            };
            bindings::rdma_put_gid_attr(entry);
            Some(gid)
        }
    }

    /// Whether `entry` is in a GID table of this device now. Not for NMI context.
    pub(crate) fn has_gid_entry(&self, entry: Identity) -> bool {
        let is_at = |port, index| {
            // SAFETY: `&self` borrows a device whose GID cache is set up, and the function checks
            // `port` and `index`.
            let found = unsafe { bindings::rdma_get_gid_attr(self.as_raw(), port, index) };
            from_err_ptr(found.cast_mut()).is_ok_and(|found| {
                // SAFETY: Gives up the reference that was just taken.
                unsafe { bindings::rdma_put_gid_attr(found) };
                Identity::of(found) == entry
            })
        };
        (self.ports()).any(|port| (0..=u8::MAX).any(|index| is_at(port, index.into())))
    }

    /// Takes a reference, unless the device has been unregistered.
    pub fn try_get(&self) -> Option<DeviceRef> {
        // SAFETY: `&self` borrows the device, so its `refcount` can be read even if it is zero.
        let taken = unsafe { bindings::rdma_helper_ib_device_try_get(self.as_raw()) };
        // INVARIANT: The reference was just taken.
        taken.then(|| DeviceRef(self.into()))
    }
}

/// A reference that keeps a [`Device`] registered. Unregistering waits for it.
///
/// # Invariants
///
/// It owns one count of the device's `refcount`.
pub struct DeviceRef(NonNull<Device>);

// SAFETY: `Device` is `Sync`, and any thread may put the reference.
unsafe impl Send for DeviceRef {}
// SAFETY: It only hands out `&Device`.
unsafe impl Sync for DeviceRef {}

impl Deref for DeviceRef {
    type Target = Device;

    fn deref(&self) -> &Device {
        // SAFETY: `try_get` took a count of this device's `refcount`, which `self` still owns.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for DeviceRef {
    fn drop(&mut self) {
        // SAFETY: Gives up the count that `self` owns.
        unsafe { bindings::ib_device_put(self.as_raw()) }
    }
}
