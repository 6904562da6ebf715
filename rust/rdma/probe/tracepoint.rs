// SPDX-License-Identifier: GPL-2.0

//! A callback on a tracepoint that is not exported, and whose module may come and go.
//!
//! C header: [`include/linux/tracepoint.h`](srctree/include/linux/tracepoint.h)

use crate::bindings;
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    types::Opaque,
};

/// A callback that is attached whenever its tracepoint exists.
///
/// # Invariants
///
/// `notifier` is registered. `attached` is null, or the live tracepoint that has the callback. The
/// core's `tracepoint_module_list_mutex` orders the notifier's calls.
#[pin_data(PinnedDrop)]
pub(crate) struct Tracepoint<T: Send + Sync> {
    name: &'static CStr,
    callback: *mut c_void,
    target: Arc<T>,
    attached: Atomic<*mut bindings::tracepoint>,
    /// Why attaching last failed, or 0.
    error: Atomic<c_int>,
    #[pin]
    notifier: Opaque<bindings::notifier_block>,
}

// SAFETY: Any thread may detach, and `T` is `Send` and `Sync`.
unsafe impl<T: Send + Sync> Send for Tracepoint<T> {}
// SAFETY: The only public method on `&self` loads an atomic.
unsafe impl<T: Send + Sync> Sync for Tracepoint<T> {}

impl<T: Send + Sync> Tracepoint<T> {
    /// Fails if the tracepoint exists and does not take the callback.
    ///
    /// # Safety
    ///
    /// `callback` is a C function that takes a pointer to `T` and then the arguments of the
    /// tracepoint called `name`.
    pub(crate) unsafe fn new(
        name: &'static CStr,
        callback: *mut c_void,
        target: Arc<T>,
    ) -> Result<Pin<KBox<Self>>> {
        // INVARIANT: A `Self` exists only if the notifier was registered.
        let init = try_pin_init!(&this in Self {
            name,
            callback,
            target,
            attached: Atomic::new(ptr::null_mut()),
            error: Atomic::new(0),
            notifier <- Opaque::try_ffi_init(|raw: *mut bindings::notifier_block| {
                // SAFETY: `raw` is writable and pinned, and is unregistered before it is freed.
                // The fields that the callbacks use are initialised before it.
                unsafe {
                    raw.write(bindings::notifier_block {
                        notifier_call: Some(Self::notify),
                        ..Default::default()
                    });
                    bindings::for_each_kernel_tracepoint(Some(Self::offer), this.as_ptr().cast());
                    to_result(bindings::register_tracepoint_module_notifier(raw))
                        .inspect_err(|_| this.as_ref().detach())
                }
            }),
        });
        let this = KBox::pin_init(init, GFP_KERNEL)?;
        to_result(this.error.load(Relaxed)).map(|()| this)
    }

    /// Whether the tracepoint exists at the moment, and has the callback.
    pub(crate) fn is_attached(&self) -> bool {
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
    unsafe extern "C" fn offer(tracepoint: *mut bindings::tracepoint, this: *mut c_void) {
        // SAFETY: By this function's requirements, and those of `new` for the callback.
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
            // SAFETY: By the type's invariants. The second call waits for running callbacks.
            unsafe {
                bindings::tracepoint_probe_unregister(tracepoint, self.callback, self.data());
                bindings::rdma_helper_tracepoint_synchronize_unregister();
            }
        }
    }

    /// # Safety
    ///
    /// Only for the tracepoint module notifier of a `Self`.
    unsafe extern "C" fn notify(
        raw: *mut bindings::notifier_block,
        state: c_ulong,
        module: *mut c_void,
    ) -> c_int {
        // SAFETY: Unregistering waits for this call. The chain passes a `struct tp_module`, whose
        // tracepoints live until it has told us that it is going.
        unsafe {
            let this = kernel::container_of!(Opaque::cast_from(raw), Self, notifier);
            let module = (*module.cast::<bindings::tp_module>()).mod_;
            let tracepoints = (0..u32::MAX)
                .map(|n| bindings::rdma_helper_module_tracepoint(module, n))
                .take_while(|tracepoint| !tracepoint.is_null());
            for tracepoint in tracepoints {
                if state == bindings::MODULE_STATE_COMING as c_ulong {
                    Self::offer(tracepoint, this.cast_mut().cast());
                } else if tracepoint == (*this).attached.load(Relaxed) {
                    (*this).detach();
                }
            }
        }
        0
    }
}

#[pinned_drop]
impl<T: Send + Sync> PinnedDrop for Tracepoint<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the type's invariants. The call reports every module as going.
        unsafe { bindings::unregister_tracepoint_module_notifier(self.notifier.get()) };
        // What is left is built in.
        self.detach();
    }
}
