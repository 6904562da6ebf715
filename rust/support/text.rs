// SPDX-License-Identifier: GPL-2.0

//! Bounded text, and names that stay text whatever bytes they hold.

use core::fmt::{self, Write};
use kernel::prelude::*;

/// Up to `N` bytes of a name that someone else chose.
///
/// It prints with `\xNN` in place of quotes, backslashes and all that is not printable ASCII.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name<const N: usize>(pub [u8; N]);

impl<const N: usize> Name<N> {
    /// The empty name.
    pub const EMPTY: Self = Self([0; N]);

    /// Copies a C string, cutting it to `N` bytes. A null pointer gives the empty name.
    ///
    /// # Safety
    ///
    /// `string` is null, or readable up to its NUL or for `N` bytes. Its bytes may be changing.
    #[inline]
    pub unsafe fn from_ptr(string: *const c_char) -> Self {
        let mut name = Self::EMPTY;
        if !string.is_null() {
            for (i, byte) in name.0.iter_mut().enumerate() {
                // SAFETY: `i < N`, and no NUL came before it.
                *byte = unsafe { string.add(i).read_volatile() };
                if *byte == 0 {
                    break;
                }
            }
        }
        name
    }

    /// Returns the bytes before the first NUL.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().iter().try_for_each(|&byte| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => f.write_char(byte.into()),
            _ => write!(f, "\\x{byte:02x}"),
        })
    }
}

impl<const N: usize> kernel::fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A buffer for [`write!`] that never grows. A write that does not fit fails.
pub struct Text(KVVec<u8>);

impl Text {
    /// Allocates room for at least `capacity` bytes.
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        Ok(Self(KVVec::with_capacity(capacity, GFP_KERNEL)?))
    }

    /// Returns what has been written.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns how many more bytes fit.
    pub fn room(&self) -> usize {
        self.0.capacity().saturating_sub(self.0.len())
    }

    /// Forgets what has been written.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Appends bytes that are already fit to show.
    pub fn push(&mut self, bytes: &[u8]) -> fmt::Result {
        if bytes.len() > self.room() {
            return Err(fmt::Error);
        }
        self.0
            .extend_from_slice(bytes, GFP_NOWAIT)
            .map_err(|_| fmt::Error)
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes())
    }
}
