// SPDX-License-Identifier: GPL-2.0

//! Recognising bnxt_re's devices and queue pairs.

use crate::{
    backend::outer::ib_qp_before,
    bindings::{self, bnxt_qplib_qp, bnxt_re_qp},
};
use core::mem::offset_of;
use rdma::{device::Device, qp::Qp};

/// Whether `device` is a bnxt_re whose objects have the sizes that our headers give them.
pub(super) fn matches(device: &Device) -> bool {
    let ops = device.ops();
    ops.driver_id == bindings::RDMA_DRIVER_BNXT_RE
        && ops.size_ib_qp == size_of::<bnxt_re_qp>()
        && ops.size_ib_cq == size_of::<bindings::bnxt_re_cq>()
        && ops.size_ib_srq == size_of::<bindings::bnxt_re_srq>()
}

/// A queue pair of bnxt_re.
///
/// # Invariants
///
/// It is at the start of a `struct bnxt_re_qp` as we know it.
#[derive(Clone, Copy)]
pub(super) struct BnxtQp<'a>(pub(super) &'a Qp);

impl<'a> BnxtQp<'a> {
    /// Checks the sizes, and then that pointers in the structure lead where they should.
    pub(super) fn new(qp: &'a Qp) -> Option<Self> {
        let raw = qp.as_raw().cast::<bnxt_re_qp>();
        let recognised = matches(qp.device())
            // SAFETY: The core allocated `size_ib_qp` bytes, which `matches` has compared.
            && unsafe {
                (*raw).rdev == qp.device().as_raw().cast()
                    && (*raw).scq == (*raw).ib_qp.send_cq.cast()
                    && (*raw).rcq == (*raw).ib_qp.recv_cq.cast()
            };
        // INVARIANT: Just checked.
        recognised.then_some(Self(qp))
    }

    /// Returns the queue pair that `inner` is part of. The driver's shadow of QP1 has none.
    ///
    /// # Safety
    ///
    /// `inner` is null, or part of a queue pair that the driver does not destroy during `'a`.
    pub(super) unsafe fn around(inner: *mut bnxt_qplib_qp) -> Option<Self> {
        // SAFETY: The caller keeps the queue pair around `inner`.
        Self::new(unsafe { ib_qp_before(inner, offset_of!(bnxt_re_qp, qplib_qp)) }?)
    }

    pub(super) fn raw(self) -> *mut bnxt_re_qp {
        self.0.as_raw().cast()
    }
}
