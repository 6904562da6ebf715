// SPDX-License-Identifier: GPL-2.0

//! Records, events and hosts, as enums and structs. No I/O and no sentences.

pub mod bundle;
pub mod cluster;
pub mod counters;
pub mod mad;
pub(crate) mod named;
pub mod ping;
pub mod ring;
pub mod selftest;
pub mod snapshot;
pub mod verbs;
