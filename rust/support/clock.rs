// SPDX-License-Identifier: GPL-2.0

//! `CLOCK_MONOTONIC` for a few instructions, where the CPU's counter can be trusted.

use crate::{bindings, monotonic_ns};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How long the counter is followed. NTP's 500 ppm make 66 ns of that.
const WINDOW_NS: u64 = 1 << 17;
/// A comparison of the two clocks that took longer was interrupted.
const MAX_COMPARISON_NS: u64 = 1000;
/// No time comes within a window of this.
const NEVER: u64 = 1 << 63;

#[inline(always)]
fn counter() -> u64 {
    #[cfg(CONFIG_X86)]
    // SAFETY: Every x86-64 CPU has the instruction, and the kernel may always use it.
    return unsafe { core::arch::x86_64::_rdtsc() };
    #[cfg(not(CONFIG_X86))]
    0
}

/// Returns the counter's rate, or 0 if it is not to be used.
fn counter_khz() -> u64 {
    // SAFETY: The function only reads two variables.
    unsafe { bindings::rdma_helper_stable_tsc_khz() }.into()
}

/// The kernel's clock, carried forward by the time-stamp counter for a moment after each reading.
///
/// It works in any context, and can step back by what the two have drifted apart in that moment.
/// The two variables need not belong together: any offset is nearly the same as the last, and a
/// time that is not just after a reading of the kernel's clock is never used.
///
/// # Examples
///
/// ```
/// use support::clock::Clock;
///
/// fn duration_ns(clock: &Clock, work: impl FnOnce()) -> u64 {
///     let start = clock.now();
///     work();
///     clock.now().saturating_sub(start)
/// }
/// ```
pub struct Clock {
    /// Nanoseconds for 2^32 cycles.
    scale: u64,
    /// What the kernel's clock is ahead of the scaled counter by.
    offset: AtomicU64,
    /// When that was measured.
    compared: AtomicU64,
}

impl Clock {
    /// Makes a clock. Those who share one agree on the order of their readings.
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Self {
            scale: (1_000_000u64 << 32).checked_div(counter_khz()).unwrap_or(0),
            offset: AtomicU64::new(0),
            compared: AtomicU64::new(NEVER),
        }
    }

    #[inline(always)]
    fn scaled(&self) -> u64 {
        (u128::from(counter()).wrapping_mul(self.scale.into()) >> 32) as u64
    }

    /// Returns the time in nanoseconds, if that takes no call.
    #[inline(always)]
    pub fn quick(&self) -> Option<u64> {
        let time = self.scaled().wrapping_add(self.offset.load(Relaxed));
        (time.wrapping_sub(self.compared.load(Relaxed)) < WINDOW_NS).then_some(time)
    }

    /// Returns the time in nanoseconds.
    #[inline]
    pub fn now(&self) -> u64 {
        self.quick().unwrap_or_else(|| self.compare())
    }

    /// Reads the kernel's clock, and sets this one by it.
    fn compare(&self) -> u64 {
        let (before, time, after) = (self.scaled(), monotonic_ns(), self.scaled());
        let taken = after.wrapping_sub(before);
        if taken <= MAX_COMPARISON_NS && self.scale != 0 && counter_khz() != 0 {
            let middle = before.wrapping_add(taken / 2);
            self.offset.store(time.wrapping_sub(middle), Relaxed);
            self.compared.store(time, Relaxed);
        }
        time
    }
}
