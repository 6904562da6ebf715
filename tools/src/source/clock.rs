// SPDX-License-Identifier: GPL-2.0

//! This host's clocks.

use rustix::time::{clock_gettime, ClockId};
use std::time::Duration;

fn now_ns(clock: ClockId) -> u64 {
    let now = Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    now.as_nanos() as u64
}

pub fn monotonic_ns() -> u64 {
    now_ns(ClockId::Monotonic)
}

pub fn wall_ns() -> u64 {
    now_ns(ClockId::Realtime)
}
