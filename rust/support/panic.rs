// SPDX-License-Identifier: GPL-2.0

//! Being told of a panic, while the kernel's log can still be added to.
//!
//! C header: [`include/linux/panic_notifier.h`](srctree/include/linux/panic_notifier.h)

use crate::notifier::{Chain, Listener, Notifier};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};

/// What has something to say on a panic.
pub trait Handler: Send + Sync + 'static {
    /// Is called once, before the log goes to pstore.
    ///
    /// The other CPUs have been stopped wherever they were, and this one may be anywhere too. So
    /// it must not lock, allocate, or wait for anything.
    fn panicking(&self);
}

struct Once<H> {
    handler: Arc<H>,
    /// A fault in the handler panics again.
    called: AtomicBool,
}

impl<H: Handler> Listener for Once<H> {
    const CHAIN: Chain = Chain::Panic;

    unsafe fn notify(&self, _: c_ulong, _: *mut c_void) {
        if !self.called.swap(true, Relaxed) {
            self.handler.panicking();
        }
    }
}

/// Keeps a [`Handler`] on the panic chain. Dropping it sleeps.
pub struct Registration<H: Handler> {
    _notifier: Pin<KBox<Notifier<Once<H>>>>,
}

impl<H: Handler> Registration<H> {
    /// Puts `handler` on the chain.
    pub fn new(handler: Arc<H>) -> Result<Self> {
        let called = AtomicBool::new(false);
        let _notifier = KBox::pin_init(Notifier::new(Once { handler, called }), GFP_KERNEL)?;
        Ok(Self { _notifier })
    }
}
