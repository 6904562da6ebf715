// SPDX-License-Identifier: GPL-2.0

//! Text, JSON, Prometheus and Perfetto: the only place with sentences.

pub mod bundle;
pub mod cluster;
pub mod mad;
pub mod metrics;
pub mod ping;
pub mod ring;
pub mod selftest;
pub mod snapshot;
pub mod terminal;
pub mod words;
