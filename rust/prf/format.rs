// SPDX-License-Identifier: GPL-2.0

//! The formats of messages, which the compiler checks and sdpprf reads with the same parser.
//!
//! A field is `{}` or `{:[<>][+][#][0][WIDTH][xXob]}`. `{{` and `}}` are braces.

use crate::value::Signature;

/// The most bytes that a format can have.
pub const MAX_FORMAT: usize = 320;

/// How one argument is to print.
#[derive(Clone, Copy)]
pub struct Field {
    /// `<`, `>`, or 0 for what suits the argument.
    pub align: u8,
    /// Whether a number that is not negative gets a sign.
    pub plus: bool,
    /// Whether a number gets the prefix of its radix.
    pub prefix: bool,
    /// Whether a number is padded with zeroes.
    pub zeroes: bool,
    /// The least number of bytes.
    pub width: u8,
    /// `x`, `X`, `o`, `b`, or 0 for decimal.
    pub radix: u8,
}

/// A part of a format.
#[derive(Clone, Copy)]
pub enum Piece {
    /// A byte that stands for itself.
    Byte(u8),
    /// The next argument.
    Field(Field),
}

/// Takes the first byte off `text` if it is one of `choices`; else gives 0.
#[inline]
const fn take<'a>(text: &'a [u8], mut choices: &[u8]) -> (u8, &'a [u8]) {
    while let ([first, rest @ ..], [choice, others @ ..]) = (text, choices) {
        if *first == *choice {
            return (*first, rest);
        }
        choices = others;
    }
    (0, text)
}

#[inline]
const fn field(text: &[u8]) -> Option<(Piece, &[u8])> {
    let (align, text) = take(text, b"<>");
    let (plus, text) = take(text, b"+");
    let (prefix, text) = take(text, b"#");
    let (zeroes, mut text) = take(text, b"0");
    let mut width = 0u32;
    while let ([digit @ b'0'..=b'9', rest @ ..], ..=255) = (text, width) {
        width = width.wrapping_mul(10).wrapping_add((*digit & 0xf) as u32);
        text = rest;
    }
    let (radix, [b'}', rest @ ..]) = take(text, b"xXob") else {
        return None;
    };
    let field = Field {
        align,
        plus: plus != 0,
        prefix: prefix != 0,
        zeroes: zeroes != 0,
        width: width as u8,
        radix,
    };
    match width {
        ..=255 => Some((Piece::Field(field), rest)),
        _ => None,
    }
}

/// Returns the first piece and what follows it, or [`None`] at the end or at a mistake.
#[inline]
pub const fn split(format: &[u8]) -> Option<(Piece, &[u8])> {
    match format {
        [byte @ b'{', b'{', rest @ ..] | [byte @ b'}', b'}', rest @ ..] => {
            Some((Piece::Byte(*byte), rest))
        }
        [b'{', b':', rest @ ..] => field(rest),
        [b'{', rest @ ..] if matches!(rest, [b'}', ..]) => field(rest),
        [b'{' | b'}', ..] | [] => None,
        [byte, rest @ ..] => Some((Piece::Byte(*byte), rest)),
    }
}

/// Whether `format` is well formed, within the limits, and has a field for each argument.
#[inline]
pub const fn fits(format: &str, arguments: usize) -> bool {
    let (mut rest, mut fields) = (format.as_bytes(), 0usize);
    while let Some((piece, after)) = split(rest) {
        fields = fields.wrapping_add(matches!(piece, Piece::Field(_)) as usize);
        rest = after;
    }
    rest.is_empty()
        && format.len() <= MAX_FORMAT
        && fields == arguments
        && arguments <= Signature::MAX_ARGUMENTS
}
