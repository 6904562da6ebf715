// SPDX-License-Identifier: GPL-2.0

//! The atomics of `core`, or those of loom's model.

#[cfg(not(loom))]
pub(crate) use core::sync::atomic::{fence, AtomicU64, Ordering};
#[cfg(loom)]
pub(crate) use loom::sync::atomic::{fence, AtomicU64, Ordering};
