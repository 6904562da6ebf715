// SPDX-License-Identifier: GPL-2.0

//! Back ends, which look inside one driver each.
//!
//! Each is built against the driver's private headers, and checks at every use that the loaded
//! driver lays its objects out that way. Queues are mapped into their process, so whatever is read
//! from them is only ever a number to report, or an index that is masked first.
//!
//! To add one, implement [`Backend`] in a folder of its own, declare that here, and add a line to
//! `list.rs`. No other code tests for a driver: it asks for a [`Capability`], or for a
//! [`Quirk`](rdma::driver::Quirk).

mod backlog;
#[cfg(RDMA_PRIVATE_BNXT_RE)]
mod bnxt_re;
#[cfg_attr(not(RDMA_PRIVATE_MLX5), allow(dead_code))]
mod buffer;
mod interface;
#[cfg(RDMA_PRIVATE_IRDMA)]
mod irdma;
mod list;
#[cfg(RDMA_PRIVATE_MLX5)]
mod mlx5;
pub(crate) mod outer;
#[cfg_attr(not(RDMA_PRIVATE_MLX5), allow(dead_code))]
mod reader;
#[cfg(any(RDMA_PRIVATE_BNXT_RE, RDMA_PRIVATE_IRDMA))]
mod reasons;
#[cfg(RDMA_PRIVATE_RXE)]
mod rxe;
#[cfg(RDMA_PRIVATE_SIW)]
mod siw;

pub use backlog::{Backlog, Head, Waits};
pub use interface::{Absence, Backend, Capability};
pub(crate) use list::{of, plan, plan_verbs, plan_work};
pub use reader::{
    CqReader, Direct, DirectQp, ErrorCqe, Finding, Interval, Scan, Sweep, Transport, Unread,
};
