// SPDX-License-Identifier: GPL-2.0

//! The receiving side of `prf!` and `sdp_prf()`: turns their calls into those of a safe [`Sink`].

mod dispatch;
mod printf;
mod sink;

pub use dispatch::{Attachment, Exports};
pub use printf::{CSite, List};
pub use sink::{Item, Sink, Site};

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
                // SAFETY: The caller passes `count` values at `values`, as `put_values` requires.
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
                // SAFETY: `sdp_prf()` passes its own `site`, a C string as `format`, and a `list`
                // that fits it.
                unsafe { $name.put_list(site, ports, Token::of(buffer), format, list) };
            }

            $crate::Exports::new(&ENABLED)
        };
    };
}
