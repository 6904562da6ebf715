// SPDX-License-Identifier: GPL-2.0

//! The text of another module's message.

use crate::{
    record::{self, View},
    sites::Site,
};
use core::fmt::{self, Write};
use prf::{
    format::{self, Field, Piece},
    Kind, MAX_MESSAGE,
};
use support::identity::Hasher;

/// Bytes that are cut off at `N`.
struct Buffer<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Buffer<N> {
    const EMPTY: Self = Self {
        bytes: [0; N],
        length: 0,
    };

    fn push(&mut self, bytes: &[u8]) {
        for (to, from) in self.bytes.iter_mut().skip(self.length).zip(bytes) {
            *to = *from;
            self.length = self.length.saturating_add(1);
        }
    }

    fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }
}

impl<const N: usize> Write for Buffer<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// Returns what a token prints as.
pub(crate) fn handle(hasher: &Hasher, bits: u64) -> u32 {
    match record::token(bits) {
        0 => 0,
        token => hasher.hash(token),
    }
}

/// A message, which prints with `\xNN` in place of all that is not printable ASCII.
pub(crate) struct Message(Buffer<MAX_MESSAGE>);

impl Message {
    pub(crate) fn new(site: &Site, record: &mut View<'_>, hasher: &Hasher) -> Self {
        let mut message = Self(Buffer::EMPTY);
        let (mut rest, mut kinds) = (site.format.as_bytes(), site.signature);
        while let Some((piece, after)) = format::split(rest) {
            match piece {
                Piece::Byte(byte) => message.0.push(&[byte]),
                Piece::Field(field) => {
                    let next = kinds.next();
                    next.and_then(|kind| message.argument(field, kind, record, hasher));
                }
            }
            rest = after;
        }
        message
    }

    fn argument(
        &mut self,
        field: Field,
        kind: Kind,
        record: &mut View<'_>,
        hasher: &Hasher,
    ) -> Option<()> {
        if kind == Kind::Text {
            self.pad(field, b'<', &[record.text()?]);
            return Some(());
        }
        let [word] = record.words()?;
        // Both are as wide as the argument was.
        let (signed, bits) = match kind {
            Kind::U8 => (None, (word as u8).into()),
            Kind::U16 => (None, (word as u16).into()),
            Kind::U32 => (None, (word as u32).into()),
            Kind::I8 => (Some((word as i8).into()), (word as u8).into()),
            Kind::I16 => (Some((word as i16).into()), (word as u16).into()),
            Kind::I32 => (Some((word as i32).into()), (word as u32).into()),
            Kind::I64 => (Some(word as i64), word),
            _ => (None, word),
        };
        let mut text = Buffer::<64>::EMPTY;
        let (lead, written): (&[u8], _) = match (kind, field.radix) {
            (Kind::Bool, _) => (b"", write!(text, "{}", word != 0)),
            (Kind::Byte, _) => {
                text.push(&[word as u8]);
                (b"", Ok(()))
            }
            (Kind::Token, _) => (b"", write!(text, "{:016x}", handle(hasher, word))),
            (_, b'x') => (b"0x", write!(text, "{bits:x}")),
            (_, b'X') => (b"0x", write!(text, "{bits:X}")),
            (_, b'o') => (b"0o", write!(text, "{bits:o}")),
            (_, b'b') => (b"0b", write!(text, "{bits:b}")),
            _ => (
                b"",
                write!(text, "{}", signed.map_or(bits, i64::unsigned_abs)),
            ),
        };
        written.ok()?;

        let sign: &[u8] = match signed {
            Some(..0) if field.radix == 0 => b"-",
            _ if field.plus => b"+",
            _ => b"",
        };
        let lead = if field.prefix { lead } else { b"" };
        let usual = if kind == Kind::Bool { b'<' } else { b'>' };
        self.pad(field, usual, &[sign, lead, text.as_bytes()]);
        Some(())
    }

    /// Appends `parts` at the field's width. Zeroes go before the last of them.
    fn pad(&mut self, field: Field, usual_align: u8, parts: &[&[u8]]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let (fill, before) = match (field.align, usual_align) {
            (_, b'>') if field.zeroes => (b'0', parts.len().saturating_sub(1)),
            (b'<', _) | (0, b'<') => (b' ', parts.len()),
            _ => (b' ', 0),
        };
        for n in 0..=parts.len() {
            if n == before {
                (length..field.width.into()).for_each(|_| self.0.push(&[fill]));
            }
            self.0.push(parts.get(n).copied().unwrap_or_default());
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SDP passed the formats of its printk()s here too.
        let text = self.0.as_bytes();
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        text.iter().try_for_each(|&byte| match byte {
            b' '..=b'~' => f.write_char(byte.into()),
            _ => write!(f, "\\x{byte:02x}"),
        })
    }
}
