// SPDX-License-Identifier: GPL-2.0

//! Listening on a notifier chain.
//!
//! C header: [`include/linux/notifier.h`](srctree/include/linux/notifier.h)

use crate::bindings::{self, notifier_block};
use core::ops::Deref;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// The chains that we listen on. Unregistering from one waits for a running call, which is in
/// process context unless it says otherwise.
pub enum Chain {
    /// Passes a `struct module`, after kprobes and jump labels have seen it.
    Modules,
    /// Passes a `struct netdev_notifier_info`, under the RTNL.
    Netdevices,
    /// Passes the message of a panic, with interrupts off and in any context.
    Panic,
    /// Passes a `struct tp_module`, one at a time. Registering reports every module as coming, and
    /// unregistering reports every one as going.
    Tracepoints,
}

/// What a [`Notifier`] calls. It cannot borrow, since a leaked notifier stays on its chain.
pub trait Listener: Send + Sync + 'static {
    /// The chain to listen on.
    const CHAIN: Chain;

    /// Takes one notification.
    ///
    /// # Safety
    ///
    /// The arguments are those of a running call of [`Self::CHAIN`].
    unsafe fn notify(&self, event: c_ulong, data: *mut c_void);
}

/// A listener that is on its chain until it is dropped.
///
/// # Invariants
///
/// `raw` is registered with `L::CHAIN`.
#[pin_data(PinnedDrop)]
pub struct Notifier<L: Listener> {
    #[pin]
    listener: L,
    #[pin]
    raw: Opaque<notifier_block>,
}

// SAFETY: Any thread may unregister a notifier, and `L` is `Send`.
unsafe impl<L: Listener> Send for Notifier<L> {}
// SAFETY: `&self` gives access only to `L`, which is `Sync`.
unsafe impl<L: Listener> Sync for Notifier<L> {}

impl<L: Listener> Notifier<L> {
    /// Puts `listener` on its chain.
    pub fn new(listener: impl PinInit<L>) -> impl PinInit<Self, Error> {
        let register = |raw: *mut notifier_block| {
            let block = notifier_block {
                notifier_call: Some(Self::call),
                next: core::ptr::null_mut(),
                // After kprobes and tracepoints, which have 0, and jump labels, which have 1.
                priority: -1,
            };
            // SAFETY: `raw` is writable and pinned, and is unregistered before it is freed.
            // `listener` is initialised before it.
            to_result(unsafe {
                raw.write(block);
                match L::CHAIN {
                    Chain::Modules => bindings::register_module_notifier(raw),
                    Chain::Netdevices => bindings::register_netdevice_notifier(raw),
                    Chain::Panic => bindings::rdma_helper_register_panic_notifier(raw),
                    Chain::Tracepoints => bindings::register_tracepoint_module_notifier(raw),
                }
            })
        };
        // INVARIANT: A `Self` exists only if `register` succeeded.
        try_pin_init!(Self {
            listener <- listener,
            raw <- Opaque::try_ffi_init(register),
        })
    }

    /// # Safety
    ///
    /// Only for the chain to call, with the `raw` of a `Self`.
    unsafe extern "C" fn call(
        raw: *mut notifier_block,
        event: c_ulong,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: `new` registered `raw` as a field of a pinned `Self`, whose `listener` is dropped
        // only after unregistering, which waits for this call. `event` and `data` are from
        // `L::CHAIN`.
        unsafe {
            let this = kernel::container_of!(Opaque::cast_from(raw), Self, raw);
            (*this).listener.notify(event, data);
        }
        // NOTIFY_DONE
        0
    }
}

impl<L: Listener> Deref for Notifier<L> {
    type Target = L;

    fn deref(&self) -> &L {
        &self.listener
    }
}

#[pinned_drop]
impl<L: Listener> PinnedDrop for Notifier<L> {
    fn drop(self: Pin<&mut Self>) {
        let raw = self.raw.get();
        // SAFETY: `new` registered `raw` with `L::CHAIN`, and only this takes it off.
        unsafe {
            match L::CHAIN {
                Chain::Modules => bindings::unregister_module_notifier(raw),
                Chain::Netdevices => bindings::unregister_netdevice_notifier(raw),
                Chain::Panic => bindings::rdma_helper_unregister_panic_notifier(raw),
                Chain::Tracepoints => bindings::unregister_tracepoint_module_notifier(raw),
            }
        };
    }
}
