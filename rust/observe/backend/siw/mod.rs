// SPDX-License-Identifier: GPL-2.0

//! The back end for siw, the software iWARP driver.
//!
//! C header: `drivers/infiniband/sw/siw/siw.h`

mod hooks;
mod qp;
mod queues;
mod terminate;

use super::{
    backlog::Backlog,
    interface::{Backend, Capability},
};
use crate::event::{Contents, QpEvents};
use kernel::prelude::*;
use rdma::{
    device::Device,
    qp::{Qp, QpRef},
};
use support::probe::Plan;

/// The back end.
pub(super) struct Siw;

impl Backend for Siw {
    fn name(&self) -> &'static str {
        "siw"
    }

    fn module(&self) -> &'static str {
        qp::MODULE
    }

    fn capabilities(&self) -> &'static [Capability] {
        use Capability::*;
        &[Failures, Queues, Keys]
    }

    fn matches(&self, device: &Device) -> bool {
        qp::matches(device)
    }

    fn recognises(&self, qp: &Qp) -> bool {
        qp::SiwQp::new(qp).is_some()
    }

    fn plan<O: QpEvents>(&self, plan: &mut Plan<O>) -> Result {
        hooks::plan(plan)
    }

    fn backlog(&self, qp: &QpRef) -> Backlog {
        Backlog {
            sends: queues::oldest_send(qp),
            completions: None,
        }
    }

    fn contents(&self, qp: &QpRef) -> Option<Contents> {
        queues::contents(qp)
    }
}
