// SPDX-License-Identifier: GPL-2.0

//! The back end for rxe, the software RoCE driver.
//!
//! C headers: `drivers/infiniband/sw/rxe/rxe_verbs.h`, `rxe_queue.h`

mod completions;
mod hooks;
mod keys;
mod packet;
mod qp;
mod queue;
mod queues;
mod responder;
mod work;

use super::{
    backlog::Backlog,
    interface::{Backend, Capability},
};
use crate::event::{Contents, Failure, Posted, QpEvents, WorkEvents};
use kernel::prelude::*;
use rdma::{
    device::Device,
    qp::{Qp, QpRef},
};
use support::probe::Plan;

/// The back end.
pub(super) struct Rxe;

impl Backend for Rxe {
    fn name(&self) -> &'static str {
        "rxe"
    }

    fn module(&self) -> &'static str {
        qp::MODULE
    }

    fn capabilities(&self) -> &'static [Capability] {
        use Capability::*;
        &[Failures, Queues, Keys, CqEntries, Retries]
    }

    fn matches(&self, device: &Device) -> bool {
        qp::matches(device)
    }

    fn recognises(&self, qp: &Qp) -> bool {
        qp::RxeQp::new(qp).is_some()
    }

    fn plan<O: QpEvents>(&self, plan: &mut Plan<O>) -> Result {
        hooks::plan(plan)
    }

    fn answers_counters(&self, _: &Device) -> bool {
        true
    }

    fn backlog(&self, qp: &QpRef) -> Backlog {
        queues::backlog(qp).unwrap_or_default()
    }

    fn contents(&self, qp: &QpRef) -> Option<Contents> {
        queues::contents(qp)
    }

    fn plan_work<O: WorkEvents>(&self, plan: &mut Plan<O>) -> Result {
        work::plan(plan)
    }

    fn posted(&self, qp: &QpRef) -> Option<Posted> {
        queues::posted(qp)
    }

    fn unreported(&self, qp: &QpRef) -> Option<Failure> {
        hooks::unreported(qp)
    }
}
