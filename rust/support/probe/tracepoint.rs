// SPDX-License-Identifier: GPL-2.0

//! A callback on a tracepoint that is not exported, and whose module may come and go.
//!
//! C header: [`include/linux/tracepoint.h`](srctree/include/linux/tracepoint.h)

use crate::{
    bindings,
    notifier::{Chain, Listener, Notifier},
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// A callback that is attached whenever its tracepoint exists.
pub type Tracepoint<T> = Notifier<Callback<T>>;

/// The callback of a [`Tracepoint`].
///
/// # Invariants
///
/// `attached` is null, or the live tracepoint that has the callback.
pub struct Callback<T: Send + Sync + 'static> {
    name: &'static CStr,
    callback: *mut c_void,
    target: Arc<T>,
    attached: Atomic<*mut bindings::tracepoint>,
    /// Why attaching last failed, or 0.
    error: Atomic<c_int>,
}

// SAFETY: `callback` points to a function, any thread may detach, and `T` is `Send` and `Sync`.
unsafe impl<T: Send + Sync + 'static> Send for Callback<T> {}
// SAFETY: What `&self` can change is atomic, and `T` is `Send` and `Sync`.
unsafe impl<T: Send + Sync + 'static> Sync for Callback<T> {}

impl<T: Send + Sync + 'static> Callback<T> {
    /// Fails if the tracepoint exists and does not take the callback.
    ///
    /// # Safety
    ///
    /// `callback` is a C function that takes a pointer to `T` and then the arguments of the
    /// tracepoint called `name`.
    pub unsafe fn attach(
        name: &'static CStr,
        callback: *mut c_void,
        target: Arc<T>,
    ) -> Result<Pin<KBox<Tracepoint<T>>>> {
        let mut this = Self {
            name,
            callback,
            target,
            attached: Atomic::new(ptr::null_mut()),
            error: Atomic::new(0),
        };
        // SAFETY: `try_attach` keeps no pointer to `this`, and built-in tracepoints live for ever.
        unsafe {
            bindings::for_each_kernel_tracepoint(Some(Self::try_attach), (&raw mut this).cast())
        };
        let this = KBox::pin_init(Notifier::new(this), GFP_KERNEL)?;
        to_result(this.error.load(Relaxed)).map(|()| this)
    }

    /// Whether the tracepoint exists at the moment, and has the callback.
    pub fn is_attached(&self) -> bool {
        !self.attached.load(Relaxed).is_null()
    }

    fn data(&self) -> *mut c_void {
        Arc::as_ptr(&self.target).cast_mut().cast()
    }

    /// Attaches to `tracepoint` if it is the one.
    ///
    /// # Safety
    ///
    /// `this` points to a `Self`, and `tracepoint` lives until it is detached from.
    unsafe extern "C" fn try_attach(tracepoint: *mut bindings::tracepoint, this: *mut c_void) {
        // SAFETY: The caller keeps `this` and `tracepoint`. The caller of `attach` vouched that
        // `callback` fits a tracepoint of this name, and `target` outlasts the registration.
        unsafe {
            let this: &Self = &*this.cast();
            if CStr::from_char_ptr((*tracepoint).name) != this.name
                || !this.attached.load(Relaxed).is_null()
            {
                return;
            }
            match bindings::tracepoint_probe_register(tracepoint, this.callback, this.data()) {
                // INVARIANT: The callback is attached.
                0 => this.attached.store(tracepoint, Relaxed),
                error => {
                    this.error.store(error, Relaxed);
                    let error = Error::from_errno(error);
                    pr_warn!("cannot attach to tracepoint {}: {:?}\n", this.name, error);
                }
            }
        }
    }

    fn detach(&self) {
        let tracepoint = self.attached.xchg(ptr::null_mut(), Relaxed);
        if !tracepoint.is_null() {
            // SAFETY: `try_attach` registered the callback with `tracepoint`, which is built in or
            // whose module has yet to go. The second call waits for running callbacks.
            unsafe {
                bindings::tracepoint_probe_unregister(tracepoint, self.callback, self.data());
                bindings::rdma_helper_tracepoint_synchronize_unregister();
            }
        }
    }
}

impl<T: Send + Sync + 'static> Listener for Callback<T> {
    const CHAIN: Chain = Chain::Tracepoints;

    unsafe fn notify(&self, state: c_ulong, module: *mut c_void) {
        // SAFETY: The chain passes a `struct tp_module`, whose tracepoints live until it has told
        // us that it is going.
        unsafe {
            let module = (*module.cast::<bindings::tp_module>()).mod_;
            let tracepoints = (0..u32::MAX)
                .map(|n| bindings::rdma_helper_module_tracepoint(module, n))
                .take_while(|tracepoint| !tracepoint.is_null());
            for tracepoint in tracepoints {
                if state == bindings::MODULE_STATE_COMING as c_ulong {
                    Self::try_attach(tracepoint, ptr::from_ref(self).cast_mut().cast());
                } else if tracepoint == self.attached.load(Relaxed) {
                    self.detach();
                }
            }
        }
    }
}

impl<T: Send + Sync + 'static> Drop for Callback<T> {
    fn drop(&mut self) {
        // Leaving the chain has dealt with a module's tracepoint, but not with a built-in one.
        self.detach();
    }
}
