// SPDX-License-Identifier: GPL-2.0

//! Reading rxe's work queues.

use super::{completions, keys, qp::RxeQp, queue::Queue};
use crate::{
    backend::backlog::{Backlog, Head},
    bindings::{self, rxe_recv_wqe, rxe_send_wqe},
    event::{
        Access, Contents, Excerpt, Failure, Indices, KeyCheck, KeyRole, Opcode, Posted, Progress,
        Site, Transport, Wait, WorkError, WorkRequest,
    },
};
use rdma::{
    names::{QpType, SendOpcode, Status},
    qp::QpRef,
};
use support::{lock::try_locked, peek};

impl<T> Queue<T> {
    /// Returns the indices of a work queue.
    fn indices(&self) -> Indices {
        Indices {
            // SAFETY: `buffer` is mapped, since the caller of `Queue::new` keeps it while `self`
            // lives.
            producer: unsafe { peek!((*self.buffer).producer_index) },
            consumer: self.index,
            mask: self.mask,
        }
    }

    fn excerpt(&self, read: fn(&Self, u32) -> WorkRequest) -> Excerpt<WorkRequest> {
        let count = self.indices().producer.wrapping_sub(self.index) & self.mask;
        Excerpt::new(
            count,
            (0..count).map(|n| read(self, self.index.wrapping_add(n))),
        )
    }
}

impl Queue<rxe_recv_wqe> {
    fn request(&self, index: u32) -> WorkRequest {
        let wqe = self.slot(index);
        // SAFETY: `wqe` is a slot within the buffer that `Queue::new` measured and its caller
        // keeps. Any bytes are valid for these fields.
        unsafe { WorkRequest::receive(peek!((*wqe).wr_id), peek!((*wqe).dma.length)) }
    }
}

impl Queue<rxe_send_wqe> {
    pub(super) fn request(&self, index: u32) -> WorkRequest {
        let wqe = self.slot(index);
        // SAFETY: `wqe` is a slot within the buffer that `Queue::new` measured and its caller
        // keeps. Any bytes are valid for these fields.
        unsafe {
            let progress = match peek!((*wqe).state) {
                bindings::wqe_state_posted => Some(Progress::Posted),
                bindings::wqe_state_processing => Some(Progress::Sending),
                bindings::wqe_state_pending => Some(Progress::Sent),
                bindings::wqe_state_done => Some(Progress::Done),
                bindings::wqe_state_error => Some(Progress::Failed),
                _ => None,
            };
            let opcode = peek!((*wqe).wr.opcode).try_into().ok();
            // For a kernel user's local operation, the slot keeps an earlier request's length.
            let length = match opcode {
                Some(SendOpcode::LocalInv | SendOpcode::RegMr | SendOpcode::BindMw) => 0,
                _ => peek!((*wqe).dma.length),
            };
            let remote = peek!((*wqe).wr.wr.rdma.remote_addr);
            let begun = matches!(progress, Some(Progress::Sending | Progress::Sent));
            WorkRequest {
                progress,
                psn: begun.then(|| peek!((*wqe).first_psn)),
                ..WorkRequest::send(peek!((*wqe).wr.wr_id), opcode, length, remote)
            }
        }
    }

    /// Returns the status of the request at `index`, if that is an error of its own.
    fn error(&self, index: u32) -> Option<Status> {
        // SAFETY: `slot` masks the index, and the caller of `Queue::new` keeps the buffer. Any
        // bytes are valid for the field.
        let status = unsafe { peek!((*self.slot(index)).status) }.try_into();
        status
            .ok()
            .filter(|status| !matches!(status, Status::Success | Status::WrFlushErr))
    }

    /// Finds the local key that made the request at `index` fail.
    fn bad_key(&self, qp: RxeQp<'_>, index: u32, error: &WorkError) -> Option<KeyCheck> {
        use SendOpcode::*;

        let wqe = self.slot(index);
        let writes = match (error.request.opcode?, error.status) {
            (Opcode::Send(LocalInv), Status::LocQpOpErr) => {
                // SAFETY: `wqe` is a slot of the buffer, which outlives `self`. Any bytes are a
                // key.
                let key = unsafe { peek!((*wqe).wr.ex.invalidate_rkey) };
                return keys::check(qp, Access::invalidate(key));
            }
            (Opcode::Send(opcode), Status::LocProtErr | Status::LocQpOpErr) => match opcode {
                RdmaRead | RdmaReadWithInv | AtomicCmpAndSwp | AtomicFetchAndAdd => true,
                Send | SendWithImm | SendWithInv | RdmaWrite | RdmaWriteWithImm => false,
                _ => return None,
            },
            _ => return None,
        };
        // SAFETY: `wqe` is a slot of the buffer, which outlives `self`. Any bytes are valid for
        // these fields.
        let (flags, count) = unsafe { (peek!((*wqe).wr.send_flags), peek!((*wqe).dma.num_sge)) };
        // In an inline request, the payload is where the segments would be.
        if flags & bindings::IB_SEND_INLINE as u32 != 0 {
            return None;
        }
        let room = 1usize
            .wrapping_shl(self.shift)
            .saturating_sub(size_of::<rxe_send_wqe>());
        let count = (count as usize).min(room.checked_div(size_of::<bindings::ib_sge>())?);
        let segments = wqe.wrapping_add(1).cast::<bindings::ib_sge>();
        (0..count)
            // SAFETY: `count` segments fit into the rest of the slot, and any bytes are valid.
            .map(|n| unsafe { segments.add(n).read_volatile() })
            .filter(|sge| sge.length != 0)
            .find_map(|sge| keys::check(qp, Access::segment(KeyRole::Local, writes, sge)))
    }

    fn failure(&self, qp: RxeQp<'_>, index: u32, status: Status, hidden: bool) -> Failure {
        let request = WorkRequest {
            progress: None,
            ..self.request(index)
        };
        let mut error = WorkError {
            hidden,
            ..WorkError::new(status, request)
        };
        let key = self.bad_key(qp, index, &error);
        // rxe files a bad local key under its catch-all status, where verbs has one of its own.
        if status == Status::LocQpOpErr && key.is_some_and(|k| k.role == KeyRole::Local) {
            error.status = Status::LocProtErr;
            error.driver_status = Some(status);
        }
        Failure {
            error: Some(error),
            key,
            ..Failure::at(Site::Requester)
        }
    }
}

/// Returns the failure of the last request that left the send queue, if it ended in an error.
///
/// # Safety
///
/// The caller keeps the queues of `qp`.
pub(super) unsafe fn completed_failure(qp: RxeQp<'_>) -> Option<Failure> {
    // SAFETY: The caller keeps `sq.queue` from being freed, and a send queue is never resized.
    let queue = unsafe { Queue::<rxe_send_wqe>::new(qp, (*qp.raw()).sq.queue) }?;
    // The slot before the consumer is the one that the producer always leaves free.
    let index = queue.index.wrapping_sub(1);
    Some(queue.failure(qp, index, queue.error(index)?, false))
}

/// Returns why the send task is putting `qp` into the error state.
///
/// # Safety
///
/// The send task of `qp` is running on this thread.
pub(super) unsafe fn send_failure(qp: RxeQp<'_>) -> Failure {
    // SAFETY: A send queue is never resized, and outlives the task, which owns `req`.
    let (queue, next) = unsafe {
        let raw = qp.raw();
        (
            Queue::<rxe_send_wqe>::new(qp, (*raw).sq.queue),
            (*raw).req.wqe_index as u32,
        )
    };
    let index = next.wrapping_sub(1);
    // A request that could not be sent is still in the queue, and rxe completes it with a flush.
    let hidden = queue.and_then(|queue| {
        let queued = next.wrapping_sub(queue.index) & queue.mask != 0;
        let failed = queue.request(index).progress == Some(Progress::Failed);
        let status = queue.error(index).filter(|_| queued && failed)?;
        Some(queue.failure(qp, index, status, true))
    });
    // SAFETY: The send task, which is running, keeps the queues of `qp`.
    let failure = hidden.or_else(|| unsafe { completed_failure(qp) });
    failure.unwrap_or(Failure::at(Site::Requester))
}

pub(super) fn posted(reference: &QpRef) -> Option<Posted> {
    let qp = RxeQp::new(reference)?;
    // SAFETY: The reference keeps the queue pair's queues, which are never resized.
    let (sends, receives) = unsafe {
        (
            Queue::<rxe_send_wqe>::new(qp, (*qp.raw()).sq.queue)?,
            Queue::<rxe_recv_wqe>::new(qp, (*qp.raw()).rq.queue),
        )
    };
    let receives = receives.map(|queue| queue.indices()).unwrap_or_default();
    Some(Posted([sends.indices(), receives]))
}

pub(super) fn backlog(reference: &QpRef) -> Option<Backlog> {
    let qp = RxeQp::new(reference)?;
    if !matches!(qp.state(), bindings::IB_QPS_RTR | bindings::IB_QPS_RTS) {
        return None;
    }
    let raw = qp.raw();
    // SAFETY: The reference keeps the queue pair's CQs and queues, and the latter are never resized.
    let (sends, psns, unpolled) = unsafe {
        (
            Queue::<rxe_send_wqe>::new(qp, (*raw).sq.queue)?.indices(),
            [
                peek!((*raw).req.psn),
                peek!((*raw).comp.psn),
                peek!((*raw).resp.psn),
            ],
            [(*raw).scq, (*raw).rcq].map(|cq| completions::next_unpolled(qp, cq)),
        )
    };
    // The indices of a short queue soon come round again, so the PSNs count too.
    let [sent, acknowledged, received] = psns;
    // A reliable sender goes back for each retry.
    let done = match reference.kind() {
        QpType::Rc => acknowledged,
        _ => sent,
    };
    let outstanding = sends.producer.wrapping_sub(sends.consumer) & sends.mask != 0;
    let completions = match unpolled {
        [Some(Some(index)), _] | [Some(None), Some(Some(index))] => {
            Some(Head::at([index, done, received], true))
        }
        [Some(None), Some(None)] => Some(Head::DRAINED),
        [None, _] | [_, None] => None,
    };
    Some(Backlog {
        sends: Some(Head::at([sends.consumer, done, 0], outstanding)),
        completions,
    })
}

pub(super) fn contents(reference: &QpRef) -> Option<Contents> {
    let qp = RxeQp::new(reference)?;
    let raw = qp.raw();
    // SAFETY: The reference keeps the queue pair's queues, which are never resized. It keeps the
    // SRQ too, whose buffer a resize swaps under the consumer's lock.
    unsafe {
        let sends = Queue::<rxe_send_wqe>::new(qp, (*raw).sq.queue)?;
        let receives = |queue| {
            Queue::<rxe_recv_wqe>::new(qp, queue).map(|q| q.excerpt(Queue::<rxe_recv_wqe>::request))
        };
        let srq = (*raw).srq;
        let waits = [
            (peek!((*raw).req.wait_for_rnr_timer), Wait::Rnr),
            (peek!((*raw).req.wait_fence), Wait::Fence),
            (peek!((*raw).req.need_rd_atomic), Wait::ReadDepth),
            (peek!((*raw).req.wait_psn), Wait::Window),
            (peek!((*raw).need_req_skb), Wait::Transmit),
        ];
        let excerpt = sends.excerpt(Queue::<rxe_send_wqe>::request);
        // rxe leaves some of these set after the wait has ended.
        let waiting = waits
            .into_iter()
            .find(|wait| wait.0 != 0 && excerpt.outstanding != 0);
        Some(Contents {
            wqe_size: 1usize.wrapping_shl(sends.shift),
            sends: excerpt,
            receives: match srq.is_null() {
                true => receives((*raw).rq.queue),
                false => try_locked(&raw mut (*srq).rq.consumer_lock, || {
                    receives((*srq).rq.queue)
                })
                .flatten(),
            },
            send_completions: completions::latest(qp, (*raw).scq),
            recv_completions: completions::latest(qp, (*raw).rcq),
            transport: (reference.kind() == QpType::Rc).then(|| Transport {
                next_psn: peek!((*raw).req.psn),
                unacked_psn: peek!((*raw).comp.psn),
                retries_left: peek!((*raw).comp.retry_cnt),
                rnr_retries_left: peek!((*raw).comp.rnr_retry),
            }),
            waiting: waiting.map(|wait| wait.1),
        })
    }
}
