// SPDX-License-Identifier: GPL-2.0

//! Lines of `key=value` fields, which both people and programs can read.

use core::fmt::{self, Display, Write};
use support::text::Text;

/// Something that may have a value to print.
pub(crate) trait Value {
    fn put(&self, text: &mut Text, key: &str) -> fmt::Result;
}

/// Printed as it is: a number, a truth value, or a name of our own.
pub(crate) struct Bare<T>(pub(crate) T);
/// Printed in quotes.
pub(crate) struct Quoted<T>(pub(crate) T);

impl<T: Display> Value for Bare<T> {
    fn put(&self, text: &mut Text, key: &str) -> fmt::Result {
        write!(text, " {key}={}", self.0)
    }
}

impl<T: Display> Value for Quoted<T> {
    fn put(&self, text: &mut Text, key: &str) -> fmt::Result {
        write!(text, " {key}=\"{}\"", self.0)
    }
}

impl<T: Value> Value for Option<T> {
    fn put(&self, text: &mut Text, key: &str) -> fmt::Result {
        self.as_ref().map_or(Ok(()), |value| value.put(text, key))
    }
}

/// Numbers or names of our own, with commas between them.
pub(crate) struct Words<'a, T>(pub(crate) &'a [T]);

impl<T: Display> Display for Words<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = self.0.iter().enumerate();
        words.try_for_each(|(i, word)| write!(f, "{}{word}", if i == 0 { "" } else { "," }))
    }
}

/// An address, in hexadecimal.
pub(crate) struct Address(pub(crate) u64);

impl Value for Address {
    fn put(&self, text: &mut Text, key: &str) -> fmt::Result {
        write!(text, " {key}={:#x}", self.0)
    }
}

impl Value for &[u8] {
    fn put(&self, text: &mut Text, key: &str) -> fmt::Result {
        write!(text, " {key}=\"")?;
        self.iter()
            .try_for_each(|byte| write!(text, "{byte:02x}"))?;
        text.write_char('"')
    }
}

impl Value for &[u32] {
    fn put(&self, text: &mut Text, key: &str) -> fmt::Result {
        write!(text, " {key}=[{}]", Words(self))
    }
}

/// Writes `key = value` pairs. Plain `=` prints bare, `?=` prints bare if it is `Some`, and `:=`
/// takes any [`Value`].
macro_rules! fields {
    ($text:expr $(,)?) => {};
    ($text:expr, $key:literal = $value:expr $(, $($rest:tt)*)?) => {
        fields!($text, $key := Bare($value) $(, $($rest)*)?);
    };
    ($text:expr, $key:literal ?= $value:expr $(, $($rest:tt)*)?) => {
        fields!($text, $key := $value.map(Bare) $(, $($rest)*)?);
    };
    ($text:expr, $key:literal := $value:expr $(, $($rest:tt)*)?) => {
        $value.put($text, $key)?;
        fields!($text $(, $($rest)*)?);
    };
}

/// Starts a line of a record, and writes [`fields!`] on it.
macro_rules! section {
    ($text:expr, $name:expr $(, $($fields:tt)*)?) => {
        write!($text, "\n  {}", $name)?;
        fields!($text $(, $($fields)*)?);
    };
}

pub(crate) use {fields, section};
