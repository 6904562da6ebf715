// SPDX-License-Identifier: GPL-2.0

//! What a message can hold.

use core::{ffi::CStr, marker::PhantomData, ptr};

/// The local and remote port of the connection that a message is about.
///
/// The low half is the two ports, local first. The top bit says that there are any.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Ports(#[doc(hidden)] pub u64);

impl Ports {
    /// No connection; prints as `-1:-1`.
    pub const NONE: Self = Self(0);
    const SOME: u64 = 1 << 63;

    /// The ports of a connection.
    #[inline]
    pub fn new(local: u16, remote: u16) -> Self {
        Self(Self::SOME | (u64::from(local) << 16) | u64::from(remote))
    }

    /// Returns the local and the remote port.
    #[inline]
    pub fn get(self) -> Option<(u16, u16)> {
        (self.0 & Self::SOME != 0).then_some(((self.0 >> 16) as u16, self.0 as u16))
    }
}

/// Stands for a buffer or another object. It prints as a keyed hash, never as an address.
#[derive(Clone, Copy)]
pub struct Token(u64);

impl Token {
    /// No object; prints as 0.
    pub const NONE: Self = Self(0);

    /// The token of whatever is at this address.
    #[inline]
    pub fn of<T: ?Sized>(object: *const T) -> Self {
        Self(object.addr() as u64)
    }

    /// The token of a number, of which the low 48 bits count.
    #[inline]
    pub fn new(number: u64) -> Self {
        Self(number)
    }

    /// Packs the token above the ID of a site.
    #[doc(hidden)]
    #[inline]
    pub fn subject(self, id: u16) -> u64 {
        (self.0 << 16) | u64::from(id)
    }
}

/// How a value prints.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
#[expect(missing_docs)]
pub enum Kind {
    U8 = 1,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    Bool,
    /// One byte of text.
    Byte,
    Text,
    Token,
}

/// The kinds of a message's arguments, four bits each, with the first lowest.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Signature(#[doc(hidden)] pub u64);

impl Signature {
    /// That of a message with no arguments.
    pub const EMPTY: Self = Self(0);
    /// The most arguments that a message can have.
    pub const MAX_ARGUMENTS: usize = 12;

    /// Puts an argument in front.
    #[inline(always)]
    pub fn after(self, first: Kind) -> Self {
        Self((self.0 << 4) | first as u64)
    }
}

impl Iterator for Signature {
    type Item = Kind;

    #[inline]
    fn next(&mut self) -> Option<Kind> {
        use Kind::*;

        const KINDS: &[Kind] = &[
            U8, U16, U32, U64, I8, I16, I32, I64, Bool, Byte, Text, Token,
        ];
        let first = (self.0 as usize & 0xf).wrapping_sub(1);
        self.0 >>= 4;
        KINDS.get(first).copied()
    }
}

/// One argument of a message.
///
/// # Invariants
///
/// If `kind` is [`Kind::Text`], `text` and `number` are the parts of a `&'a [u8]`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Value<'a> {
    text: *const u8,
    number: u64,
    kind: Kind,
    _text: PhantomData<&'a [u8]>,
}

impl<'a> Value<'a> {
    #[inline(always)]
    fn new(kind: Kind, number: u64) -> Self {
        // INVARIANT: No caller passes `Kind::Text`.
        Self {
            text: ptr::null(),
            number,
            kind,
            _text: PhantomData,
        }
    }

    /// Any bytes. Those that are not printable ASCII print as `\xNN`.
    #[inline(always)]
    pub fn of_text(text: &'a [u8]) -> Self {
        // INVARIANT: These are the parts of `text`.
        Self {
            text: text.as_ptr(),
            number: text.len() as u64,
            kind: Kind::Text,
            _text: PhantomData,
        }
    }

    /// Returns how it prints.
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Returns its bits, or the length of its text.
    #[inline(always)]
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Returns its text, if it is one.
    #[inline(always)]
    pub fn text(&self) -> Option<&'a [u8]> {
        // SAFETY: This is called only for `Kind::Text`, for which `of_text` has taken `text` and
        // `number` from a `&'a [u8]`.
        let text = || unsafe { core::slice::from_raw_parts(self.text, self.number as usize) };
        (self.kind == Kind::Text).then(text)
    }
}

/// What [`prf!`](crate::prf!) takes as an argument.
pub trait Argument {
    /// Returns what is to be recorded.
    fn value(&self) -> Value<'_>;
}

macro_rules! arguments {
    ($($($type:ty),+ => |$this:ident| $value:expr;)+) => {
        $($(impl Argument for $type {
            #[inline(always)]
            fn value(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        })+)+
    };
}

arguments! {
    u8 => |n| Value::new(Kind::U8, (*n).into());
    u16 => |n| Value::new(Kind::U16, (*n).into());
    u32 => |n| Value::new(Kind::U32, (*n).into());
    u64 => |n| Value::new(Kind::U64, *n);
    usize => |n| Value::new(Kind::U64, *n as u64);
    i8 => |n| Value::new(Kind::I8, *n as u64);
    i16 => |n| Value::new(Kind::I16, *n as u64);
    i32 => |n| Value::new(Kind::I32, *n as u64);
    i64, isize => |n| Value::new(Kind::I64, *n as u64);
    bool => |flag| Value::new(Kind::Bool, (*flag).into());
    Token => |token| Value::new(Kind::Token, token.0);
    [u8] => |text| Value::of_text(text);
    str => |text| Value::of_text(text.as_bytes());
    CStr => |text| Value::of_text(text.to_bytes());
}

impl<T: Argument + ?Sized> Argument for &T {
    #[inline(always)]
    fn value(&self) -> Value<'_> {
        T::value(self)
    }
}
