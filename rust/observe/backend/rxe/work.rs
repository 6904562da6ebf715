// SPDX-License-Identifier: GPL-2.0

//! Posts and completions, for the event ring.

use super::{
    qp::{matches, RxeQp, MODULE},
    queue::Queue,
};
use crate::{
    bindings::{self, rxe_cq, rxe_cqe, rxe_dev, rxe_qp, rxe_send_wqe},
    event::{Completion, Opcode, Post, RequestId, WorkEvents},
    post::{report_sends, MAX_BATCH},
};
use core::mem::offset_of;
use kernel::{prelude::*, sync::rcu};
use rdma::{device::Device, names::Status, qp::Qp};
use support::{
    peek,
    probe::{Arguments, Plan},
};

pub(super) fn plan<O: WorkEvents>(plan: &mut Plan<O>) -> Result {
    // SAFETY: Each handler is paired with the function that its safety section names.
    unsafe {
        plan.add(MODULE, c"rxe_post_send", sending, None)?;
        plan.add(MODULE, c"rxe_cq_post", completing, None)
    }
}

impl RxeQp<'_> {
    fn signals_all(self) -> bool {
        // SAFETY: `self.raw()` is the borrowed `Qp`, which `RxeQp::new` found to be an `rxe_qp`.
        unsafe { (*self.raw()).sq_sig_type == bindings::IB_SIGNAL_ALL_WR }
    }

    /// Returns the send queue of a process's queue pair.
    ///
    /// # Safety
    ///
    /// A send is being posted or completed for as long as the result lives.
    unsafe fn mapped_sends(self) -> Option<Queue<rxe_send_wqe>> {
        let raw = self.raw();
        // SAFETY: `raw` is the `rxe_qp` that `self` borrows. The post or completion that is under
        // way keeps its send queue, which is never resized.
        unsafe { (*raw).is_user.then(|| Queue::new(self, (*raw).sq.queue))? }
    }
}

/// Reports the requests that a process has written into its queue since the last call.
fn report_written(observer: &impl WorkEvents, qp: RxeQp<'_>, queue: &Queue<rxe_send_wqe>) {
    let (mut start, mut end) = (0, 0);
    observer.update_index(qp.0, |reported| {
        // SAFETY: `qp` borrows a live `rxe_qp`, and the caller of `mapped_sends` keeps
        // `queue.buffer`. Any bytes are valid for an index.
        unsafe {
            start = reported.unwrap_or(peek!((*qp.raw()).req.wqe_index) as u32);
            end = peek!((*queue.buffer).producer_index) & queue.mask;
        }
        end
    });
    for n in (0..end.wrapping_sub(start) & queue.mask).take(MAX_BATCH) {
        let index = start.wrapping_add(n) & queue.mask;
        let request = queue.request(index);
        // SAFETY: `slot` masks the index, and the caller of `mapped_sends` keeps the buffer. Any
        // bytes are valid for the flags.
        let flags = unsafe { peek!((*queue.slot(index)).wr.send_flags) };
        let post = Post {
            request: RequestId {
                slot: Some(index),
                ..RequestId::new(qp.0.identity(), request.id.unwrap_or(0), false)
            },
            opcode: match request.opcode {
                Some(Opcode::Send(opcode)) => Some(opcode),
                _ => None,
            },
            length: request.length.unwrap_or(0),
            signalled: qp.signals_all() || flags & bindings::IB_SEND_SIGNALED as u32 != 0,
        };
        observer.posted(qp.0, &post);
    }
}

/// A process writes its requests into the queue itself, and makes this call only to say so.
///
/// # Safety
///
/// For the entry to `rxe_post_send(qp, wr, bad_wr)`.
unsafe fn sending<O: WorkEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The caller of `rxe_post_send` keeps the queue pair in argument 0, and with it the
    // send queue, and the list in argument 1.
    unsafe {
        if let Some(qp) = RxeQp::from_arguments(arguments) {
            match qp.mapped_sends() {
                Some(queue) => report_written(observer, qp, &queue),
                None => report_sends(
                    observer,
                    qp.0,
                    arguments.pointer::<1, _>(),
                    qp.signals_all(),
                ),
            }
        }
    }
    false
}

/// Returns the queue pair whose task is posting a completion, and whether that is of a receive.
///
/// # Safety
///
/// The arguments are those of `rxe_cq_post(cq, cqe, solicited)`, and `'a` ends with the handler.
unsafe fn poster<'a>(arguments: &Arguments) -> Option<(RxeQp<'a>, bool)> {
    let cq = arguments.pointer::<0, rxe_cq>();
    // SAFETY: `cq` is being posted to, so it is live, and it begins with its `ib_cq`. The shim has
    // no preconditions.
    let (device, work) = unsafe {
        (
            Device::from_raw((*cq).ibcq.device),
            bindings::rdma_helper_current_work(),
        )
    };
    if !matches(device) || work.is_null() {
        return None;
    }
    let _rcu = rcu::read_lock();
    // SAFETY: The sizes match, and any bytes are valid for both forms of a completion. The
    // pool is used only if the CQ's own is where we expect it.
    let raw: *mut rxe_qp = unsafe {
        let cqe = &(*arguments.pointer::<1, rxe_cqe>()).__bindgen_anon_1;
        let rxe = device.as_raw().cast::<rxe_dev>();
        if (*cq).ibcq.uobject.is_null() {
            cqe.ibwc.qp.cast()
        } else if (*cq).elem.pool == rxe.wrapping_byte_add(offset_of!(rxe_dev, cq_pool)).cast() {
            let qpn = cqe.uibwc.qp_num as usize;
            let elem = bindings::xa_load(&raw mut (*rxe).qp_pool.xa, qpn);
            elem.wrapping_byte_sub(offset_of!(rxe_qp, elem)).cast()
        } else {
            return None;
        }
    };
    // The number may have been given up already. It is the poster only if its task is running,
    // and that also keeps it.
    let tasks = [
        offset_of!(rxe_qp, send_task.work),
        offset_of!(rxe_qp, recv_task.work),
    ];
    let task = tasks
        .iter()
        .position(|&task| task == work.addr().wrapping_sub(raw.addr()))?;
    // SAFETY: The running work item is a task inside `*raw`, so `raw` is a queue pair, and
    // destroying it waits for that task.
    Some((RxeQp::new(unsafe { Qp::from_raw(raw.cast()) })?, task == 1))
}

/// # Safety
///
/// For the entry to `rxe_cq_post(cq, cqe, solicited)`.
unsafe fn completing<O: WorkEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: `arguments` are those of `rxe_cq_post`, and `qp` does not leave this handler.
    let Some((qp, receive)) = (unsafe { poster(arguments) }) else {
        return false;
    };
    // SAFETY: This is the send task completing a request of `qp`, which lasts beyond the handler.
    let sends = (!receive).then(|| unsafe { qp.mapped_sends() }).flatten();
    let slot = sends.map(|queue| {
        // A task that is already running does not wait for the doorbell.
        report_written(observer, qp, &queue);
        // After a success, it has just taken the request off the queue.
        queue.index.wrapping_sub(1) & queue.mask
    });
    // SAFETY: The caller has zeroed the completion, and any bytes are valid for both forms.
    let (id, status, opcode, length) = unsafe {
        let cqe = &(*arguments.pointer::<1, rxe_cqe>()).__bindgen_anon_1;
        if (*qp.raw()).is_user {
            let wc = &cqe.uibwc;
            (wc.wr_id, wc.status, wc.opcode, wc.byte_len)
        } else {
            let wc = &cqe.ibwc;
            (wc.__bindgen_anon_1.wr_id, wc.status, wc.opcode, wc.byte_len)
        }
    };
    let status = status.try_into().unwrap_or(Status::GeneralErr);
    let completion = Completion {
        request: RequestId {
            slot,
            ..RequestId::new(qp.0.identity(), id, receive)
        },
        qpn: Some(qp.0.number()),
        status,
        opcode: opcode.try_into().ok().filter(|_| status == Status::Success),
        length,
    };
    observer.completed(qp.0.device(), &completion);
    false
}
