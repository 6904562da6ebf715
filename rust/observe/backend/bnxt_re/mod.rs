// SPDX-License-Identifier: GPL-2.0

//! The back end for bnxt_re, the driver of Broadcom's NetXtreme.
//!
//! The firmware notifies the driver of each queue pair that enters the error state, with a reason.
//! The driver folds some fifty of those into three events.
//!
//! C headers: `drivers/infiniband/hw/bnxt_re/ib_verbs.h`, `drivers/infiniband/hw/bnxt_re/roce_hsi.h`

mod notification;
mod qp;
mod queues;

use super::interface::{Backend, Capability};
use crate::event::QpEvents;
use kernel::prelude::*;
use notification::Notification;
use qp::BnxtQp;
use rdma::{device::Device, qp::Qp};
use support::probe::{Arguments, Plan};

const MODULE: &str = "bnxt_re";

/// The back end.
pub(super) struct BnxtRe;

impl Backend for BnxtRe {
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
        qp::matches(device)
    }

    fn recognises(&self, qp: &Qp) -> bool {
        BnxtQp::new(qp).is_some()
    }

    fn plan<O: QpEvents>(&self, plan: &mut Plan<O>) -> Result {
        if !O::HAS_FAILING {
            return Ok(());
        }
        // SAFETY: The handler is paired with the function that its safety section names.
        unsafe { plan.add(MODULE, c"bnxt_re_aeq_handler", notified, None) }
    }
}

/// # Safety
///
/// For the entry to `bnxt_re_aeq_handler(rcfw, aeqe, obj)`.
unsafe fn notified<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let Some(notification) = Notification::at(arguments.pointer::<1, u8>().addr()) else {
        return false;
    };
    // SAFETY: With such a notification, `obj` is from the driver's table of queue pairs. The caller
    // holds the table's lock, under which a destroy first takes it out.
    if let Some(qp) = unsafe { BnxtQp::around(arguments.pointer::<2, _>()) } {
        if let Some(failure) = notification.failure(qp) {
            observer.failing(qp.0, &failure);
        }
    }
    false
}
