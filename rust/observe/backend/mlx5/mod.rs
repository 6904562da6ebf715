// SPDX-License-Identifier: GPL-2.0

//! The back end for mlx5, the driver of ConnectX-4 and later.
//!
//! The card writes completions straight into their owner's memory, and the driver sees no failure
//! happen. But that memory is pinned, and polling leaves an entry in place, so it can be read.
//!
//! C headers: `drivers/infiniband/hw/mlx5/mlx5_ib.h`, `drivers/infiniband/hw/mlx5/devx.h`

mod command;
mod cq;
mod cqe;
mod cursor;
mod devx;
mod hooks;
mod methods;
mod notice;
mod qp;
mod reader;
mod verbs;
mod wqe;

use super::{
    interface::{Backend, Capability},
    reader::{CqReader, Transport},
};
use crate::event::{QpEvents, VerbEvents};
use kernel::prelude::*;
use rdma::{device::Device, qp::Qp};
use support::probe::Plan;
use verbs::Mlx5Qp;

/// The back end.
pub(super) struct Mlx5;

impl Backend for Mlx5 {
    fn name(&self) -> &'static str {
        "mlx5"
    }

    fn module(&self) -> &'static str {
        hooks::MODULE
    }

    fn capabilities(&self) -> &'static [Capability] {
        &[Capability::ErrorCqes]
    }

    fn matches(&self, device: &Device) -> bool {
        verbs::matches(device)
    }

    fn recognises(&self, qp: &Qp) -> bool {
        Mlx5Qp::new(qp).is_some()
    }

    fn plan<O: QpEvents>(&self, plan: &mut Plan<O>) -> Result {
        hooks::plan(plan)
    }

    fn plan_verbs<O: VerbEvents>(&self, plan: &mut Plan<O>) -> Result {
        methods::plan(plan)
    }

    fn reader(&self, device: &Device) -> Result<Option<KBox<dyn CqReader>>> {
        Ok(Some(KBox::new(reader::Reader::new(device), GFP_KERNEL)?))
    }

    fn number(&self, qp: &Qp) -> u32 {
        Mlx5Qp::new(qp).map_or(qp.number(), Mlx5Qp::number)
    }

    fn transport(&self, qp: &Qp) -> Option<Transport> {
        Mlx5Qp::new(qp)?.transport()
    }

    fn answers_counters(&self, device: &Device) -> bool {
        verbs::answers_counters(device)
    }

    fn is_alive(&self, device: &Device) -> bool {
        verbs::is_well(device)
    }
}
