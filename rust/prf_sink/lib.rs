// SPDX-License-Identifier: GPL-2.0

//! The far side of `prf!` and `sdp_prf()`: turns their calls into those of a safe [`Sink`].

mod printf;

pub use printf::{CSite, List};

use core::{
    ptr,
    sync::atomic::{
        AtomicBool, AtomicPtr,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};
use kernel::{prelude::*, sync::Arc};
use prf::{Description, Ports, Signature, Value, Words};
use rdma::percpu::Here;

/// A place in a module's source that logs.
pub struct Site<'a> {
    /// What it prints, in the syntax of [`prf::format`].
    pub format: &'a [u8],
    /// The kinds of its arguments.
    pub signature: Signature,
    /// The function that it is in.
    pub function: &'a [u8],
    /// Its line.
    pub line: u32,
}

/// One argument of a message.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// Anything but text. Bits beyond those of its kind mean nothing.
    Number(u64),
    /// Text.
    Text(&'a [u8]),
}

/// What takes the messages. Every call can come in any context, NMI included.
///
/// A `subject` is a [`prf::Token`] above the 16-bit ID of a site.
pub trait Sink: Send + Sync + 'static {
    /// Copies a site and returns its ID, which is below 2^14 and the same for an equal site.
    fn register(&self, site: &Site<'_>) -> u16;

    /// Takes a message whose arguments are a few numbers. It may turn that into its record.
    fn words(&self, here: &Here, words: &mut Words);

    /// Takes any message.
    fn items<'a>(
        &self,
        here: &Here,
        subject: u64,
        ports: Ports,
        items: impl Iterator<Item = Item<'a>>,
    );
}

/// Where the exported functions find the [`Sink`]; see [`export!`].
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
    fn with<R: Default>(&self, f: impl FnOnce(&S, &Here) -> R) -> R {
        let here = Here::enter();
        // SAFETY: By the type's invariants, since `here` is an RCU reader.
        let sink = unsafe { self.sink.load(Acquire).as_ref() };
        sink.map(|sink| f(sink, &here)).unwrap_or_default()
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
    pub fn put_words(&self, words: &mut Words) {
        self.with(|sink, here| sink.words(here, words));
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
        // SAFETY: By this function's requirements.
        let values = unsafe { core::slice::from_raw_parts(values, count) };
        let items = values.iter().map(|value| {
            value
                .text()
                .map_or(Item::Number(value.number()), Item::Text)
        });
        self.with(|sink, here| sink.items(here, subject, ports, items));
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
        kernel::sync::rcu::synchronize_rcu();
    }
}

/// Defines what `symbols.h` declares, and the [`Exports`] behind them: `NAME: SinkType`.
#[macro_export]
macro_rules! export {
    ($name:ident: $sink:ty) => {
        static $name: $crate::Exports<$sink> = {
            use ::kernel::ffi::{c_char, c_int, c_void};
            use ::prf::{Description, Ports, Token, Value, Words};

            #[export_name = "sdpprf_enabled"]
            static ENABLED: ::core::sync::atomic::AtomicBool =
                ::core::sync::atomic::AtomicBool::new(false);

            #[no_mangle]
            extern "C" fn sdpprf_register(description: &Description<'_>) -> u16 {
                $name.register(description)
            }

            #[no_mangle]
            extern "C" fn sdpprf_put_words(words: &mut Words) {
                $name.put_words(words);
            }

            /// # Safety
            ///
            /// `values` points to `count` values.
            #[no_mangle]
            unsafe extern "C" fn sdpprf_put_values(
                subject: u64,
                ports: Ports,
                values: *const Value<'_>,
                count: usize,
            ) {
                // SAFETY: By this function's requirements.
                unsafe { $name.put_values(subject, ports, values, count) };
            }

            /// # Safety
            ///
            /// The arguments are those of a use of `sdp_prf()` that fit its format.
            #[no_mangle]
            unsafe extern "C" fn sdpprf_put_list(
                site: &$crate::CSite,
                local: c_int,
                remote: u16,
                buffer: *const c_void,
                format: *const c_char,
                list: $crate::List,
            ) {
                let ports = local
                    .try_into()
                    .map_or(Ports::NONE, |local| Ports::new(local, remote));
                // SAFETY: By this function's requirements.
                unsafe { $name.put_list(site, ports, Token::of(buffer), format, list) };
            }

            $crate::Exports::new(&ENABLED)
        };
    };
}
