// SPDX-License-Identifier: GPL-2.0

//! Watching what queue pairs rest on: memory regions, GIDs and the MTU of the network interface.

use crate::{
    bindings,
    device::Device,
    notifier::{Chain, Listener, Notifier},
    probe::{
        always,
        set::{Plan, ProbeSet, CORE},
        Arguments,
    },
    secret::Identity,
    text::Name,
    MaySleep,
};
use core::net::Ipv6Addr;
use kernel::{prelude::*, sync::Arc};

/// Well above the last of `enum rdma_driver_id`.
const MAX_DRIVER_ID: u32 = 64;

/// A memory region, without its keys and its address.
pub struct Region {
    /// Its identity.
    pub identity: Identity,
    /// Its number in `rdma resource show mr`.
    pub id: u32,
    /// Its length in bytes; 0 for one that is mapped later, by a work request.
    pub length: u64,
}

/// What [`Changes`] reports to. No call may sleep, and all but `mtu_changed` may be skipped.
pub trait Observer: Send + Sync + 'static {
    /// The current task has registered a region, or is about to deregister it.
    fn region(&self, device: &Device, region: &Region, registered: bool);

    /// An entry has been added to a port's GID table, or is about to be removed.
    fn gid(&self, device: &Device, port: u32, index: u32, address: Ipv6Addr, added: bool);

    /// The MTU of a port's network interface has changed.
    fn mtu_changed(&self, device: &Device, port: u32, netdev: Name<16>, before: u32, after: u32);
}

/// The hooks that feed an [`Observer`]. Dropping it sleeps until the last call has returned.
pub struct Changes<O: Observer> {
    regions: Pin<KBox<ProbeSet<O>>>,
    /// [`None`] on a kernel whose compiler has inlined the functions.
    gids: Option<Pin<KBox<ProbeSet<O>>>>,
    _mtus: Pin<KBox<Notifier<Interfaces<O>>>>,
}

impl<O: Observer> Changes<O> {
    /// Starts to watch.
    pub fn new(observer: Arc<O>) -> Result<Self> {
        let (mut regions, mut gids) = (Plan::new(), Plan::new());
        // SAFETY: Each handler is paired with the function that its safety section names.
        unsafe {
            regions.add(CORE, c"rdma_restrack_add", is_region, Some(registered))?;
            regions.add(CORE, c"ib_dereg_mr_user", deregistering, None)?;
            gids.add(CORE, c"add_modify_gid", always, Some(gid_added))?;
            gids.add(CORE, c"del_gid", removing_gid, None)?;
        }
        Ok(Self {
            regions: regions.attach(observer.clone())?,
            gids: match gids.attach(observer.clone()) {
                Err(error) if error == ENOENT => None,
                probes => Some(probes?),
            },
            _mtus: KBox::pin_init(Notifier::new(Interfaces(observer)), GFP_KERNEL)?,
        })
    }

    /// Returns how many probed calls went unseen.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        let gids = self.gids.as_ref().map_or(0, |probes| probes.missed());
        self.regions.missed().saturating_add(gids)
    }
}

/// # Safety
///
/// `mr` is valid.
unsafe fn report_region(observer: &impl Observer, mr: *const bindings::ib_mr, registered: bool) {
    // SAFETY: A region keeps its device.
    let (device, id, length) =
        unsafe { (Device::from_raw((*mr).device), (*mr).res.id, (*mr).length) };
    let identity = Identity::of(mr);
    observer.region(
        device,
        &Region {
            identity,
            id,
            length,
        },
        registered,
    );
}

/// # Safety
///
/// For the entry to `rdma_restrack_add(res)`.
unsafe fn is_region<O: Observer>(_: &O, arguments: &Arguments) -> bool {
    let res = arguments.pointer::<0, bindings::rdma_restrack_entry>();
    // SAFETY: The caller has set the entry up.
    unsafe { (*res).type_ == bindings::RDMA_RESTRACK_MR }
}

/// # Safety
///
/// For the return from `rdma_restrack_add(res)`, where `res` is part of a region.
unsafe fn registered<O: Observer>(observer: &O, arguments: &Arguments, _: c_int) {
    let res = arguments.pointer::<0, bindings::rdma_restrack_entry>();
    // SAFETY: The creator still owns the region, and others can only take references.
    unsafe {
        report_region(
            observer,
            kernel::container_of!(res, bindings::ib_mr, res),
            true,
        )
    };
}

/// # Safety
///
/// For the entry to `ib_dereg_mr_user(mr, udata)`.
unsafe fn deregistering<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The region is still whole.
    unsafe { report_region(observer, arguments.pointer::<0, _>(), false) };
    false
}

/// # Safety
///
/// For the return from `add_modify_gid(table, attr)`.
unsafe fn gid_added<O: Observer>(observer: &O, arguments: &Arguments, result: c_int) {
    // SAFETY: The caller still has `attr`, which names the device that owns the table. Every
    // member of the GID's union is plain bytes.
    let (device, attr, address) = unsafe {
        let attr = &*arguments.pointer::<1, bindings::ib_gid_attr>();
        (
            Device::from_raw(attr.device),
            attr,
            Ipv6Addr::from(attr.gid.raw),
        )
    };
    // A GID of zero stands for an empty entry. A QP can use only the first 256.
    if result == 0 && attr.index <= u8::MAX.into() && !address.is_unspecified() {
        observer.gid(device, attr.port_num, attr.index.into(), address, true);
    }
}

/// # Safety
///
/// For the entry to `del_gid(device, port, table, index)`.
unsafe fn removing_gid<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The caller keeps the device, and is working on its GID table. It holds the table's
    // mutex, but not the lock that a lookup takes.
    let device = unsafe { Device::from_raw(arguments.pointer::<0, _>()) };
    let (port, index) = (arguments.int::<1>(), arguments.int::<3>());
    if let Some(gid) = index.try_into().ok().and_then(|i| device.gid(port, i)) {
        observer.gid(device, port, index, gid.address, false);
    }
    false
}

/// Passes on changes of an interface's MTU.
struct Interfaces<O>(Arc<O>);

impl<O: Observer> Listener for Interfaces<O> {
    const CHAIN: Chain = Chain::Netdevices;

    unsafe fn notify(&self, event: c_ulong, info: *mut c_void) {
        if event != bindings::RDMA_HELPER_NETDEV_CHANGEMTU as c_ulong {
            return;
        }
        let (mut before, mut after, mut port) = (0, 0, 0);
        // SAFETY: The chain's caller keeps the interface. The lookup gives null or a reference to a
        // registered device, which is put at the end.
        unsafe {
            let netdev = bindings::rdma_helper_mtu_change(info, &mut before, &mut after);
            let name = Name::from_ptr(bindings::rdma_helper_netdev_name(netdev));
            // An interface can have a device of each driver, and a lookup finds only one.
            let devices =
                (1..MAX_DRIVER_ID).map(|id| bindings::ib_device_get_by_netdev(netdev, id));
            for raw in devices.filter(|device| !device.is_null()) {
                if bindings::ib_query_netdev_port(raw, netdev, &mut port) == 0 {
                    let device = Device::from_raw(raw);
                    self.0.mtu_changed(device, port, name, before, after);
                }
                bindings::ib_device_put(raw);
            }
        }
    }
}
