// SPDX-License-Identifier: GPL-2.0

//! Text, JSON, Prometheus and Perfetto: the only place with sentences.

mod advice;
pub mod bundle;
pub mod cluster;
pub mod doctor;
pub mod history;
pub mod log;
pub mod mad;
pub mod metrics;
pub mod ping;
mod process;
pub mod ring;
pub mod selftest;
pub mod snapshot;
pub mod terminal;
pub mod words;
