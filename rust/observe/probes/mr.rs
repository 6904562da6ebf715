// SPDX-License-Identifier: GPL-2.0

//! Watching memory regions come and go.
//!
//! Applications register memory on their data path, and each registration pays for these probes.

use super::core_module::CORE;
use crate::{
    bindings,
    event::{Mr, MrEvents},
};
use kernel::{prelude::*, sync::Arc};
use rdma::device::Device;
use support::{
    identity::Identity,
    probe::{Arguments, Plan, ProbeSet, ReturnValue},
    MaySleep,
};

/// The probes that feed an [`MrEvents`].
pub struct MrProbes<O: MrEvents>(Pin<KBox<ProbeSet<O>>>);

impl<O: MrEvents> MrProbes<O> {
    /// Starts to watch.
    pub fn new(observer: Arc<O>) -> Result<Self> {
        let mut plan = Plan::new(CORE);
        // SAFETY: Each handler is paired with the function that its safety section names.
        unsafe {
            plan.add(CORE, c"rdma_restrack_add", is_mr, Some(registered))?;
            plan.add(CORE, c"ib_dereg_mr_user", deregistering, None)?;
        }
        plan.attach(observer).map(Self)
    }

    /// Returns how many probed calls went unseen.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        self.0.missed()
    }
}

/// # Safety
///
/// `mr` is valid.
unsafe fn report(observer: &impl MrEvents, mr: *const bindings::ib_mr, registered: bool) {
    // SAFETY: The caller keeps `mr`, and a region keeps its device.
    let (device, id, length) =
        unsafe { (Device::from_raw((*mr).device), (*mr).res.id, (*mr).length) };
    let identity = Identity::of(mr);
    observer.mr(
        device,
        &Mr {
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
unsafe fn is_mr<O: MrEvents>(_: &O, arguments: &Arguments) -> bool {
    let res = arguments.pointer::<0, bindings::rdma_restrack_entry>();
    // SAFETY: `res` is part of an object that the caller of `rdma_restrack_add` is creating, and
    // `rdma_restrack_new` has set its type.
    unsafe { (*res).type_ == bindings::RDMA_RESTRACK_MR }
}

/// # Safety
///
/// For the return from `rdma_restrack_add(res)`, where `res` is part of a region.
unsafe fn registered<O: MrEvents>(observer: &O, arguments: &Arguments, _: ReturnValue) {
    let res = arguments.pointer::<0, bindings::rdma_restrack_entry>();
    // SAFETY: The creator still owns the region, and others can only take references.
    unsafe {
        report(
            observer,
            kernel::container_of!(res, bindings::ib_mr, res),
            true,
        )
    };
}

/// # Safety
///
/// For the entry to `ib_dereg_mr_user(mr, udata)`.
unsafe fn deregistering<O: MrEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: Argument 0 is the region, which `ib_dereg_mr_user` has yet to destroy.
    unsafe { report(observer, arguments.pointer::<0, _>(), false) };
    false
}
