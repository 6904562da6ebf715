// SPDX-License-Identifier: GPL-2.0

//! Recognising siw's devices and queue pairs.

use crate::bindings::{self, siw_qp};
use rdma::{device::Device, qp::Qp};
use support::{peek, probe::Arguments};

pub(super) const MODULE: &str = "siw";

/// Whether `device` is an siw whose objects have the sizes that our headers give them.
pub(super) fn matches(device: &Device) -> bool {
    let ops = device.ops();
    ops.driver_id == bindings::RDMA_DRIVER_SIW
        && ops.size_ib_qp == size_of::<siw_qp>()
        && ops.size_ib_cq == size_of::<bindings::siw_cq>()
        && ops.size_ib_srq == size_of::<bindings::siw_srq>()
}

/// A queue pair of siw.
///
/// # Invariants
///
/// It is embedded in a `struct siw_qp` as we know it. The driver has not yet freed its queues.
/// Nothing is known of the layout of its device and its regions.
#[derive(Clone, Copy)]
pub(super) struct SiwQp<'a>(pub(super) &'a Qp);

impl<'a> SiwQp<'a> {
    /// Checks the sizes, and then that pointers in the structure lead where they should.
    ///
    /// Destroying clears the CQ pointers before it frees the queues, which waits for the driver's
    /// own references; the probed functions run under one.
    pub(super) fn new(qp: &'a Qp) -> Option<Self> {
        let raw = qp.as_raw().cast::<siw_qp>();
        if !matches(qp.device()) {
            return None;
        }
        // SAFETY: The core allocated `size_ib_qp` bytes, which `matches` has compared.
        let recognised = unsafe {
            (*raw).sdev == qp.device().as_raw().cast()
                && (*raw).pd == (*raw).base_qp.pd
                && peek!((*raw).scq) == (*raw).base_qp.send_cq.cast()
                && peek!((*raw).rcq) == (*raw).base_qp.recv_cq.cast()
                && (*raw).srq == (*raw).base_qp.srq.cast()
        };
        // INVARIANT: Just checked.
        recognised.then_some(Self(qp))
    }

    /// # Safety
    ///
    /// Argument 0 is a queue pair of the loaded siw, and `'a` ends with the handler.
    #[inline]
    pub(super) unsafe fn from_arguments(arguments: &Arguments) -> Option<Self> {
        // SAFETY: The core requires every driver's structure to begin with the `ib_qp`.
        Self::new(unsafe { Qp::from_raw(arguments.pointer::<0, _>()) })
    }

    #[inline]
    pub(super) fn raw(self) -> *mut siw_qp {
        self.0.as_raw().cast()
    }

    #[inline]
    pub(super) fn state(self) -> u32 {
        // SAFETY: `self.raw()` is the borrowed `Qp`, which `new` found to be a `siw_qp`.
        unsafe { peek!((*self.raw()).attrs.state) }
    }
}
