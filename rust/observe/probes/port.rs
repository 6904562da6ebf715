// SPDX-License-Identifier: GPL-2.0

//! Watching a port's GIDs, and the MTU of its network interface.

use super::core_module::CORE;
use crate::{bindings, event::PortEvents};
use core::net::Ipv6Addr;
use kernel::{prelude::*, sync::Arc};
use rdma::device::Device;
use support::{
    notifier::{Chain, Listener, Notifier},
    probe::{always, Arguments, Plan, ProbeSet, ReturnValue},
    text::Name,
    MaySleep,
};

/// Well above the last of `enum rdma_driver_id`.
const MAX_DRIVER_ID: u32 = 64;

/// The hooks that feed a [`PortEvents`].
pub struct PortProbes<O: PortEvents> {
    /// [`None`] on a kernel whose compiler has inlined the functions.
    gids: Option<Pin<KBox<ProbeSet<O>>>>,
    _mtus: Pin<KBox<Notifier<Interfaces<O>>>>,
}

impl<O: PortEvents> PortProbes<O> {
    /// Starts to watch.
    pub fn new(observer: Arc<O>) -> Result<Self> {
        let mut gids = Plan::new(CORE);
        // SAFETY: Each handler is paired with the function that its safety section names.
        unsafe {
            gids.add(CORE, c"add_modify_gid", always, Some(gid_added))?;
            gids.add(CORE, c"del_gid", removing_gid, None)?;
        }
        Ok(Self {
            gids: match gids.attach(observer.clone()) {
                Err(error) if error == ENOENT => None,
                probes => Some(probes?),
            },
            _mtus: KBox::pin_init(Notifier::new(Interfaces(observer)), GFP_KERNEL)?,
        })
    }

    /// Returns how many probed calls went unseen.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        self.gids.as_ref().map_or(0, |probes| probes.missed())
    }
}

/// # Safety
///
/// For the return from `add_modify_gid(table, attr)`.
unsafe fn gid_added<O: PortEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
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
    if result.int() == 0 && attr.index <= u8::MAX.into() && !address.is_unspecified() {
        observer.gid(device, attr.port_num, attr.index.into(), address, true);
    }
}

/// # Safety
///
/// For the entry to `del_gid(device, port, table, index)`.
unsafe fn removing_gid<O: PortEvents>(observer: &O, arguments: &Arguments) -> bool {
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

impl<O: PortEvents> Listener for Interfaces<O> {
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
