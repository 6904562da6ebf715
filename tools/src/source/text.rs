// SPDX-License-Identifier: GPL-2.0

//! The one way in for text, however it was saved or pasted.

use std::borrow::Cow;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

/// Decodes UTF-8, or what a byte order mark names, and ends every line with LF alone.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // No format has a carriage return of its own.
    match text.contains('\r') {
        true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
        false => text,
    }
}

/// Whether `c` is a control or format character, which can steer a terminal or change how its
/// neighbours read.
pub fn is_invisible(c: char) -> bool {
    use GeneralCategory::{Format, LineSeparator, ParagraphSeparator};

    c.is_control()
        || (!c.is_ascii()
            && matches!(
                c.general_category(),
                Format | LineSeparator | ParagraphSeparator
            ))
}

/// Whether `c` shows nothing, like a space, a stray byte order mark or the zeros that a crash leaves.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || is_invisible(c)
}

/// Whether there is only printable ASCII and line ends.
///
/// The compiler vectorises this form. With comparisons it may not, and the analyser takes twice as
/// long.
pub fn is_plain(text: &[u8]) -> bool {
    let beyond = |byte: u8| byte.wrapping_sub(b' ').saturating_sub(b'~' - b' ');
    let odd = |byte: u8| beyond(byte).min(byte ^ b'\n').min(byte ^ b'\r');
    text.iter().fold(0, |any, &byte| any | odd(byte)) == 0
}

/// Undoes what terminals and editors do to text that was ASCII.
///
/// Escape sequences and invisible characters go, and spaces and dashes become plain. So does what
/// could not be decoded, which in such text is the no-break space of an 8-bit character set.
pub fn clean(text: &str) -> Cow<'_, str> {
    const MINUS: char = '\u{2212}';

    if is_plain(text.as_bytes()) {
        return text.into();
    }
    let plain = |c: char| match c {
        ' '..='~' | '\n' => Some(c),
        _ if c.is_whitespace() || c == char::REPLACEMENT_CHARACTER => Some(' '),
        _ if c == MINUS || c.general_category() == GeneralCategory::DashPunctuation => Some('-'),
        _ => (!is_invisible(c)).then_some(c),
    };
    let mut clean = String::with_capacity(text.len());
    // Line by line, so that an escape sequence that was cut off takes no more than its own.
    for line in text.split('\n') {
        let pieces = anstream::adapter::strip_str(line);
        clean.extend(pieces.flat_map(str::chars).filter_map(plain));
        clean.push('\n');
    }
    clean.pop();
    clean.into()
}

/// Reads a number in decimal, or in hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        let marked = "\u{feff}nœud\r\na\rb\n";
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
        let forms: [Vec<u8>; 3] = [
            marked.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in forms {
            assert_eq!(decode(&bytes), "nœud\na\nb\n");
        }
    }

    #[test]
    fn cleaning_leaves_what_shows() {
        let pasted = "\u{feff}\x1b[1;31ma\x1b[m\u{a0}\u{2013}\t\u{200b}\u{ad}é\0\x1a\n\n";
        assert_eq!(clean(pasted), "a - é\n\n");
        assert_eq!(clean("a\x1b]0;cut off\nb"), "a\nb");
    }
}
