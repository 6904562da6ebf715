// SPDX-License-Identifier: GPL-2.0

//! Where the kernel differs between the supported series. Nothing else tests for one.

#[cfg(not(LINUX_7_2))]
mod series {
    use kernel::sync::barrier::{smp_mb, Read};

    pub use kernel::{
        interrupt::local_interrupt_disable,
        sync::{rcu::synchronize_rcu, SpinLockIrq},
    };

    /// Orders earlier reads before later ones.
    #[inline]
    pub fn smp_rmb() {
        smp_mb(Read);
    }
}

/// Linux 7.2 does not count the disabling of interrupts, so guards must be dropped in reverse order.
#[cfg(LINUX_7_2)]
mod series {
    use crate::bindings;
    use kernel::{
        bindings::{lock_class_key, spinlock_t},
        prelude::*,
        sync::lock::{spinlock::SpinLockBackend, Backend, Lock},
        types::NotThreadSafe,
    };

    pub use kernel::sync::barrier::smp_rmb;

    /// Sleeps until every RCU read-side critical section that has begun has ended.
    pub fn synchronize_rcu() {
        // SAFETY: The function has no preconditions.
        unsafe { kernel::bindings::synchronize_rcu() }
    }

    /// Keeps this CPU's interrupts off.
    pub struct InterruptsOff(c_ulong, NotThreadSafe);

    /// Turns this CPU's interrupts off, until the result is dropped.
    #[inline]
    pub fn local_interrupt_disable() -> InterruptsOff {
        // SAFETY: The shim has no preconditions.
        InterruptsOff(unsafe { bindings::rdma_helper_irq_save() }, NotThreadSafe)
    }

    impl Drop for InterruptsOff {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: This thread saved the flags, on this CPU.
            unsafe { bindings::rdma_helper_irq_restore(self.0) }
        }
    }

    /// A spinlock that is held with interrupts off.
    pub type SpinLockIrq<T> = Lock<T, IrqSave>;

    /// The back end of [`SpinLockIrq`].
    pub struct IrqSave;

    // SAFETY: `SpinLockBackend` does all the locking, and `relock` is `lock`.
    unsafe impl Backend for IrqSave {
        type State = spinlock_t;
        type GuardState = c_ulong;

        unsafe fn init(lock: *mut spinlock_t, name: *const c_char, key: *mut lock_class_key) {
            // SAFETY: The caller keeps all three as `Backend::init` asks.
            unsafe { SpinLockBackend::init(lock, name, key) }
        }

        #[inline]
        unsafe fn lock(lock: *mut spinlock_t) -> c_ulong {
            // SAFETY: The caller has initialised `lock`.
            unsafe {
                let flags = bindings::rdma_helper_irq_save();
                let () = SpinLockBackend::lock(lock);
                flags
            }
        }

        unsafe fn try_lock(lock: *mut spinlock_t) -> Option<c_ulong> {
            let off = local_interrupt_disable();
            // SAFETY: The caller has initialised `lock`.
            unsafe { SpinLockBackend::try_lock(lock) }?;
            Some(core::mem::ManuallyDrop::new(off).0)
        }

        #[inline]
        unsafe fn unlock(lock: *mut spinlock_t, flags: &c_ulong) {
            // SAFETY: The caller holds `lock`, and `flags` are from when it took that.
            unsafe {
                SpinLockBackend::unlock(lock, &());
                bindings::rdma_helper_irq_restore(*flags);
            }
        }

        unsafe fn assert_is_held(lock: *mut spinlock_t) {
            // SAFETY: The caller has initialised `lock`.
            unsafe { SpinLockBackend::assert_is_held(lock) }
        }
    }
}

pub use series::*;

/// Returns the error for a constant of `errno.h`. Linux 7.2 names few of them in Rust.
pub fn error(errno: u32) -> kernel::error::Error {
    kernel::error::Error::from_errno((errno as i32).wrapping_neg())
}

/// Widens one of the RDMA core's limits or counts, which Linux 7.2 keeps in an `int`.
#[inline]
pub fn unsigned(value: impl Into<i128>) -> u64 {
    value.into().try_into().unwrap_or(0)
}
