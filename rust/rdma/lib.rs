// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions over the RDMA subsystem, for modules that observe it.
//!
//! Callbacks come in two kinds. Those given a [`MaySleep`] run in process context. All others may
//! run in any context up to hard IRQ, and whatever sleeps asks for that token.

mod access;
mod c_enum;
mod context;
mod lock;
mod notifier;
mod probe;
mod queues;
mod shared_probe;

pub mod attr;
pub mod changes;
pub mod client;
pub mod cm;
pub mod device;
pub mod driver;
pub mod mad;
pub mod names;
pub mod owner;
pub mod param;
pub mod peer;
pub mod percpu;
pub mod polling;
pub mod procfs;
pub mod qp;
pub mod rc;
pub mod secret;
pub mod text;
pub mod traffic;
pub mod transition;
pub mod ud;
pub mod watch;
pub mod work;
pub mod workqueue;

pub use context::{monotonic_ns, realtime_ns, MaySleep};

use rdma_bindings as bindings;

const __LOG_PREFIX: &[u8] = b"rdmadiag\0";
