// SPDX-License-Identifier: GPL-2.0

//! From the model to causes, guesses and next steps, all typed.

pub mod cluster;
pub mod doctor;
pub mod history;
pub mod mad;
pub mod metrics;
pub mod ping;
pub mod ring;
pub mod selftest;
pub mod snapshot;
