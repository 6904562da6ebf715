// SPDX-License-Identifier: GPL-2.0

//! Probes on kernel functions, and callbacks on tracepoints.
//!
//! A probe's handlers run with preemption off, in the context of the probed call. The kernel skips
//! a probe that is hit from inside another's handler, so nothing's soundness may depend on one
//! firing.

mod kprobe;
mod set;
mod shared;
mod tracepoint;

pub use kprobe::{always, Arguments, Entry, Exit, Function, Point, Probe, ReturnValue};
pub use set::{Plan, ProbeSet};
pub use shared::{SharedProbe, SharedProbes};
pub use tracepoint::{Callback, Tracepoint};
