// SPDX-License-Identifier: GPL-2.0

//! The back end for irdma, the driver of Intel's X722 and E800.
//!
//! The hardware gives a reason for each failure. The driver raises the verbs event later, from a
//! worker and after the flush, and on iWARP the reason has been overwritten by then. So the probes
//! are where it first acts on the reason.
//!
//! C headers: `drivers/infiniband/hw/irdma/verbs.h`, `drivers/infiniband/hw/irdma/user.h`

mod event;

use super::{
    interface::{Backend, Capability},
    outer::ib_qp_before,
};
use crate::{
    bindings::{self, irdma_aeqe_info, irdma_qp},
    event::{QpEvents, Site},
};
use core::mem::offset_of;
use event::AsyncEvent;
use kernel::prelude::*;
use rdma::{device::Device, qp::Qp};
use support::{
    peek,
    probe::{Arguments, Plan},
};

const MODULE: &str = "irdma";

/// The back end.
pub(super) struct Irdma;

impl Backend for Irdma {
    fn name(&self) -> &'static str {
        MODULE
    }

    fn module(&self) -> &'static str {
        MODULE
    }

    fn capabilities(&self) -> &'static [Capability] {
        &[Capability::Reasons]
    }

    fn matches(&self, device: &Device) -> bool {
        let ops = device.ops();
        ops.driver_id == bindings::RDMA_DRIVER_IRDMA
            && ops.size_ib_qp == size_of::<irdma_qp>()
            && ops.size_ib_cq == size_of::<bindings::irdma_cq>()
    }

    fn recognises(&self, qp: &Qp) -> bool {
        let raw = qp.as_raw().cast::<irdma_qp>();
        self.matches(qp.device())
            // SAFETY: The core allocated `size_ib_qp` bytes, which `matches` has compared.
            && unsafe {
                (*raw).iwdev == qp.device().as_raw().cast()
                    && (*raw).iwscq == (*raw).ibqp.send_cq.cast()
                    && (*raw).iwrcq == (*raw).ibqp.recv_cq.cast()
            }
    }

    fn plan<O: QpEvents>(&self, plan: &mut Plan<O>) -> Result {
        if !O::HAS_FAILING {
            return Ok(());
        }
        // SAFETY: Each handler is paired with a function that its safety section names.
        unsafe {
            plan.add(MODULE, c"irdma_cm_disconn", disconnecting, None)?;
            plan.add(
                MODULE,
                c"irdma_terminate_connection",
                terminating::<O, false>,
                None,
            )?;
            plan.add(
                MODULE,
                c"irdma_terminate_received",
                terminating::<O, true>,
                None,
            )
        }
    }
}

/// Every error on RoCE comes here straight from its event, and every end of a TCP connection.
///
/// # Safety
///
/// For the entry to `irdma_cm_disconn(iwqp)`.
unsafe fn disconnecting<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let raw = arguments.pointer::<0, irdma_qp>();
    // SAFETY: The caller holds a reference to `iwqp`, for which a destroy waits.
    let Some(qp) = unsafe { ib_qp_before(raw, 0) }.filter(|qp| Irdma.recognises(qp)) else {
        return false;
    };
    let iwarp = qp.device().is_iwarp();
    // SAFETY: `recognises` has found `raw` to be an `irdma_qp`, of which the shims only read a bit.
    let event = unsafe {
        AsyncEvent {
            code: peek!((*raw).last_aeq),
            // On iWARP, the driver sets these only for a Terminate.
            of_send: !iwarp && bindings::rdma_helper_irdma_sq_failed(raw),
            of_receive: !iwarp && bindings::rdma_helper_irdma_rq_failed(raw),
        }
    };
    if let Some(failure) = event.failure(iwarp) {
        observer.failing(qp, &failure);
    }
    false
}

/// # Safety
///
/// For the entry to `irdma_terminate_received(qp, info)` if `RECEIVED`, else to
/// `irdma_terminate_connection(qp, info)`.
unsafe fn terminating<O: QpEvents, const RECEIVED: bool>(
    observer: &O,
    arguments: &Arguments,
) -> bool {
    // SAFETY: The caller holds a reference to the queue pair around argument 0.
    let qp = unsafe { ib_qp_before(arguments.pointer::<0, u8>(), offset_of!(irdma_qp, sc_qp)) };
    let Some(qp) = qp.filter(|qp| Irdma.recognises(qp)) else {
        return false;
    };
    // SAFETY: `info` is on the caller's stack, and the driver is the one that we were built for.
    let info = unsafe { &*arguments.pointer::<1, irdma_aeqe_info>() };
    let event = AsyncEvent {
        code: info.ae_id.into(),
        of_send: info.sq(),
        of_receive: info.rq(),
    };
    let failure = match RECEIVED {
        true => Some(event.at(Site::PeerTerminated)),
        false => event.failure(true),
    };
    if let Some(failure) = failure {
        observer.failing(qp, &failure);
    }
    false
}
