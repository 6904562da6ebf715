// SPDX-License-Identifier: GPL-2.0

//! Devices and UD queue pairs, over a libibverbs that is loaded when it is first needed.

#![allow(unsafe_code)]

mod device;
mod endpoint;
mod library;

pub use device::{Device, Gid};
pub use endpoint::Endpoint;
