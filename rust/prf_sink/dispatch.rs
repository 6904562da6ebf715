// SPDX-License-Identifier: GPL-2.0

//! The way from the exported functions to the sink, which may be going away.

use crate::sink::{Item, Sink, Site};
use core::{
    ptr,
    sync::atomic::{
        AtomicBool, AtomicPtr,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};
use kernel::{prelude::*, sync::Arc};
use prf::{Description, Ports, Value, Words};
use support::percpu::CpuGuard;

/// Where the exported functions find the [`Sink`]; see [`export!`](crate::export!).
///
/// # Invariants
///
/// `sink` is null, or stays valid for an RCU grace period after it was last loaded.
pub struct Exports<S: Sink> {
    sink: AtomicPtr<S>,
    enabled: &'static AtomicBool,
}

/// Keeps a [`Sink`] behind the exported functions. Dropping it sleeps until they have left it.
pub struct Attachment<S: Sink> {
    exports: &'static Exports<S>,
    _sink: Arc<S>,
}

impl<S: Sink> Exports<S> {
    #[doc(hidden)]
    pub const fn new(enabled: &'static AtomicBool) -> Self {
        let sink = AtomicPtr::new(ptr::null_mut());
        Self { sink, enabled }
    }

    /// Sends the messages to `sink`, once they are enabled.
    pub fn attach(&'static self, sink: Arc<S>) -> Result<Attachment<S>> {
        let raw = Arc::as_ptr(&sink).cast_mut();
        // INVARIANT: The attachment keeps the sink, and waits before it lets go.
        self.sink
            .compare_exchange(ptr::null_mut(), raw, AcqRel, Relaxed)
            .map_err(|_| EBUSY)?;
        Ok(Attachment {
            exports: self,
            _sink: sink,
        })
    }

    #[inline(always)]
    pub(crate) fn with<R: Default>(&self, f: impl FnOnce(&S, &CpuGuard) -> R) -> R {
        self.under(&CpuGuard::new(), f)
    }

    #[inline(always)]
    fn under<R: Default>(&self, guard: &CpuGuard, f: impl FnOnce(&S, &CpuGuard) -> R) -> R {
        // SAFETY: `sink` is null or from the `Arc` of an `Attachment`, which clears it and waits
        // for a grace period before it lets go. `guard` is an RCU reader.
        let sink = unsafe { self.sink.load(Acquire).as_ref() };
        sink.map(|sink| f(sink, guard)).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn register(&self, description: &Description<'_>) -> u16 {
        // The path ends in the nested function, and closures have no name of their own.
        let path = description.function.text().unwrap_or_default();
        let mut names = path.rsplit(|&byte| byte == b':').skip(1);
        let site = Site {
            format: description.format.text().unwrap_or_default(),
            signature: description.signature,
            function: names
                .find(|name| !matches!(name, [] | [b'{', ..]))
                .unwrap_or_default(),
            line: description.line,
        };
        self.with(|sink, _| sink.register(&site))
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn try_put_words(&self, guard: &CpuGuard, words: Words) -> bool {
        self.under(guard, |sink, guard| sink.try_words(guard, words))
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn put_words(&self, words: Words) {
        self.with(|sink, guard| sink.words(guard, words));
    }

    /// # Safety
    ///
    /// `values` points to `count` values.
    #[doc(hidden)]
    pub unsafe fn put_values(
        &self,
        subject: u64,
        ports: Ports,
        values: *const Value<'_>,
        count: usize,
    ) {
        // SAFETY: `values` is the array of `count` entries that `prf::Site::log` has on its stack.
        let values = unsafe { core::slice::from_raw_parts(values, count) };
        let items = values.iter().map(|value| {
            value
                .text()
                .map_or(Item::Number(value.number()), Item::Text)
        });
        self.with(|sink, guard| sink.items(guard, subject, ports, items));
    }
}

impl<S: Sink> Attachment<S> {
    /// Turns every site of every module on or off.
    pub fn enable(&self, on: bool) {
        self.exports.enabled.store(on, Relaxed);
    }
}

impl<S: Sink> Drop for Attachment<S> {
    fn drop(&mut self) {
        self.enable(false);
        self.exports.sink.store(ptr::null_mut(), Release);
        // INVARIANT: The sink is dropped only after this.
        support::compat::synchronize_rcu();
    }
}
