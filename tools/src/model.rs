// SPDX-License-Identifier: GPL-2.0

//! Records, events and hosts, as enums and structs. No I/O and no sentences.

pub mod bundle;
pub mod cluster;
pub mod counters;
pub mod history;
pub mod job;
pub mod log;
pub mod log_file;
pub mod mad;
pub(crate) mod named;
pub mod network;
pub mod panic;
pub mod ping;
pub mod ring;
pub mod selftest;
pub mod snapshot;
pub mod survey;
pub mod verbs;
