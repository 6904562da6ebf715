// SPDX-License-Identifier: GPL-2.0

//! Watching others use RDMA, with no help from them or from their drivers.
//!
//! A module implements some of the traits in [`event`], and hands itself to the [`probes`] that
//! feed them. A [`backend`] adds what can only be seen inside one driver.

mod poll_array;
mod post;
mod uverbs;
mod wc;

pub mod backend;
pub mod event;
pub mod probes;

pub use poll_array::PollBaseline;

use rdma_bindings as bindings;

const __LOG_PREFIX: &[u8] = b"rdmadiag\0";
