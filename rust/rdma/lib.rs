// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions for using RDMA: devices, clients, queue pairs, addresses and MAD agents.
//!
//! Whatever sleeps asks for a [`MaySleep`], and callbacks that may sleep are given one.

mod c_enum;
mod queues;

pub mod address;
pub mod attr;
pub mod client;
pub mod cm;
pub mod counters;
pub mod device;
pub mod driver;
pub mod ib_core;
pub mod limits;
pub mod mad;
pub mod names;
pub mod owner;
pub mod peer;
pub mod qp;
pub mod rc;
pub mod transition;
pub mod ud;

// Enough for a module that uses RDMA to name no other crate.
pub use support::{monotonic_ns, param, realtime_ns, workqueue, MaySleep};

use rdma_bindings as bindings;

const __LOG_PREFIX: &[u8] = b"rdmadiag\0";
