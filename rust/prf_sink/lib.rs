// SPDX-License-Identifier: GPL-2.0

//! The receiving side of `prf!` and `sdp_prf()`: turns their calls into those of a safe [`Sink`].

mod dispatch;
mod literals;
mod printf;
mod sink;

pub use dispatch::{Attachment, Exports};
pub use literals::QuickSite;
pub use printf::{CSite, List};
pub use sink::{Item, Sink, Site};

/// Defines what `symbols.h` declares, and the [`Exports`] behind them: `NAME: SinkType`.
#[macro_export]
macro_rules! export {
    ($name:ident: $sink:ty) => {
        static $name: $crate::Exports<$sink> = {
            use ::kernel::ffi::{c_char, c_void};
            use ::prf::{Description, Ports, Token, Value};
            use ::support::percpu::CpuGuard;

            #[export_name = "sdpprf_enabled"]
            static ENABLED: ::core::sync::atomic::AtomicBool =
                ::core::sync::atomic::AtomicBool::new(false);

            #[no_mangle]
            extern "C" fn sdpprf_register(description: &Description<'_>) -> u16 {
                $name.register(description)
            }

            #[cold]
            #[inline(never)]
            extern "C" fn put_slowly(subject: u64, ports: u64, a: u64, b: u64, c: u64, d: u64) {
                $name.put_words([subject, ports, a, b, c, d]);
            }

            /// `cpu` has the register that reading the clock overwrites, and `a` stays on the stack.
            ///
            /// # Safety
            ///
            /// The caller is on `cpu`, with preemption off.
            #[no_mangle]
            unsafe extern "C" fn sdpprf_put_on_cpu(
                subject: u64,
                ports: u64,
                cpu: u32,
                b: u64,
                c: u64,
                d: u64,
                a: u64,
            ) {
                // SAFETY: The caller stays on `cpu` until this returns, which `guard` does not
                // outlive. It is only borrowed.
                let guard = unsafe { CpuGuard::assume(cpu) };
                if !$name.try_put_words(&guard, [subject, ports, a, b, c, d]) {
                    put_slowly(subject, ports, a, b, c, d);
                }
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
                // SAFETY: The caller passes `count` values at `values`, as `put_values` requires.
                unsafe { $name.put_values(subject, ports, values, count) };
            }

            /// # Safety
            ///
            /// The arguments are those of a use of `sdp_prf()` that fit its format.
            #[no_mangle]
            unsafe extern "C" fn sdpprf_put_list(
                site: &$crate::CSite,
                ports: Ports,
                buffer: *const c_void,
                format: *const c_char,
                list: $crate::List,
            ) {
                // SAFETY: `sdp_prf()` passes its own `site`, a C string as `format`, and a `list`
                // that fits it.
                unsafe { $name.put_list(site, ports, Token::of(buffer), format, list) };
            }

            /// # Safety
            ///
            /// The arguments are those of a use of `sdp_prf()` that fit its format.
            #[no_mangle]
            unsafe extern "C" fn sdpprf_put_first_list(
                site: &$crate::QuickSite,
                ports: Ports,
                buffer: *const c_void,
                format: *const c_char,
                list: $crate::List,
            ) {
                // SAFETY: `sdp_prf()` passes its own `site`, whose literals are among the
                // arguments, its one C string as `format`, and a `list` that fits that.
                unsafe { $name.put_first_list(site, ports, Token::of(buffer), format, list) };
            }

            $crate::Exports::new(&ENABLED)
        };
    };
}
