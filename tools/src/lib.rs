// SPDX-License-Identifier: GPL-2.0

//! Reads what the modules of rdmadiag recorded, and explains it.
//!
//! The layers are [`model`], [`source`], [`fabric`], [`analysis`], [`render`] and [`cmd`]. Each
//! uses only those before it.

pub mod analysis;
pub mod cmd;
pub mod fabric;
pub mod model;
pub mod render;
pub mod source;
