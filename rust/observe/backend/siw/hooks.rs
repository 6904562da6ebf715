// SPDX-License-Identifier: GPL-2.0

//! Where siw's failures are caught.

use super::{
    qp::{SiwQp, MODULE},
    queues, terminate,
};
use crate::{
    bindings,
    event::{Check, Failure, QpEvents, Site, Terminate, WorkError, WorkRequest},
};
use core::mem::offset_of;
use kernel::prelude::*;
use rdma::names::Status;
use support::{
    memory::read_nofault,
    peek,
    probe::{Arguments, Plan, ReturnValue},
};

pub(super) fn plan<O: QpEvents>(plan: &mut Plan<O>) -> Result {
    if !O::HAS_FAILING {
        return Ok(());
    }
    // SAFETY: Each handler is paired with the function that its safety section names.
    unsafe {
        plan.add(
            MODULE,
            c"siw_sqe_complete",
            completing_send,
            Some(completed::<O, false>),
        )?;
        plan.add(
            MODULE,
            c"siw_rqe_complete",
            completing_receive,
            Some(completed::<O, true>),
        )?;
        plan.add(MODULE, c"siw_init_terminate", terminating, None)?;
        plan.add(MODULE, c"siw_proc_terminate", terminated, None)?;
        plan.add(MODULE, c"siw_qp_cm_drop", dropping, None)?;
        plan.add(MODULE, c"siw_qp_llp_close", closing, None)?;
        // Only a post to a queue pair in the error state gets as far as the first.
        plan.add_static(MODULE, c"siw_sq_flush_wr", c"siw_post_send", posting)
    }
}

/// Reports a completion with the given `enum siw_wc_status`, and says whether to watch its return.
///
/// # Safety
///
/// Argument 0 is a queue pair of the loaded siw.
unsafe fn completing<O: QpEvents>(
    observer: &O,
    arguments: &Arguments,
    status: u32,
    site: Site,
    request: impl FnOnce() -> WorkRequest,
) -> bool {
    let status = match status {
        bindings::SIW_WC_SUCCESS => return O::HAS_OVERRUN,
        bindings::SIW_WC_LOC_LEN_ERR => Status::LocLenErr,
        bindings::SIW_WC_LOC_PROT_ERR => Status::LocProtErr,
        bindings::SIW_WC_LOC_QP_OP_ERR => Status::LocQpOpErr,
        bindings::SIW_WC_WR_FLUSH_ERR => Status::WrFlushErr,
        bindings::SIW_WC_BAD_RESP_ERR => Status::BadRespErr,
        bindings::SIW_WC_LOC_ACCESS_ERR => Status::LocAccessErr,
        bindings::SIW_WC_REM_ACCESS_ERR => Status::RemAccessErr,
        bindings::SIW_WC_REM_INV_REQ_ERR => Status::RemInvReqErr,
        _ => Status::GeneralErr,
    };
    // SAFETY: Argument 0 is a queue pair of siw, on which the probed function holds a reference.
    match unsafe { SiwQp::from_arguments(arguments) } {
        Some(qp) if status == Status::WrFlushErr => observer.flushed(qp.0),
        Some(qp) => {
            let error = Some(WorkError::new(status, request()));
            observer.failing(
                qp.0,
                &Failure {
                    error,
                    keeps_state: true,
                    ..Failure::at(site)
                },
            );
        }
        None => {}
    }
    false
}

/// # Safety
///
/// For the entry to `siw_sqe_complete(qp, sqe, bytes, status)`.
unsafe fn completing_send<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The caller of `siw_sqe_complete` keeps the queue pair in argument 0 and the entry in
    // argument 1.
    unsafe {
        let request = || queues::send_request(arguments.pointer::<1, _>(), None);
        completing(
            observer,
            arguments,
            arguments.int::<3>(),
            Site::Requester,
            request,
        )
    }
}

/// # Safety
///
/// For the entry to `siw_rqe_complete(qp, rqe, bytes, inval_stag, status)`.
unsafe fn completing_receive<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The caller of `siw_rqe_complete` keeps the queue pair in argument 0 and the entry in
    // argument 1.
    unsafe {
        let request = || queues::receive_request(arguments.pointer::<1, _>());
        completing(
            observer,
            arguments,
            arguments.int::<4>(),
            Site::Responder,
            request,
        )
    }
}

/// # Safety
///
/// For the return from `siw_rqe_complete` if `RECEIVE`, else from `siw_sqe_complete`.
unsafe fn completed<O: QpEvents, const RECEIVE: bool>(
    observer: &O,
    arguments: &Arguments,
    result: ReturnValue,
) {
    if result.int() == 0 {
        return;
    }
    // SAFETY: The probed function has yet to return to its caller, which keeps argument 0.
    if let Some(qp) = unsafe { SiwQp::from_arguments(arguments) } {
        let queues = qp.0.shared_queues();
        if let Some(cq) = if RECEIVE {
            queues.recv_cq
        } else {
            queues.send_cq
        } {
            observer.overrun(qp.0, cq, RECEIVE);
        }
    }
}

/// Reports what `examine` makes of the queue pair in argument 0.
///
/// # Safety
///
/// Argument 0 is a queue pair of the loaded siw.
unsafe fn report<O: QpEvents>(
    observer: &O,
    arguments: &Arguments,
    examine: impl FnOnce(SiwQp<'_>) -> Option<Failure>,
) -> bool {
    // SAFETY: Argument 0 is a queue pair of siw, which the probed function's caller keeps.
    if let Some(qp) = unsafe { SiwQp::from_arguments(arguments) } {
        if let Some(failure) = examine(qp) {
            observer.failing(qp.0, &failure);
        }
    }
    false
}

/// # Safety
///
/// For the entry to `siw_init_terminate(qp, layer, etype, ecode, in_tx)`.
unsafe fn terminating<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let codes = Terminate {
        layer: arguments.int::<1>() as u8,
        kind: arguments.int::<2>() as u8,
        code: arguments.int::<3>() as u8,
    };
    let sending = arguments.int::<4>() != 0;
    // SAFETY: Argument 0 of `siw_init_terminate` is a queue pair of siw.
    unsafe {
        report(observer, arguments, |qp| {
            // Only a modify sets this state, and then the owner has asked for it.
            (qp.state() != bindings::SIW_QP_STATE_TERMINATE)
                .then(|| terminate::local_failure(qp, codes, sending))
        })
    }
}

/// # Safety
///
/// For the entry to `siw_proc_terminate(qp)`.
unsafe fn terminated<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: Argument 0 of `siw_proc_terminate` is a queue pair of siw.
    unsafe { report(observer, arguments, |qp| Some(terminate::peer_failure(qp))) }
}

/// Every error on the receive path ends here, some with no Terminate.
///
/// # Safety
///
/// For the entry to `siw_qp_cm_drop(qp, schedule)`.
unsafe fn dropping<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: Argument 0 of `siw_qp_cm_drop` is a queue pair of siw, and `report` passes it on as
    // `qp` only if it has the layout of `siw_qp`.
    unsafe {
        report(observer, arguments, |qp| {
            let incoming = terminate::incoming(qp);
            let explained = peek!((*qp.raw()).term_info.valid) != 0
                || u32::from(incoming.wire_opcode) == bindings::RDMAP_TERMINATE;
            (arguments.int::<1>() != 0 && !explained)
                .then(|| Failure::refused(Check::Protocol, Some(incoming), None))
        })
    }
}

/// Returns the error of the socket that the running connection manager work is closing.
///
/// The queue pair's own pointer to its socket dangles after a failed send, so this goes by way of
/// the endpoint. Nothing vouches for the layout of that, so every step may fail.
fn socket_errno(qp: SiwQp<'_>) -> Option<i32> {
    use bindings::{siw_cep, siw_cm_work};

    // SAFETY: The function has no preconditions.
    let work = unsafe { bindings::rdma_helper_current_work() };
    let work = work.wrapping_byte_sub(offset_of!(siw_cm_work, work.work));
    let field = |base: usize, offset| read_nofault::<usize>(base.wrapping_add(offset));
    let endpoint = field(work.addr(), offset_of!(siw_cm_work, cep))?;
    if field(endpoint, offset_of!(siw_cep, qp))? != qp.raw().addr() {
        return None;
    }
    let socket = field(endpoint, offset_of!(siw_cep, sock))?;
    let sock = field(socket, bindings::RDMA_HELPER_SOCKET_SK as usize)?;
    read_nofault(sock.wrapping_add(bindings::RDMA_HELPER_SOCK_ERR as usize))
}

/// The peer's orderly close comes here too, and is no failure.
///
/// # Safety
///
/// For the entry to `siw_qp_llp_close(qp)`.
unsafe fn closing<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let examine = |qp: SiwQp<'_>| {
        if qp.state() != bindings::SIW_QP_STATE_RTS {
            return None;
        }
        let errno = socket_errno(qp);
        let socket_error = errno.filter(|&errno| errno != 0);
        // A peer that closes with data unread resets the connection, which is harmless when idle.
        let reset = [kernel::bindings::ECONNRESET, kernel::bindings::EPIPE];
        let broken = socket_error.is_some_and(|errno| !reset.contains(&(errno as u32)));
        (broken || queues::sends(qp).next().is_some()).then_some(Failure {
            entering: true,
            socket_error,
            ..Failure::at(Site::ConnectionLost)
        })
    };
    // SAFETY: Argument 0 of `siw_qp_llp_close` is a queue pair of siw.
    unsafe { report(observer, arguments, examine) }
}

/// A process's send on a closed connection never completes. A kernel user's is flushed, and they
/// post such sends in an orderly teardown.
///
/// # Safety
///
/// For the entry to `siw_sq_flush_wr(qp, wr, bad_wr)` and `siw_post_send(qp, wr, bad_wr)`.
unsafe fn posting<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let examine = |qp: SiwQp<'_>| {
        (qp.state() == bindings::SIW_QP_STATE_ERROR && qp.0.is_user())
            .then_some(Failure::at(Site::PostedAfterClose))
    };
    // SAFETY: Argument 0 of both functions is a queue pair of siw, which begins with its `ib_qp`.
    unsafe { report(observer, arguments, examine) }
}
