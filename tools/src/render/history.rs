// SPDX-License-Identifier: GPL-2.0

//! The notes of a host's history, in words. The sentences are not yet escaped.

mod counters;
mod listing;
mod refusal;

pub use counters::{loss, loss_advice, rise};
pub use listing::{list, owners};
pub use refusal::{refusal, refusal_advice};
