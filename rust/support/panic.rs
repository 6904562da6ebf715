// SPDX-License-Identifier: GPL-2.0

//! Being told of a panic, while the kernel's log can still be added to.
//!
//! C header: [`include/linux/panic_notifier.h`](srctree/include/linux/panic_notifier.h)

use crate::{
    bindings,
    notifier::{Chain, Listener, Notifier},
    probe::{Arguments, Function, Point, Probe},
};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};

/// What has something to say on a panic.
pub trait Handler: Send + Sync + 'static {
    /// Is called once, before the log goes to pstore or kdump.
    ///
    /// This CPU may have been anywhere. The others have been stopped wherever they were, or are
    /// about to be. So it must not lock, allocate, or wait for anything.
    fn panicking(&self);
}

struct Once<H> {
    handler: Arc<H>,
    /// A fault in the handler panics again.
    called: AtomicBool,
}

impl<H: Handler> Once<H> {
    fn call(&self) {
        if !self.called.swap(true, Relaxed) {
            self.handler.panicking();
        }
    }

    /// A crash kernel is started before the notifiers are called, and never returns.
    fn before_crash_kernel(&self, _: &Arguments) -> bool {
        // SAFETY: The function only tests a pointer.
        if unsafe { bindings::rdma_helper_kexec_crash_loaded() } {
            self.call();
        }
        false
    }
}

impl<H: Handler> Listener for Arc<Once<H>> {
    const CHAIN: Chain = Chain::Panic;

    unsafe fn notify(&self, _: c_ulong, _: *mut c_void) {
        self.call();
    }
}

/// Keeps a [`Handler`] ready for a panic. Dropping it sleeps.
///
/// # Examples
///
/// ```
/// use kernel::{prelude::*, sync::Arc};
/// use support::panic::{Handler, Registration};
///
/// struct Farewell;
///
/// impl Handler for Farewell {
///     fn panicking(&self) {}
/// }
///
/// fn register() -> Result<Registration<Farewell>> {
///     Registration::new(Arc::new(Farewell, GFP_KERNEL)?)
/// }
/// ```
pub struct Registration<H: Handler> {
    _notifier: Pin<KBox<Notifier<Arc<Once<H>>>>>,
    _probe: Option<Pin<KBox<Probe<Once<H>>>>>,
}

impl<H: Handler> Registration<H> {
    /// Puts `handler` on the panic chain, and in the way of kdump.
    pub fn new(handler: Arc<H>) -> Result<Self> {
        let called = AtomicBool::new(false);
        let once = Arc::new(Once { handler, called }, GFP_KERNEL)?;
        let function = Function::Named(c"__crash_kexec");
        // SAFETY: The entry handler is safe, and looks at no argument.
        let point = unsafe { Point::new(function, Once::before_crash_kernel, None) };
        let probe = match Probe::attach(point, once.clone()) {
            Err(error) if error == ENOMEM => return Err(error),
            // A kernel without kdump has no such function, and the notifier does without it.
            result => result.ok(),
        };
        Ok(Self {
            _probe: probe,
            _notifier: KBox::pin_init(Notifier::new(once), GFP_KERNEL)?,
        })
    }
}
