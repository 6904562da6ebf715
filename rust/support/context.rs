// SPDX-License-Identifier: GPL-2.0

//! Execution contexts and clocks.

use crate::bindings;
use kernel::types::{NotThreadSafe, ScopeGuard};

/// Proof that the caller runs in process context and may sleep.
///
/// Only callbacks that the kernel makes in such a context receive one. It is not `Send`, so it
/// cannot be stored where a probe handler would find it.
///
/// # Examples
///
/// A function that sleeps asks for the token, so that no probe handler can call it.
///
/// ```
/// use support::MaySleep;
///
/// fn sum(counters: &[u64], sleep: &MaySleep) -> u64 {
///     let mut total = 0u64;
///     for chunk in counters.chunks(1024) {
///         total = chunk.iter().copied().fold(total, u64::saturating_add);
///         sleep.yield_cpu();
///     }
///     total
/// }
/// ```
pub struct MaySleep(NotThreadSafe);

impl MaySleep {
    /// Vouches for the current context, in a callback from C.
    ///
    /// # Safety
    ///
    /// The caller may sleep for as long as the result lives.
    #[inline]
    pub unsafe fn assume() -> Self {
        kernel::task::might_sleep();
        Self(NotThreadSafe)
    }

    /// Lets other tasks run during a long loop.
    pub fn yield_cpu(&self) {
        // SAFETY: `self` proves that the caller may sleep.
        unsafe { bindings::rdma_helper_cond_resched() }
    }

    /// Runs `f` such that its allocations start no I/O.
    ///
    /// A storage driver may be waiting for a reference to one of its objects in order to reconnect,
    /// so whoever holds one must not wait for that storage.
    pub fn without_io<R>(&self, f: impl FnOnce() -> R) -> R {
        // SAFETY: The call only changes flags of the current task.
        let flags = unsafe { bindings::rdma_helper_memalloc_noio_save() };
        let _restore = ScopeGuard::new(|| {
            // SAFETY: Restores, on the same task, what was saved above.
            unsafe { bindings::rdma_helper_memalloc_noio_restore(flags) }
        });
        f()
    }
}

/// Returns `CLOCK_MONOTONIC` in nanoseconds. Works in any context, NMI included.
#[inline]
pub fn monotonic_ns() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { bindings::ktime_get_mono_fast_ns() }
}

/// Returns `CLOCK_REALTIME` in nanoseconds. Works in any context, NMI included.
pub fn realtime_ns() -> u64 {
    // SAFETY: The function has no preconditions.
    unsafe { kernel::bindings::ktime_get_real_fast_ns() }
}
