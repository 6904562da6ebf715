// SPDX-License-Identifier: GPL-2.0

//! Enums with a printable name for each variant.

/// Defines an enum whose variants print as the given names.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident {
        $($(#[$doc:meta])* $variant:ident $(= $value:expr)? => $text:expr,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(u32)]
        pub enum $name {
            $($(#[$doc])* $variant $(= $value)?,)+
        }

        impl $name {
            /// Returns the name that this value prints as.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

/// Defines the twin of a C enum. Variants print as their C names without the prefix.
macro_rules! c_enum {
    ($(#[$meta:meta])* $name:ident, $prefix:literal { $($variant:ident = $value:ident,)+ }) => {
        $crate::c_enum::named_enum! {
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

pub(crate) use {c_enum, named_enum};
