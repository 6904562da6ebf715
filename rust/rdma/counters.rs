// SPDX-License-Identifier: GPL-2.0

//! The counters of a port, as sysfs shows them. On hardware each reading is a firmware command.
//!
//! C header: [`include/rdma/ib_pma.h`](srctree/include/rdma/ib_pma.h)

use crate::{
    bindings::{self, ib_mad, ib_pma_portcounters, rdma_hw_stats},
    device::{Device, DeviceRef},
};
use core::ptr::{self, NonNull};
use kernel::{bindings::EOPNOTSUPP, prelude::*};
use support::{compat::error, text::Name, MaySleep};

/// The name of a counter.
pub type CounterName = Name<40>;

/// The counters of one port.
///
/// The core serialises its own readings of a port, but not with these. Some drivers' counters come
/// out wrong if two readings overlap.
///
/// # Invariants
///
/// `device` has `port`. `stats` came from the driver's `alloc_hw_port_stats` for it, and is ours.
pub struct PortCounters {
    device: DeviceRef,
    port: u32,
    stats: NonNull<rdma_hw_stats>,
}

// SAFETY: `stats` is plain memory that only `&mut self` uses.
unsafe impl Send for PortCounters {}

impl PortCounters {
    /// Fails with `EOPNOTSUPP` if the driver keeps none.
    pub fn new(device: &Device, port: u32, _: &MaySleep) -> Result<Self> {
        let device = device.try_get().ok_or(ENODEV)?;
        if !device.ports().contains(&port) {
            return Err(EINVAL);
        }
        // SAFETY: The reference keeps the device registered, it has `port`, and we may sleep.
        let stats = unsafe {
            let allocate = (*device.as_raw()).ops.alloc_hw_port_stats;
            allocate.ok_or(error(EOPNOTSUPP))?(device.as_raw(), port)
        };
        // INVARIANT: Checked and allocated above.
        Ok(Self {
            stats: NonNull::new(stats).ok_or(ENOMEM)?,
            device,
            port,
        })
    }

    /// Calls `each` with the counters in `hw_counters`, less the optional ones.
    pub fn of_driver(&mut self, _: &MaySleep, mut each: impl FnMut(CounterName, u64)) -> Result {
        let (device, stats) = (self.device.as_raw(), self.stats.as_ptr());
        // SAFETY: The reference keeps the device registered, and with it the descriptions that
        // `stats` points to. There are `num_counters` of those and of the values.
        unsafe {
            let (get, total) = ((*device).ops.get_hw_stats, (*stats).num_counters);
            // With index 0, mlx5 would also read the optional ones, which need the core's lock.
            let filled =
                get.filter(|_| total > 1).ok_or(error(EOPNOTSUPP))?(device, stats, self.port, 1);
            for index in 0..usize::try_from(filled.min(total)).map_err(|_| EIO)? {
                let value = (&raw const (*stats).value).cast::<u64>().add(index).read();
                each(Name::from_ptr((*(*stats).descs.add(index)).name), value);
            }
        }
        Ok(())
    }

    /// Calls `each` with the error counters in `counters`, which stop at their highest value.
    pub fn of_link(&mut self, _: &MaySleep, mut each: impl FnMut(CounterName, u64)) -> Result {
        const PORT_COUNTERS: u16 = 0x12;
        /// Where an attribute begins in the data of a MAD of this class.
        const ATTRIBUTE: usize = 40;
        const ANSWERED: c_int =
            (bindings::IB_MAD_RESULT_SUCCESS | bindings::IB_MAD_RESULT_REPLY) as c_int;

        let mut mads = KBox::new([ib_mad::default(); 2], GFP_KERNEL)?;
        let [request, reply] = &mut *mads;
        request.mad_hdr = bindings::ib_mad_hdr {
            base_version: 1,
            mgmt_class: bindings::IB_MGMT_CLASS_PERF_MGMT as u8,
            class_version: 1,
            method: bindings::IB_MGMT_METHOD_GET as u8,
            attr_id: PORT_COUNTERS.to_be(),
            ..Default::default()
        };
        request.data[ATTRIBUTE + 1] = self.port as u8;
        let (device, mut size, mut pkey_index) = (self.device.as_raw(), size_of::<ib_mad>(), 0);
        // SAFETY: The reference keeps the device registered, and it has `port`. sysfs makes this
        // same call, with no lock. The data of the reply is longer than what is read from it, and
        // any bytes are valid for that.
        let found = unsafe {
            let result = (*device).ops.process_mad.ok_or(error(EOPNOTSUPP))?(
                device,
                bindings::IB_MAD_IGNORE_MKEY as c_int,
                self.port,
                ptr::null(),
                ptr::null(),
                request,
                reply,
                &mut size,
                &mut pkey_index,
            );
            if result & ANSWERED != ANSWERED {
                return Err(EIO);
            }
            let attribute = reply.data.as_ptr().add(ATTRIBUTE);
            attribute.cast::<ib_pma_portcounters>().read_unaligned()
        };
        let short = |value| u32::from(u16::from_be(value));
        for (name, value) in [
            (c"symbol_error", short(found.symbol_error_counter)),
            (
                c"link_error_recovery",
                found.link_error_recovery_counter.into(),
            ),
            (c"link_downed", found.link_downed_counter.into()),
            (c"port_rcv_errors", short(found.port_rcv_errors)),
            (
                c"port_rcv_remote_physical_errors",
                short(found.port_rcv_remphys_errors),
            ),
            (c"port_xmit_discards", short(found.port_xmit_discards)),
            (c"port_xmit_wait", u32::from_be(found.port_xmit_wait)),
        ] {
            // SAFETY: `name` is a C string.
            each(unsafe { Name::from_ptr(name.as_char_ptr()) }, value.into());
        }
        Ok(())
    }
}

impl Drop for PortCounters {
    fn drop(&mut self) {
        // SAFETY: `stats` is ours, and drivers allocate it with `rdma_alloc_hw_stats_struct`.
        unsafe { bindings::rdma_free_hw_stats_struct(self.stats.as_ptr()) }
    }
}
