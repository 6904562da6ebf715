// SPDX-License-Identifier: GPL-2.0

//! Recognising rxe's devices and queue pairs.

use crate::bindings::{self, rxe_cq, rxe_dev, rxe_qp};
use rdma::{device::Device, qp::Qp};
use support::{memory::read_nofault, peek, probe::Arguments};

pub(super) const MODULE: &str = "rdma_rxe";

/// Whether `device` is an rxe whose objects have the sizes that our headers give them.
#[inline]
pub(super) fn matches(device: &Device) -> bool {
    let ops = device.ops();
    ops.driver_id == bindings::RDMA_DRIVER_RXE
        && ops.size_ib_qp == size_of::<rxe_qp>()
        && ops.size_ib_cq == size_of::<rxe_cq>()
        && ops.size_ib_srq == size_of::<bindings::rxe_srq>()
        && ops.size_ib_mw == size_of::<bindings::rxe_mw>()
}

/// A queue pair of rxe.
///
/// # Invariants
///
/// It is embedded in a `struct rxe_qp` as we know it, and its device in a `struct rxe_dev` whose
/// `qp_pool` is where we expect it.
#[derive(Clone, Copy)]
pub(super) struct RxeQp<'a>(pub(super) &'a Qp);

/// The two work items that do all of a queue pair's processing. Each owns its side's state.
#[derive(PartialEq)]
pub(super) enum Task {
    Send,
    Receive,
}

impl<'a> RxeQp<'a> {
    /// Checks the sizes, and then that pointers all over the structure lead where they should.
    #[inline]
    pub(super) fn new(qp: &'a Qp) -> Option<Self> {
        let (raw, device) = (qp.as_raw().cast::<rxe_qp>(), qp.device().as_raw());
        let pool = device.wrapping_byte_add(core::mem::offset_of!(rxe_dev, qp_pool));
        if !matches(qp.device()) {
            return None;
        }
        // SAFETY: The core allocated `size_ib_qp` bytes, which `matches` has compared.
        let recognised = unsafe {
            (*raw).elem.obj == raw.cast()
                && (*raw).elem.pool == pool.cast()
                && (*raw).scq == (*raw).ibqp.send_cq.cast()
                && (*raw).rcq == (*raw).ibqp.recv_cq.cast()
                && (*raw).srq == (*raw).ibqp.srq.cast()
                && (*raw).send_task.qp == raw
                && (*raw).recv_task.qp == raw
        };
        // INVARIANT: Just checked.
        recognised.then_some(Self(qp))
    }

    /// # Safety
    ///
    /// Argument 0 is a queue pair of the loaded rxe, and `'a` ends with the handler.
    #[inline]
    pub(super) unsafe fn from_arguments(arguments: &Arguments) -> Option<Self> {
        // SAFETY: The core requires every driver's structure to begin with the `ib_qp`.
        Self::new(unsafe { Qp::from_raw(arguments.pointer::<0, _>()) })
    }

    /// Follows a pointer that was worked out by our layout, which may not be the driver's.
    ///
    /// # Safety
    ///
    /// If `raw` is a queue pair of the loaded rxe, it is kept for `'a`.
    #[inline]
    pub(super) unsafe fn at(raw: *mut rxe_qp) -> Option<Self> {
        let itself = raw.wrapping_byte_add(core::mem::offset_of!(bindings::ib_qp, real_qp));
        if read_nofault::<usize>(itself.addr())? != raw.addr() {
            return None;
        }
        // SAFETY: It points to itself where an `ib_qp` does, and the caller vouches for its life.
        Self::new(unsafe { Qp::from_raw(raw.cast()) })
    }

    #[inline]
    pub(super) fn state(self) -> u32 {
        // SAFETY: `self.raw()` is the borrowed `Qp`, which `new` found to be an `rxe_qp`.
        unsafe { peek!((*self.raw()).attr.qp_state) }
    }

    /// Returns the status of the last request that the responder carried out or refused.
    #[inline]
    pub(super) fn status(self) -> u32 {
        // SAFETY: `self.raw()` is the borrowed `Qp`, which `new` found to be an `rxe_qp`.
        unsafe { peek!((*self.raw()).resp.status) }
    }

    #[inline]
    pub(super) fn raw(self) -> *mut rxe_qp {
        self.0.as_raw().cast()
    }

    #[inline]
    pub(super) fn device(self) -> *mut rxe_dev {
        self.0.device().as_raw().cast()
    }

    /// Returns which of its tasks is running on this thread. While one is, its queues exist.
    #[inline]
    pub(super) fn task(self) -> Option<Task> {
        let raw = self.raw();
        // SAFETY: Only addresses are taken, and the shim has no preconditions.
        unsafe {
            match bindings::rdma_helper_current_work() {
                work if work == &raw mut (*raw).send_task.work => Some(Task::Send),
                work if work == &raw mut (*raw).recv_task.work => Some(Task::Receive),
                _ => None,
            }
        }
    }
}
