// SPDX-License-Identifier: GPL-2.0

//! Keeping the removal of a device from overtaking a client that is being unregistered.
//!
//! The core takes a device from its clients in reverse order of registration, so each can rely on
//! the earlier ones, such as the MAD core. But it does not wait for a client whose `remove` another
//! thread is running, in `ib_unregister_client`. A [`Fence`] is an earlier client that does.

use super::register::register;
use crate::{bindings, device::Device};
use kernel::{prelude::*, sync::Mutex, types::Opaque};
use support::with_class;

/// # Invariants
///
/// `raw` is registered, and its client data on each device is null or points to `lock`.
#[pin_data(PinnedDrop)]
pub(super) struct Fence {
    #[pin]
    lock: Mutex<()>,
    #[pin]
    raw: Opaque<bindings::ib_client>,
}

impl Fence {
    pub(super) fn new(name: &'static CStr) -> impl PinInit<Self, Error> {
        let ops = bindings::ib_client {
            name: name.as_char_ptr(),
            remove: Some(Self::remove),
            ..Default::default()
        };
        try_pin_init!(Self {
            lock <- with_class!(Mutex, ()),
            // SAFETY: `raw` is writable and pinned, and is unregistered before it is freed.
            raw <- Opaque::try_ffi_init(|raw| unsafe { register(raw, ops) }),
        })
    }

    /// Makes the removal of `device` stop here while the fence is closed.
    ///
    /// # Safety
    ///
    /// Only from the `add` of a client that was registered after `self`, and is unregistered first.
    pub(super) unsafe fn guard(&self, device: &Device) {
        let lock = (&raw const self.lock).cast_mut().cast();
        // SAFETY: The core adds a device to its clients in order, and does not remove it meanwhile.
        // If it ran out of memory before it got to `self`, the data is stored and never used.
        // INVARIANT: `self` is pinned.
        unsafe { bindings::ib_set_client_data(device.as_raw(), self.raw.get(), lock) };
    }

    /// Calls `f` with the fence closed.
    pub(super) fn closed<R>(&self, f: impl FnOnce() -> R) -> R {
        let _guard = self.lock.lock();
        f()
    }

    /// # Safety
    ///
    /// Only for `ib_client::remove`.
    unsafe extern "C" fn remove(_: *mut bindings::ib_device, data: *mut c_void) {
        // SAFETY: `data` is null, or the pinned `lock` that `guard` stored. The fence is freed only
        // after unregistering, which waits for this call.
        if let Some(lock) = unsafe { data.cast::<Mutex<()>>().as_ref() } {
            drop(lock.lock());
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Fence {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: `new` registered `raw`, and only this unregisters it. The call returns after the
        // last callback has.
        unsafe { bindings::ib_unregister_client(self.raw.get()) };
    }
}
