// SPDX-License-Identifier: GPL-2.0

//! As little of the kernel as lets sdpprf's wording compile on a host.

pub mod c_enum {
    /// Numbers the variants by their order, since there are no bindings.
    macro_rules! c_enum {
        ($(#[$meta:meta])* $name:ident, $prefix:literal { $($variant:ident = $value:ident,)+ }) => {
            #[derive(Clone, Copy, PartialEq)]
            pub enum $name {
                $($variant,)+
            }

            impl $name {
                pub const ALL: &[Self] = &[$(Self::$variant,)+];

                pub fn name(self) -> &'static str {
                    &[$(stringify!($value),)+][self as usize][$prefix.len()..]
                }
            }

            impl std::fmt::Display for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str(self.name())
                }
            }

            impl TryFrom<u32> for $name {
                type Error = ();

                fn try_from(value: u32) -> Result<Self, ()> {
                    Self::ALL.get(value as usize).copied().ok_or(())
                }
            }
        };
    }

    pub(crate) use c_enum;
}

pub mod error {
    #[derive(Clone, Copy, Debug)]
    pub struct Error(i32);

    impl Error {
        pub fn from_errno(errno: i32) -> Self {
            Self(errno)
        }
    }
}

pub mod bindings {
    macro_rules! codes {
        ($($name:ident = $number:literal),+) => {
            $(pub const $name: u32 = $number;)+
        };
    }

    codes! {
        EPERM = 1, ENOMEM = 12, ENODEV = 19, EINVAL = 22, EADDRNOTAVAIL = 99, ENETUNREACH = 101,
        ECONNRESET = 104, ETIMEDOUT = 110, ECONNREFUSED = 111, EHOSTUNREACH = 113
    }
}

pub mod text {
    pub struct Name<const N: usize>(pub [u8; N]);

    impl<const N: usize> Name<N> {
        pub fn as_bytes(&self) -> &[u8] {
            self.0.split(|&byte| byte == 0).next().unwrap()
        }
    }

    impl<const N: usize> std::fmt::Display for Name<N> {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            self.as_bytes().escape_ascii().fmt(f)
        }
    }
}

pub mod transition {
    use crate::names::{QpState, QpType};

    #[derive(Clone, Copy)]
    pub struct Mask(pub u32);

    impl Mask {
        pub fn iter(self) -> impl Iterator<Item = QpState> {
            std::iter::empty()
        }

        pub fn is_valid_for(self, _: QpType, _: QpState, _: QpState) -> bool {
            true
        }

        pub fn correction(self, _: QpType, _: QpState, _: QpState) -> Option<Self> {
            None
        }
    }
}

pub mod event {
    pub const NO_NUMBER: u32 = u32::MAX;
    pub const NO_GRH: u32 = NO_NUMBER - 1;

    /// The wording matches on all of the kernel's, so a new one does not compile until it is here.
    #[derive(Clone, Copy, Debug, PartialEq, strum::EnumIter)]
    #[rustfmt::skip]
    pub enum Kind {
        Unknown, Created, Modified, NotModified, Destroyed, WorkFailed, Refused, Dropped, Overrun,
        Cm, QpEvent, QueueEvent, Registered, Deregistered, PortEvent, GidAdded, GidRemoved, Mtu,
        SendPosted, ReceivePosted, SendCompleted, ReceiveCompleted, MadSent, MadReceived,
        MadTimedOut,
    }

    pub struct Body {
        pub device: [u8; 20],
        pub number: u32,
        pub value: u32,
        pub code: u8,
        pub detail: u8,
    }

    impl Body {
        pub fn wide(&self) -> u64 {
            self.value.into()
        }
    }

    pub struct Extra {
        pub bytes: [u8; 16],
        pub numbers: [u32; 2],
    }
}
