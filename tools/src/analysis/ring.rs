// SPDX-License-Identifier: GPL-2.0

//! The times between a log's events, and the QPs and sockets that they belong to.

mod measures;
mod stats;
mod tracks;

pub use measures::{Analysis, Interval, IntervalKind, Latency, PairReport, Report, Totals};
pub use stats::{Bucket, Stats};
pub use tracks::{Owner, Post, Tracks};
