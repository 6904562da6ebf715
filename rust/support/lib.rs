// SPDX-License-Identifier: GPL-2.0

//! What the `kernel` crate lacks, and that knows nothing of RDMA.
//!
//! Callbacks come in two kinds. Those given a [`MaySleep`] run in process context. All others may
//! run in any context up to hard IRQ, and whatever sleeps asks for that token.

mod access;
mod context;
mod enums;

pub mod clock;
pub mod compat;
pub mod host;
pub mod identity;
pub mod irq_poll;
pub mod lock;
pub mod memory;
pub mod module;
pub mod notifier;
pub mod panic;
pub mod param;
pub mod percpu;
pub mod probe;
pub mod process;
pub mod procfs;
pub mod rcu_array;
pub mod text;
pub mod ticker;
pub mod workqueue;

pub use context::{monotonic_ns, realtime_ns, MaySleep};

use rdma_bindings as bindings;

const __LOG_PREFIX: &[u8] = b"rdmadiag\0";
