// SPDX-License-Identifier: GPL-2.0

//! Enums with a printable name for each variant.

/// Defines an enum whose variants print as the given names.
#[macro_export]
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
