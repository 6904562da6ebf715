// SPDX-License-Identifier: GPL-2.0

//! Enums that stand for those of C.

/// Defines the twin of a C enum. Variants print as their C names without the prefix.
macro_rules! c_enum {
    ($(#[$meta:meta])* $name:ident, $prefix:literal { $($variant:ident = $value:ident,)+ }) => {
        support::named_enum! {
            $(#[$meta])*
            $name {
                $(
                    #[doc = concat!("`", stringify!($value), "`.")]
                    $variant = $crate::bindings::$value
                        => { const { $crate::c_enum::without($prefix, stringify!($value)) } },
                )+
            }
        }

        impl TryFrom<u32> for $name {
            type Error = kernel::error::Error;

            fn try_from(value: u32) -> kernel::error::Result<Self> {
                match value {
                    $($crate::bindings::$value => Ok(Self::$variant),)+
                    _ => Err(kernel::error::code::EINVAL),
                }
            }
        }
    };
}

/// Cuts the length of `prefix` off the front of `name`, at compile time.
pub(crate) const fn without(prefix: &str, name: &'static str) -> &'static str {
    match core::str::from_utf8(name.as_bytes().split_at(prefix.len()).1) {
        Ok(rest) => rest,
        Err(_) => name,
    }
}

pub(crate) use c_enum;
