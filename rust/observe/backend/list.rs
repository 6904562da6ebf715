// SPDX-License-Identifier: GPL-2.0

//! Which driver has which back end.

#![cfg_attr(
    not(any(RDMA_PRIVATE_MLX5, RDMA_PRIVATE_RXE, RDMA_PRIVATE_SIW)),
    allow(unused_variables)
)]

use super::interface::{Absence, Backend};
use crate::{
    bindings,
    event::{QpEvents, VerbEvents, WorkEvents},
};
use kernel::prelude::*;
use rdma::device::Device;
use support::probe::Plan;

/// Takes lines of `DRIVER_ID if CFG => back end,`.
macro_rules! backends {
    ($($driver:ident if $built:ident => $backend:path,)+) => {
        /// Returns the back end for `device`, whether or not its probes are attached.
        pub(crate) fn of(device: &Device) -> Result<&'static dyn Backend, Absence> {
            let backend: Option<&'static dyn Backend> = match device.ops().driver_id {
                $(
                    #[cfg($built)]
                    bindings::$driver => Some(&$backend),
                    #[cfg(not($built))]
                    bindings::$driver => None,
                )+
                _ => return Err(Absence::Unsupported),
            };
            let backend = backend.ok_or(Absence::NotBuilt)?;
            backend.matches(device).then_some(backend).ok_or(Absence::Mismatch)
        }

        /// Calls [`Backend::plan`] of every back end that was built.
        pub(crate) fn plan<O: QpEvents>(plan: &mut Plan<O>) -> Result {
            $(
                #[cfg($built)]
                $backend.plan(plan)?;
            )+
            Ok(())
        }

        /// Calls [`Backend::plan_verbs`] of every back end that was built.
        pub(crate) fn plan_verbs<O: VerbEvents>(plan: &mut Plan<O>) -> Result {
            $(
                #[cfg($built)]
                $backend.plan_verbs(plan)?;
            )+
            Ok(())
        }

        /// Calls [`Backend::plan_work`] of every back end that was built.
        pub(crate) fn plan_work<O: WorkEvents>(plan: &mut Plan<O>) -> Result {
            $(
                #[cfg($built)]
                $backend.plan_work(plan)?;
            )+
            Ok(())
        }
    };
}

backends! {
    RDMA_DRIVER_BNXT_RE if RDMA_PRIVATE_BNXT_RE => super::bnxt_re::BnxtRe,
    RDMA_DRIVER_IRDMA if RDMA_PRIVATE_IRDMA => super::irdma::Irdma,
    RDMA_DRIVER_MLX5 if RDMA_PRIVATE_MLX5 => super::mlx5::Mlx5,
    RDMA_DRIVER_RXE if RDMA_PRIVATE_RXE => super::rxe::Rxe,
    RDMA_DRIVER_SIW if RDMA_PRIVATE_SIW => super::siw::Siw,
}
