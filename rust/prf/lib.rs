// SPDX-License-Identifier: GPL-2.0

//! Logging into sdpprf's ring from a Rust module; see [`prf!`].
//!
//! Everything here is inline, so a module needs this crate's metadata but none of its code. Using
//! it makes the module depend on `sdpprf.ko`.
//!
//! C header with the same job: `include/rdma/sdpprf.h`

#![deny(clippy::missing_inline_in_public_items)]

pub mod format;
mod value;

pub use value::{Argument, Kind, Ports, Signature, Token, Value};

use core::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

/// The most bytes that a message shows.
pub const MAX_MESSAGE: usize = 255;
/// The most arguments that fit into one record of the ring, if all are numbers.
pub const INLINE_ARGUMENTS: usize = 4;

/// A message whose arguments are a few numbers: its subject, its [`Ports`], and those.
#[doc(hidden)]
pub type Words = [u64; 2 + INLINE_ARGUMENTS];

/// Logs a message, from any context. Neither waits, allocates nor formats.
///
/// The format is that of [`format_args!`] without names, positions, fill characters or precision.
/// The arguments are integers, `bool`, strings and [`Token`]s, and are evaluated only while the
/// `modules` group is on.
///
/// # Examples
///
/// ```
/// use prf::{prf, Ports, Token};
///
/// fn log_reset(elapsed: u64) {
///     prf!("reset after {} ms", elapsed);
/// }
///
/// fn log_send(local: u16, remote: u16, buffer: &[u8], mid: &str, flags: u32) {
///     let ports = Ports::new(local, remote);
///     prf!(ports, Token::of(buffer), "post_send mid = {}, flags = {:#x}", mid, flags);
/// }
/// ```
#[macro_export]
macro_rules! prf {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        $crate::prf!($crate::Ports::NONE, $crate::Token::NONE, $format $(, $argument)*)
    };
    ($ports:expr, $buffer:expr, $format:literal $(, $argument:expr)* $(,)?) => {
        if $crate::enabled() {
            const _: () = assert!(
                $crate::format::fits($format, <[&str]>::len(&[$(stringify!($argument)),*])),
                "prf!: the format is too long, is not supported, or does not fit its arguments",
            );
            static __PRF_SITE: $crate::Site = $crate::Site::new();
            fn __prf_here() {}
            __PRF_SITE.log(
                || ($format, ::core::any::type_name_of_val(&__prf_here), line!()),
                $ports,
                $buffer,
                [$($crate::Argument::value(&$argument)),*],
            );
        }
    };
}

/// What sdpprf copies of a site, once, so that its records outlive the module.
#[doc(hidden)]
#[repr(C)]
pub struct Description<'a> {
    pub format: Value<'a>,
    /// The path of a function that is nested in the site's.
    pub function: Value<'a>,
    pub line: u32,
    pub signature: Signature,
}

extern "C" {
    static sdpprf_enabled: AtomicBool;
    fn sdpprf_register(site: &Description<'_>) -> u16;
    fn sdpprf_put(subject: u64, ports: u64, a: u64, b: u64, c: u64, d: u64);
    fn sdpprf_put_values(subject: u64, ports: Ports, values: *const Value<'_>, count: usize);
}

/// Whether messages from modules are being logged.
#[inline(always)]
pub fn enabled() -> bool {
    // SAFETY: sdpprf defines it with this type, and stays loaded while a module links to it.
    unsafe { sdpprf_enabled.load(Relaxed) }
}

#[inline(always)]
fn put_words([subject, ports, a, b, c, d]: Words, id: u64) {
    // SAFETY: The function takes any numbers.
    unsafe { sdpprf_put(subject | id, ports, a, b, c, d) };
}

/// Gives a site's format, the path of a function that is nested in it, and its line.
#[doc(hidden)]
pub trait Describe: FnOnce() -> (&'static str, &'static str, u32) {}

impl<F: FnOnce() -> (&'static str, &'static str, u32)> Describe for F {}

/// One use of [`prf!`]: 0, or its [`Signature`] above [`Site::KNOWN`] and the ID that sdpprf gave
/// it.
#[doc(hidden)]
pub struct Site(AtomicU64);

impl Site {
    /// Above every ID.
    const KNOWN: u64 = 1 << 15;

    #[inline(always)]
    fn known(signature: Signature) -> u64 {
        (signature.0 << 16) | Self::KNOWN
    }

    #[inline]
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Once inlined, all that depends on the kinds of the values is constant.
    #[inline(always)]
    pub fn log<const N: usize>(
        &self,
        describe: impl Describe,
        ports: Ports,
        buffer: Token,
        values: [Value<'_>; N],
    ) {
        let kinds = || values.iter().rev().map(Value::kind);
        let signature = kinds().fold(Signature::EMPTY, Signature::after);
        let few_numbers = N <= INLINE_ARGUMENTS && kinds().all(|kind| kind != Kind::Text);
        if !few_numbers {
            let id = self
                .id(signature)
                .map_or_else(|| self.register(describe, signature), |id| id as u16);
            // SAFETY: The array has `N` values.
            return unsafe { sdpprf_put_values(buffer.subject(id), ports, values.as_ptr(), N) };
        }

        let word = |n: usize| values.get(n).map_or(0, Value::number);
        // Made in each branch, so that only the rare one puts them into memory.
        let words = || {
            [
                buffer.subject(0),
                ports.0,
                word(0),
                word(1),
                word(2),
                word(3),
            ]
        };
        match self.id(signature) {
            Some(id) => put_words(words(), id),
            None => self.put_first(describe, signature, words()),
        }
    }

    /// A site in a generic function can see several signatures.
    #[inline(always)]
    fn id(&self, signature: Signature) -> Option<u64> {
        let id = self.0.load(Acquire) ^ Self::known(signature);
        (id < Self::KNOWN).then_some(id)
    }

    #[cold]
    #[inline(never)]
    fn put_first(&self, describe: impl Describe, signature: Signature, words: Words) {
        put_words(words, self.register(describe, signature).into());
    }

    #[cold]
    fn register(&self, describe: impl Describe, signature: Signature) -> u16 {
        let (format, function, line) = describe();
        let site = Description {
            format: format.value(),
            function: function.value(),
            line,
            signature,
        };
        // SAFETY: The function takes any description, and keeps no reference to it.
        let id = unsafe { sdpprf_register(&site) };
        // Release: whoever logs with the ID also publishes what sdpprf has stored under it.
        self.0
            .store(Self::known(signature) | u64::from(id), Release);
        id
    }
}
