// SPDX-License-Identifier: GPL-2.0

//! Tables of a device's reasons for failing a queue pair.

/// Looks `$code` up among the constants that begin with `$prefix`, and returns the rest of its
/// name and what it means. A reason that is listed alone has no meaning in the terms of verbs.
macro_rules! look_up {
    ($code:expr, $prefix:ident, { $($name:ident $(=> $meaning:expr)?,)+ }) => {
        kernel::macros::paste! {
            match $code {
                $(crate::bindings::[<$prefix $name>] => {
                    (Some(stringify!($name)), None$(.or(Some($meaning)))?)
                })+
                _ => (None, None),
            }
        }
    };
}

pub(super) use look_up;
