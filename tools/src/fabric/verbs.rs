// SPDX-License-Identifier: GPL-2.0

//! Devices and queue pairs, over a libibverbs that is loaded when it is first needed.

#![allow(unsafe_code)]

mod device;
mod endpoint;
mod library;
mod memory;
mod qp;

pub use device::{Device, Gid};
pub use endpoint::Endpoint;
pub use memory::{Domain, Memory, Region};
pub use qp::{QueuePair, Work};
