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

/// Logs a message, from any context. Neither waits, allocates nor formats.
///
/// The format is that of [`format_args!`] without names, positions, fill characters or precision.
/// The arguments are integers, `bool`, strings and [`Token`]s, and are evaluated only while the
/// `modules` group is on.
///
/// # Examples
///
/// ```ignore
/// prf!("reset after {} ms", elapsed);
/// prf!(Ports::new(local, remote), Token::of(buffer), "post_send mid = {}, {:#x}", name, flags);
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
            static SITE: $crate::Site = $crate::Site::new();
            fn here() {}
            SITE.log(
                || ($format, ::core::any::type_name_of_val(&here), line!()),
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
    fn sdpprf_put_words(subject: u64, ports: Ports, a: u64, b: u64, c: u64, d: u64);
    fn sdpprf_put_values(subject: u64, ports: Ports, values: *const Value<'_>, count: usize);
}

/// Whether messages from modules are being logged.
#[inline(always)]
pub fn enabled() -> bool {
    // SAFETY: sdpprf defines it with this type, and stays loaded while a module links to it.
    unsafe { sdpprf_enabled.load(Relaxed) }
}

/// One use of [`prf!`]: 0, or its [`Signature`] above the 16-bit ID that sdpprf gave it.
#[doc(hidden)]
pub struct Site(AtomicU64);

impl Site {
    #[inline]
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Once inlined, all that depends on the kinds of the values is constant.
    #[inline(always)]
    pub fn log<const N: usize>(
        &self,
        describe: impl FnOnce() -> (&'static str, &'static str, u32),
        ports: Ports,
        buffer: Token,
        values: [Value<'_>; N],
    ) {
        let kinds = values.iter().rev().map(Value::kind);
        let signature = kinds.fold(Signature::EMPTY, Signature::after);
        // A site in a generic function can see several signatures.
        let id = match u16::try_from(self.0.load(Acquire) ^ (signature.0 << 16)) {
            Ok(id @ 1..) => id,
            _ => self.register(describe, signature),
        };
        let subject = buffer.subject(id);
        if N <= INLINE_ARGUMENTS && values.iter().all(|value| value.text().is_none()) {
            let word = |n: usize| values.get(n).map_or(0, Value::number);
            // SAFETY: The function takes any numbers.
            unsafe { sdpprf_put_words(subject, ports, word(0), word(1), word(2), word(3)) };
        } else {
            // SAFETY: The array has `N` values.
            unsafe { sdpprf_put_values(subject, ports, values.as_ptr(), N) };
        }
    }

    #[cold]
    fn register(
        &self,
        describe: impl FnOnce() -> (&'static str, &'static str, u32),
        signature: Signature,
    ) -> u16 {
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
        self.0.store((signature.0 << 16) | u64::from(id), Release);
        id
    }
}
