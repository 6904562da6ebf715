// SPDX-License-Identifier: GPL-2.0

//! The limits that a device and the rdma cgroup put on what a process can create.
//!
//! C header: [`include/linux/cgroup_rdma.h`](srctree/include/linux/cgroup_rdma.h)

use crate::{bindings, device::Device};
use core::mem::offset_of;
use kernel::{prelude::*, sync::rcu};
use support::{compat::unsigned, memory::read_nofault};

/// The most cgroups above a task, and the most devices of each, that are looked through.
const MAX_LEVELS: u32 = 16;
const MAX_POOLS: usize = 256;

macro_rules! device_limits {
    ($($name:ident),+) => {
        const NAMES: &[&str] = &[$(stringify!($name),)+ "num_comp_vectors", "ports"];

        impl DeviceLimits {
            /// Copies those of `device`.
            pub fn of(device: &Device) -> Self {
                let (raw, ports) = (device.as_raw(), *device.ports().end());
                // SAFETY: `device` is borrowed, and these are fixed before it is registered.
                Self(unsafe {
                    [
                        $(unsigned((*raw).attrs.$name),)+
                        (*raw).num_comp_vectors as u64,
                        ports.into(),
                    ]
                })
            }
        }
    };
}

device_limits!(
    max_mr_size,
    max_qp,
    max_qp_wr,
    max_send_sge,
    max_recv_sge,
    max_cq,
    max_cqe,
    max_mr,
    max_pd,
    max_qp_rd_atom,
    max_qp_init_rd_atom,
    max_ah,
    max_srq,
    max_srq_wr,
    max_srq_sge
);

/// The limits of a device.
#[derive(Clone, Copy)]
pub struct DeviceLimits([u64; NAMES.len()]);

impl DeviceLimits {
    /// Returns each with its name in `struct ib_device_attr`.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        core::iter::zip(NAMES.iter().copied(), self.0)
    }
}

/// One limit of an rdma cgroup.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct Charge {
    /// The limit.
    pub max: i32,
    /// What is in use.
    pub usage: i32,
    _peak: i32,
}

/// How `struct rdmacg_resource_pool` begins. It is in no header, so `device` has to confirm that.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct Pool {
    device: usize,
    charges: [Charge; 2],
    next: usize,
}

/// The tightest limits of the cgroups that a task is in, where one is set.
#[derive(Clone, Copy, Default)]
pub struct CgroupLimits {
    /// `hca_handle`: open devices.
    pub handles: Option<Charge>,
    /// `hca_object`: all that is created on them.
    pub objects: Option<Charge>,
}

impl CgroupLimits {
    /// Returns those of the running task on `device`.
    ///
    /// Their mutex is private, so a pool that comes or goes meanwhile can be missed.
    pub fn current(device: &Device) -> Self {
        let _rcu = rcu::read_lock();
        // SAFETY: `device` is borrowed, and the shim only takes an address in it.
        let own = unsafe { bindings::rdma_helper_cg_device(device.as_raw()) }.addr();
        // SAFETY: RCU keeps the task's cgroup, and that keeps its ancestors.
        let list = |level| unsafe { bindings::rdma_helper_rdmacg_pools(level) }.expose_provenance();
        let mut limits = Self::default();
        for head in (0..MAX_LEVELS).map(list).take_while(|&head| head != 0) {
            let pool = |node: usize| {
                (node != head).then(|| read_nofault(node.wrapping_sub(offset_of!(Pool, next))))?
            };
            let first = read_nofault(head).and_then(pool);
            let pools = core::iter::successors(first, |last: &Pool| pool(last.next));
            if let Some(pool) = pools.take(MAX_POOLS).find(|pool| pool.device == own) {
                let [handles, objects] = pool.charges;
                tighten(&mut limits.handles, handles);
                tighten(&mut limits.objects, objects);
            }
        }
        limits
    }
}

fn tighten(tightest: &mut Option<Charge>, other: Charge) {
    let room = |charge: Charge| charge.max.saturating_sub(charge.usage);
    if other.max != i32::MAX && tightest.is_none_or(|known| room(other) < room(known)) {
        *tightest = Some(other);
    }
}
