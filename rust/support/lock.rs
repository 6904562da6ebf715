// SPDX-License-Identifier: GPL-2.0

//! Lock classes for generic code, and spinlocks that belong to C.

use crate::{bindings, compat::local_interrupt_disable};

/// Returns the name of the calling line, always at the same address.
#[doc(hidden)]
#[macro_export]
macro_rules! class_name {
    () => {{
        #[inline(never)]
        fn name() -> &'static ::kernel::str::CStr {
            ::kernel::optional_name!()
        }
        name()
    }};
}

/// Calls `$type::new` with any value, and then a name and a lock class of this line's own.
///
/// The `kernel` crate's initialisers of locks and work items have one lock class, but a copy of its
/// name in each crate that instantiates the code. Built in, several do, and lockdep warns of a
/// class whose name has two addresses.
#[macro_export]
macro_rules! with_class {
    ($type:ident $(, $value:expr)?) => {
        $type::new($($value,)? $crate::class_name!(), ::kernel::static_lock_class!())
    };
}

/// Calls `f` under somebody else's lock, or gives up.
///
/// A probe cannot know which locks the code it interrupted holds, so it never waits for long.
///
/// # Safety
///
/// `lock` is an initialised spinlock.
pub unsafe fn try_locked<R>(lock: *mut bindings::spinlock_t, f: impl FnOnce() -> R) -> Option<R> {
    const ATTEMPTS: u32 = 10_000;

    let _irq = local_interrupt_disable();
    (0..ATTEMPTS).find(|_| {
        kernel::processor::cpu_relax();
        // SAFETY: The caller keeps `lock` initialised, and interrupts are off for as long as it is
        // held.
        unsafe { bindings::rdma_helper_spin_trylock(lock) }
    })?;
    let result = f();
    // SAFETY: `spin_trylock` has just taken `lock`, on this CPU.
    unsafe { bindings::rdma_helper_spin_unlock(lock) };
    Some(result)
}
