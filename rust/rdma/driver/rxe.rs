// SPDX-License-Identifier: GPL-2.0

//! The back end for rxe, the software RoCE driver.
//!
//! C headers: `drivers/infiniband/sw/rxe/rxe_verbs.h`, `rxe_queue.h`

mod keys;
mod packet;
mod queues;
mod responder;
pub(crate) mod work;

pub(super) use queues::contents;

use super::{peek, Backend, Check, Failure, Retry, Site, WorkError};
use crate::{
    bindings::{self, rxe_cq, rxe_cqe, rxe_dev, rxe_qp},
    device::Device,
    names::{QpType, Status},
    probe::{set::Plan, Arguments},
    qp::{Qp, SharedQueue},
    secret::Key,
    watch::Observer,
};
use core::ptr;
use kernel::{prelude::*, sync::rcu};
use packet::Packet;

/// Whether `device` is an rxe whose objects have the sizes that our headers give them.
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
/// It is embedded in a `struct rxe_qp`, and its device in a `struct rxe_dev`, as we know them.
#[derive(Clone, Copy)]
pub(super) struct RxeQp<'a>(&'a Qp);

/// The two work items that do all of a queue pair's processing. Each owns its side's state.
#[derive(PartialEq)]
enum Task {
    Send,
    Receive,
}

impl<'a> RxeQp<'a> {
    /// Checks the sizes, and then that pointers all over the structure lead where they should.
    pub(super) fn new(qp: &'a Qp) -> Option<Self> {
        let (raw, device) = (qp.as_raw().cast::<rxe_qp>(), qp.device().as_raw());
        let pool = device.wrapping_byte_add(core::mem::offset_of!(rxe_dev, qp_pool));
        if !matches(qp.device()) {
            return None;
        }
        // SAFETY: The core allocated `size_ib_qp` bytes, which `matches` has compared.
        let sound = unsafe {
            (*raw).elem.obj == raw.cast()
                && (*raw).elem.pool == pool.cast()
                && (*raw).scq == (*raw).ibqp.send_cq.cast()
                && (*raw).rcq == (*raw).ibqp.recv_cq.cast()
                && (*raw).srq == (*raw).ibqp.srq.cast()
                && (*raw).send_task.qp == raw
                && (*raw).recv_task.qp == raw
        };
        // INVARIANT: Just checked.
        sound.then_some(Self(qp))
    }

    /// # Safety
    ///
    /// Argument 0 is a queue pair of the loaded rxe, and `'a` ends with the handler.
    unsafe fn from_arguments(arguments: &Arguments) -> Option<Self> {
        // SAFETY: The core requires every driver's structure to begin with the `ib_qp`.
        Self::new(unsafe { Qp::from_raw(arguments.pointer::<0, _>()) })
    }

    fn raw(self) -> *mut rxe_qp {
        self.0.as_raw().cast()
    }

    fn device(self) -> *mut rxe_dev {
        self.0.device().as_raw().cast()
    }

    /// Returns which of its tasks is running on this thread. While one is, its queues exist.
    fn task(self) -> Option<Task> {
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

pub(super) fn plan<O: Observer>(plan: &mut Plan<O>) -> Result {
    let module = Backend::Rxe.module();
    // SAFETY: Each handler is paired with the function that its safety section names.
    unsafe {
        if O::HAS_FAILING {
            plan.add(module, c"rxe_qp_error", entering_error, None)?;
            plan.add(module, c"rxe_cq_post", completing, Some(completed))?;
            plan.add(module, c"rxe_xmit_packet", transmitting, None)?;
        }
        if O::HAS_RETRYING {
            plan.add(module, c"rxe_comp_queue_pkt", answered, None)?;
        }
        if O::HAS_REVOKING {
            plan.add(module, c"rxe_dealloc_mw", freeing_window, None)?;
        }
    }
    Ok(())
}

/// Every failure passes here, but by now a refused packet is gone.
///
/// # Safety
///
/// For the entry to `rxe_qp_error(qp)`.
unsafe fn entering_error<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: By this function's requirements.
    let Some(qp) = (unsafe { RxeQp::from_arguments(arguments) }) else {
        return false;
    };
    // SAFETY: By the type's invariants.
    let (state, status) = unsafe {
        (
            peek!((*qp.raw()).attr.qp_state),
            peek!((*qp.raw()).resp.status),
        )
    };
    // A modify sets the state before it comes here, and a flush comes here again.
    if state == bindings::IB_QPS_ERR {
        return false;
    }
    let failure = match qp.task() {
        // SAFETY: The send task is running.
        Some(Task::Send) => unsafe { queues::hidden_failure(qp) },
        // Without acknowledgements, only a bad receive entry leaves no earlier trace.
        Some(Task::Receive) if status == bindings::IB_WC_LOC_QP_OP_ERR => {
            Failure::refused(Check::BadReceive, None, None)
        }
        Some(Task::Receive) => Failure::at(Site::Responder),
        None => Failure::at(Site::LinkDown),
    };
    let entering = true;
    observer.failing(
        qp.0,
        &Failure {
            entering,
            ..failure
        },
    );
    false
}

/// Calls `f` with the queue pair that posts a completion, and with its status.
///
/// # Safety
///
/// The arguments are those of a running `rxe_cq_post(cq, cqe, solicited)`.
unsafe fn with_poster(arguments: &Arguments, f: impl FnOnce(RxeQp<'_>, Task, Status)) {
    let cq = arguments.pointer::<0, rxe_cq>();
    // SAFETY: Every CQ begins with its `ib_cq`.
    let device = unsafe { Device::from_raw((*cq).ibcq.device) };
    // SAFETY: The function has no preconditions.
    let work = unsafe { bindings::rdma_helper_current_work() };
    if !matches(device) || work.is_null() {
        return;
    }
    let _rcu = rcu::read_lock();
    // SAFETY: The sizes match, and the caller's completion has the form that goes with the CQ.
    let (raw, status) = unsafe {
        let cqe = &(*arguments.pointer::<1, rxe_cqe>()).__bindgen_anon_1;
        if (*cq).ibcq.uobject.is_null() {
            (cqe.ibwc.qp.cast::<rxe_qp>(), cqe.ibwc.status)
        } else {
            let pool = (*cq)
                .elem
                .pool
                .wrapping_byte_sub(core::mem::offset_of!(rxe_dev, cq_pool));
            if pool != device.as_raw().cast() {
                return;
            }
            let pool = &raw mut (*pool.cast::<rxe_dev>()).qp_pool.xa;
            let elem = bindings::rdma_helper_xa_load(pool, cqe.uibwc.qp_num as usize);
            let raw = elem.wrapping_byte_sub(core::mem::offset_of!(rxe_qp, elem));
            (raw.cast(), cqe.uibwc.status)
        }
    };
    // The number may have been given up already. It is the poster only if its task is running,
    // and that also keeps it.
    let offset = work.addr().wrapping_sub(raw.addr());
    let task = match offset {
        _ if offset == core::mem::offset_of!(rxe_qp, send_task.work) => Task::Send,
        _ if offset == core::mem::offset_of!(rxe_qp, recv_task.work) => Task::Receive,
        _ => return,
    };
    // SAFETY: See above.
    let qp = RxeQp::new(unsafe { Qp::from_raw(raw.cast()) });
    if let (Some(qp), Ok(status)) = (qp, status.try_into()) {
        f(qp, task, status);
    }
}

/// An error is taken here, before the owner can see it and reset or destroy the queue pair.
///
/// # Safety
///
/// For the entry to `rxe_cq_post(cq, cqe, solicited)`.
unsafe fn completing<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    const _: () = assert!(
        core::mem::offset_of!(bindings::ib_wc, status)
            == core::mem::offset_of!(bindings::ib_uverbs_wc, status)
    );
    // SAFETY: Both forms of a completion have the status in the same place.
    if unsafe { (*arguments.pointer::<1, bindings::ib_wc>()).status } == bindings::IB_WC_SUCCESS {
        return O::HAS_OVERRUN;
    }
    let report = |qp: RxeQp<'_>, task, status| match (status, task) {
        (Status::WrFlushErr, _) => observer.flushed(qp.0),
        (_, Task::Send) => {
            // SAFETY: The send task is running, and has just taken the request off the queue.
            let failure = unsafe { queues::completed_failure(qp, status) };
            observer.failing(qp.0, &failure);
        }
        (_, Task::Receive) => {
            // SAFETY: The receive task is running, and is completing a receive.
            let (mut failure, request) = unsafe { responder::examine(qp, true) };
            failure.error = Some(WorkError::new(status, request));
            observer.failing(qp.0, &failure);
        }
    };
    // SAFETY: By this function's requirements.
    unsafe { with_poster(arguments, report) };
    O::HAS_OVERRUN
}

/// # Safety
///
/// For the return from `rxe_cq_post(cq, cqe, solicited)`.
unsafe fn completed<O: Observer>(observer: &O, arguments: &Arguments, result: c_int) {
    let report = |qp: RxeQp<'_>, task, status| {
        // SAFETY: The poster keeps its CQ.
        let cq = unsafe { SharedQueue::of_cq(arguments.pointer::<0, _>()) };
        // Flushes that do not fit are no news.
        if let Some(cq) = cq.filter(|_| status != Status::WrFlushErr) {
            observer.overrun(qp.0, cq, task == Task::Receive);
        }
    };
    if result != 0 {
        // SAFETY: The caller has not yet seen the return, so its arguments still hold.
        unsafe { with_poster(arguments, report) };
    }
}

/// A refusal that completes no receive shows only in its NAK; a retry only in the packet.
///
/// # Safety
///
/// For the entry to `rxe_xmit_packet(qp, pkt, skb)`.
unsafe fn transmitting<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: By this function's requirements.
    let Some(qp) = (unsafe { RxeQp::from_arguments(arguments) }) else {
        return false;
    };
    let (raw, packet) = (qp.raw(), arguments.pointer::<1, bindings::rxe_pkt_info>());
    // SAFETY: By the type's invariants. Each task reads its own side's state, and the caller
    // keeps the packet.
    unsafe {
        match qp.task() {
            Some(Task::Receive) if (*raw).resp.goto_error != 0 => {
                observer.failing(qp.0, &responder::examine(qp, false).0);
            }
            Some(Task::Send)
                if (*raw).comp.started_retry != 0 && (*packet).psn == (*raw).comp.psn =>
            {
                let (psn, rnr_timer) = ((*packet).psn, None);
                observer.retrying(qp.0, Retry { psn, rnr_timer });
            }
            _ => {}
        }
    }
    false
}

/// The pause after a receiver-not-ready answer is the peer's choice, and is kept nowhere.
///
/// # Safety
///
/// For the entry to `rxe_comp_queue_pkt(qp, skb)`.
unsafe fn answered<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: By this function's requirements. The caller still owns the packet.
    unsafe {
        let qp = RxeQp::from_arguments(arguments).filter(|qp| qp.0.kind() == QpType::Rc);
        let packet = qp.and_then(|qp| Packet::read(qp, arguments.pointer::<1, _>()));
        if let (Some(qp), Some(packet)) = (qp, packet) {
            if let rnr_timer @ Some(_) = packet.rnr_timer() {
                let psn = packet.psn;
                observer.retrying(qp.0, Retry { psn, rnr_timer });
            }
        }
    }
    false
}

/// # Safety
///
/// For the entry to `rxe_dealloc_mw(ibmw)`.
unsafe fn freeing_window<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    let window = arguments.pointer::<0, bindings::rxe_mw>();
    // SAFETY: The window is still whole, and begins with its `ib_mw`; `matches` covers the rest.
    unsafe {
        let device = Device::from_raw((*window).ibmw.device);
        if matches(device) && ptr::eq((*window).elem.obj, window.cast()) {
            let key = Key(peek!((*window).rkey));
            observer.revoking(device, key, key);
        }
    }
    false
}
