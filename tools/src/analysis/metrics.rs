// SPDX-License-Identifier: GPL-2.0

//! The counts that an exporter keeps from one round to the next.

mod failures;
mod peers;

pub use failures::{kept, stuck, FailureKind, FailureTally, Kept};
pub use peers::{is_up, loss_ratio, PeerTally, Totals};
