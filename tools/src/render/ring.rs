// SPDX-License-Identifier: GPL-2.0

//! What `rdmadiag prf` prints.

mod measures;
mod names;
mod trace;
mod warnings;

pub use measures::{interval, json, text};
pub use trace::{Trace, Written};
pub use warnings::{warn_of_log, warn_of_measures};
