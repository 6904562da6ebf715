// SPDX-License-Identifier: GPL-2.0

//! Where rxe's failures are caught.
//!
//! A kprobe costs a few percent of a small message, so none is on a function that healthy traffic
//! calls. But rxe calls nothing of its own between refusing a packet and freeing it. That is seen
//! from the `kfree_skb` tracepoint, which lets a healthy packet go after a few comparisons.

use super::{
    packet::Packet,
    qp::{matches, RxeQp, Task, MODULE},
    queues, responder,
};
use crate::{
    bindings::{self, rxe_qp},
    event::{Failure, Key, QpEvents, Retry, Site},
};
use core::{mem::offset_of, ptr};
use kernel::prelude::*;
use rdma::{
    device::Device,
    names::QpType,
    qp::{Qp, QpRef, SharedQueue},
};
use support::{
    memory::read_nofault,
    peek,
    probe::{Arguments, Plan},
};

pub(super) fn plan<O: QpEvents>(plan: &mut Plan<O>) -> Result {
    // SAFETY: Each handler is paired with the function or tracepoint that its safety section names.
    unsafe {
        if O::HAS_FAILING {
            plan.add(MODULE, c"rxe_qp_error", entering_error, None)?;
            if O::PACKETS {
                plan.add_tracepoint(MODULE, c"kfree_skb", freeing_packet::<O> as *mut c_void)?;
            }
        }
        if O::HAS_OVERRUN {
            plan.add("ib_uverbs", c"ib_uverbs_cq_event_handler", cq_event, None)?;
        }
        if O::HAS_RETRYING {
            plan.add(MODULE, c"retransmit_timer", timed_out, None)?;
        }
        if O::HAS_REVOKING {
            plan.add(MODULE, c"rxe_dealloc_mw", freeing_window, None)?;
        }
    }
    Ok(())
}

/// Every failure passes here, but only after its completion, and a refused packet is gone by now.
///
/// # Safety
///
/// For the entry to `rxe_qp_error(qp)`.
unsafe fn entering_error<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: Argument 0 of `rxe_qp_error` is an rxe queue pair, which its caller keeps.
    let Some(qp) = (unsafe { RxeQp::from_arguments(arguments) }) else {
        return false;
    };
    // A modify sets the state before it comes here, and a later send comes here again.
    if qp.state() != bindings::IB_QPS_ERR {
        let failure = match qp.task() {
            // SAFETY: `qp.task()` has just found the send task running on this thread.
            Some(Task::Send) => unsafe { queues::send_failure(qp) },
            Some(Task::Receive) => {
                // All that fails a request that was carried out is a full CQ. A kernel user's CQ
                // raises no event to tell of it.
                let full = qp.status() == bindings::IB_WC_SUCCESS && !qp.0.is_user();
                if let Some(cq) = qp.0.shared_queues().recv_cq.filter(|_| full) {
                    observer.overrun(qp.0, cq, true);
                }
                if !O::PACKETS {
                    responder::past_refusal(qp).inspect(|failure| observer.failing(qp.0, failure));
                }
                Failure::at(Site::Responder)
            }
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
    }
    observer.flushing(qp.0);
    false
}

/// Returns a failure that the owner may have seen already, and that no hook has got to yet.
pub(super) fn unreported(reference: &QpRef) -> Option<Failure> {
    let qp = RxeQp::new(reference)?;
    if matches!(qp.state(), bindings::IB_QPS_RESET | bindings::IB_QPS_ERR) {
        return None;
    }
    // SAFETY: `reference` keeps the driver from destroying `qp` and its queues.
    responder::refusal_in_progress(qp).or_else(|| unsafe { queues::completed_failure(qp) })
}

/// `enum skb_drop_reason`. kCFI hashes the name of a C enum into a function's type, as it does that
/// of a structure, and bindgen's alias of an integer has none.
#[repr(C)]
struct skb_drop_reason(c_uint);

/// This runs for each of rxe's packets, and for each one that the network stack drops.
///
/// # Safety
///
/// For the `kfree_skb` tracepoint, with a pointer to an `O` as its data.
unsafe extern "C" fn freeing_packet<O: QpEvents>(
    observer: *mut c_void,
    skb: *mut bindings::sk_buff,
    _location: *mut c_void,
    _reason: skb_drop_reason,
    _socket: *const bindings::sock,
) {
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps. The last reference to
    // `skb` is gone, and it is freed only after the tracepoint.
    unsafe {
        if let Some((raw, task)) = Packet::classify(skb) {
            check_packet(&*observer.cast::<O>(), skb, raw, task == Task::Receive);
        }
    }
}

/// Kept apart so that its caller need not save any register.
///
/// # Safety
///
/// `skb` is about to be freed, and [`Packet::classify`] has found `raw` in it.
#[inline(never)]
unsafe fn check_packet<O: QpEvents>(
    observer: &O,
    skb: *mut bindings::sk_buff,
    raw: *mut rxe_qp,
    request: bool,
) {
    let task = match request {
        true => offset_of!(rxe_qp, recv_task.work),
        false => offset_of!(rxe_qp, send_task.work),
    };
    // SAFETY: The function has no preconditions.
    let work = unsafe { bindings::rdma_helper_current_work() };
    if work.is_null() || work != raw.wrapping_byte_add(task).cast() {
        return;
    }
    // SAFETY: The control block points at its own buffer's data and at the object around the
    // running work item, as only rxe's does. That task keeps its queue pair, which begins with its
    // `ib_qp`. The size is compared before anything else is read.
    unsafe {
        let qp = Qp::from_raw(raw.cast());
        if qp.device().ops().size_ib_qp == size_of::<rxe_qp>()
            && (!request || (*raw).resp.status != bindings::IB_WC_SUCCESS)
        {
            examine_packet(observer, qp, skb, request);
        }
    }
}

/// # Safety
///
/// A task of `qp` is running on this thread, and has just finished with `skb`.
#[cold]
#[inline(never)]
unsafe fn examine_packet<O: QpEvents>(
    observer: &O,
    qp: &Qp,
    skb: *mut bindings::sk_buff,
    request: bool,
) {
    // SAFETY: The running task has accepted `skb` for `qp`, and frees it only after we return.
    let found = RxeQp::new(qp).and_then(|qp| Some((qp, unsafe { Packet::read(qp, skb) }?)));
    let Some((qp, packet)) = found else {
        return;
    };
    if request {
        if let Some(failure) = responder::refusal(qp, packet) {
            observer.failing(qp.0, &failure);
        }
    } else if qp.0.kind() == QpType::Rc {
        // The pause after a receiver-not-ready answer is the peer's choice, and is kept nowhere.
        let rnr_timer = packet.rnr_timer();
        // SAFETY: The running task keeps `qp`, which `RxeQp::new` found to be an `rxe_qp`.
        let resending = unsafe { peek!((*qp.raw()).req.need_retry) } != 0;
        if rnr_timer.is_some() || resending {
            let psn = packet.psn;
            observer.retrying(qp.0, Retry { psn, rnr_timer });
        }
    }
}

/// The timer also runs out once on a queue pair that has become idle.
///
/// # Safety
///
/// For the entry to `retransmit_timer(timer)`.
unsafe fn timed_out<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let timer = arguments.pointer::<0, bindings::timer_list>();
    let raw = timer.wrapping_byte_sub(offset_of!(rxe_qp, retrans_timer));
    // SAFETY: Destroying the queue pair waits for its timer.
    let Some(qp) = (unsafe { RxeQp::at(raw.cast()) }) else {
        return false;
    };
    // SAFETY: `RxeQp::at` found `qp` to be an `rxe_qp`, and its running timer keeps it.
    let (next, psn, retries, paused) = unsafe {
        let raw = qp.raw();
        (
            peek!((*raw).req.psn),
            peek!((*raw).comp.psn),
            peek!((*raw).comp.retry_cnt),
            peek!((*raw).req.wait_for_rnr_timer) != 0,
        )
    };
    let live = matches!(qp.state(), bindings::IB_QPS_RTS | bindings::IB_QPS_SQD);
    if live && next != psn && retries != 0 && !paused {
        let rnr_timer = None;
        observer.retrying(qp.0, Retry { psn, rnr_timer });
    }
    false
}

/// rxe raises this from the task that has lost a completion, once for each.
///
/// # Safety
///
/// For the entry to `ib_uverbs_cq_event_handler(event, context)`.
unsafe fn cq_event<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The driver keeps the CQ, and so its device, while it raises an event on it.
    let (device, cq, work) = unsafe {
        let cq = (*arguments.pointer::<0, bindings::ib_event>()).element.cq;
        let work = bindings::rdma_helper_current_work();
        (Device::from_raw((*cq).device), SharedQueue::of_cq(cq), work)
    };
    let poster = || {
        let task = work.wrapping_byte_sub(offset_of!(bindings::rxe_task, work));
        let field = task.addr().wrapping_add(offset_of!(bindings::rxe_task, qp));
        let raw = ptr::with_exposed_provenance_mut(read_nofault(field)?);
        // SAFETY: `at` rejects what is no queue pair, and a running task keeps its own.
        let qp = unsafe { RxeQp::at(raw) }?;
        // Flushes that do not fit are no new failure.
        Some((qp, qp.task()?)).filter(|_| qp.state() != bindings::IB_QPS_ERR)
    };
    if let Some(((qp, task), cq)) = matches(device).then(poster).flatten().zip(cq) {
        observer.overrun(qp.0, cq, task == Task::Receive);
    }
    false
}

/// # Safety
///
/// For the entry to `rxe_dealloc_mw(ibmw)`.
unsafe fn freeing_window<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let window = arguments.pointer::<0, bindings::rxe_mw>();
    // SAFETY: `window` is the argument of `rxe_dealloc_mw`, which has yet to destroy it. It begins
    // with its `ib_mw`, and `matches` has compared its size before the rest is read.
    unsafe {
        let device = Device::from_raw((*window).ibmw.device);
        if matches(device) && ptr::eq((*window).elem.obj, window.cast()) {
            let key = Key(peek!((*window).rkey));
            observer.revoking(device, key, key);
        }
    }
    false
}
