// SPDX-License-Identifier: GPL-2.0

//! One line of the log: `INDEX: [SECONDS.MICROS] MESSAGE - [PID{CPU} LOCAL:REMOTE] skb: BUFFER SITE`.
//!
//! The time may have nine decimals. `{CPU}` is optional, and any run of spaces may have shrunk to one. The head is read from the left
//! and the tail from the right, so the message may hold anything.

use crate::model::ring::{Line, Ports};

/// A message of 255 bytes, all escaped, fits with room to spare.
pub const MAX_LINE: usize = 4096;
/// What a ring with no events says.
pub const EMPTY: &str = "No performance logs";
/// How the answer to a query begins.
pub const ANSWER: &str = "query format=";
/// The digits of a buffer on a 64-bit kernel.
const FULL_WIDTH: usize = 16;

/// The text that is yet to be read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let count = self.0.iter().take_while(|&&byte| wanted(byte)).count();
        let taken;
        (taken, self.0) = self.0.split_at(count);
        taken
    }

    #[inline(always)]
    fn spaces(&mut self) -> &mut Self {
        while let [b' ', rest @ ..] = self.0 {
            self.0 = rest;
        }
        self
    }

    #[inline(always)]
    fn expect<const N: usize>(&mut self, text: &[u8; N]) -> Option<&mut Self> {
        let (start, rest) = self.0.split_first_chunk()?;
        (start == text).then(|| {
            self.0 = rest;
            self
        })
    }

    /// Reads from 1 to `most` decimal digits. Up to 19 fit the result.
    #[inline(always)]
    fn number(&mut self, most: usize) -> Option<u64> {
        let (mut count, mut value) = (0, 0_u64);
        while let Some(digit @ 0..=9) = self.0.get(count).map(|byte| byte.wrapping_sub(b'0')) {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            count += 1;
        }
        self.0 = &self.0[count..];
        (1..=most).contains(&count).then_some(value)
    }

    #[inline(always)]
    fn port(&mut self) -> Option<i64> {
        let sign = self.expect(b"-").map_or(1, |_| -1);
        Some(sign * self.number(10)? as i64)
    }

    /// Reads the index and the time.
    #[inline(always)]
    fn head(&mut self) -> Option<(u64, u64)> {
        let index = self.number(19)?;
        if self.spaces().expect(b": [").is_none() {
            self.expect(b":")?.spaces().expect(b"[")?;
        }
        let seconds = self.spaces().number(13)?;
        let (fraction, rest) = self.0.split_first_chunk()?;
        let nanos = match micros(fraction) {
            Some(micros) => {
                self.0 = rest;
                micros * 1000
            }
            None => self.nanos()?,
        };
        self.spaces();
        Some((
            index,
            seconds.checked_mul(1_000_000_000)?.checked_add(nanos)?,
        ))
    }

    /// Reads `.NANOS]`.
    fn nanos(&mut self) -> Option<u64> {
        let length = self.expect(b".")?.0.len();
        let nanos = self.number(9).filter(|_| length - self.0.len() == 9)?;
        self.expect(b"]").map(|_| nanos)
    }

    /// Reads a buffer's value and width.
    #[inline(always)]
    fn buffer(&mut self) -> Option<(u64, usize)> {
        if let Some((digits, rest @ [b' ', ..])) = self.0.split_first_chunk::<FULL_WIDTH>() {
            if let Some(value) = hex(digits) {
                self.0 = rest;
                return Some((value, FULL_WIDTH));
            }
        }
        // "(null)", and what a kernel prints before it can hash a pointer.
        if self.expect(b"(").is_some() {
            self.take_while(|byte| byte.is_ascii_lowercase() || byte == b'_');
            return self.expect(b")").map(|_| (0, FULL_WIDTH));
        }
        self.expect(b"0x");
        let digits = self.take_while(|byte| byte != b' ');
        let mut padded = [b'0'; FULL_WIDTH];
        padded[FULL_WIDTH.checked_sub(digits.len())?..].copy_from_slice(digits);
        Some((hex(&padded)?, digits.len()))
    }
}

/// Returns a word with `byte` in each place.
const fn each(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// Reads `.MICROS]` at once.
#[inline(always)]
fn micros(text: &[u8; 8]) -> Option<u64> {
    // This leaves each digit's value, between two zeros. Adding 0x76 to more than 9 sets the top bit.
    let value = u64::from_be_bytes(*text) ^ u64::from_be_bytes(*b".000000]");
    let too_large = (value | value.wrapping_add(each(0x76))) & each(0x80);
    if too_large | (value & 0xff00_0000_0000_00ff) != 0 {
        return None;
    }
    // Each pair of digits, in the low byte of 16 bits.
    let pairs = (value >> 8) + (value >> 16) * 10;
    let pair = |at: u32| (pairs >> at) & 0xff;
    Some(pair(32) * 10_000 + pair(16) * 100 + pair(0))
}

/// Reads eight hexadecimal digits at once. A loop over them took a tenth of the analyser's time.
#[inline(always)]
fn hex_word(word: u64) -> Option<u64> {
    // Adding 0x80 - N to an ASCII byte sets its top bit if it is at least N.
    let within = |word: u64, low: u8, high: u8| {
        word.wrapping_add(each(0x80 - low)) & !word.wrapping_add(each(0x7f - high))
    };
    let valid = (within(word, b'0', b'9') | within(word | each(0x20), b'a', b'f')) & !word;
    // Only letters have bit 6. Then close the gaps between the nibbles.
    let value = (word & each(0x0f)) + 9 * ((word >> 6) & each(1));
    let value = (value | (value >> 4)) & 0x00ff_00ff_00ff_00ff;
    let value = (value | (value >> 8)) & 0x0000_ffff_0000_ffff;
    (valid & each(0x80) == each(0x80)).then_some((value | (value >> 16)) & 0xffff_ffff)
}

#[inline(always)]
fn hex(digits: &[u8; FULL_WIDTH]) -> Option<u64> {
    let words = u128::from_be_bytes(*digits);
    Some((hex_word((words >> 64) as u64)? << 32) | hex_word(words as u64)?)
}

/// Drops trailing spaces, eight at a time through a message's padding.
#[inline(always)]
fn trim_end(mut text: &[u8]) -> &[u8] {
    while let Some((_, last)) = text.split_last_chunk() {
        let others = u64::from_le_bytes(*last) ^ each(b' ');
        if others != 0 {
            return &text[..text.len() - others.leading_zeros() as usize / 8];
        }
        text = &text[..text.len() - 8];
    }
    text.trim_ascii_end()
}

/// Whether `site` ends with a colon and a number.
#[inline(always)]
fn ends_with_line(site: &[u8]) -> bool {
    let digits = site
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    digits != 0 && site[..site.len() - digits].ends_with(b":")
}

/// Whether `text` starts with an index and a time.
pub fn has_head(text: &[u8]) -> bool {
    Cursor(text).head().is_some()
}

/// Reads a line that starts with its index. Inlined, it skips the columns that a caller ignores.
#[inline(always)]
pub fn parse(text: &str) -> Option<Line<'_>> {
    let text = text.trim_ascii_end();
    let mut cursor = Cursor(text.as_bytes());
    let head = cursor.head()?;
    let body = &text[text.len() - cursor.0.len()..];
    // Only a function's name can have a bracket after the one that is wanted.
    let mut at = body.len();
    loop {
        at = memchr::memrchr(b'[', &body.as_bytes()[..at])?;
        if let Some(line) = with_tail(head, body, at) {
            return Some(line);
        }
    }
}

/// Reads `body` as a message, and a tail that opens with the bracket `at`.
#[inline(always)]
fn with_tail((index, time): (u64, u64), body: &str, at: usize) -> Option<Line<'_>> {
    let mut tail = Cursor(&body.as_bytes()[at + 1..]);
    let place = |tail: &Cursor<'_>| body.len() - tail.0.len();
    let message = trim_end(match &body.as_bytes()[..at] {
        [message @ .., b'-', b' '] => message,
        before => before.trim_ascii_end().strip_suffix(b"-")?,
    });
    let pid = tail.number(10)?;
    let mut cpu = None;
    if tail.expect(b"{").is_some() {
        cpu = Some(tail.number(10)?);
        tail.expect(b"}")?;
    }
    let ports = match tail.spaces().expect(b"-1:-1") {
        Some(_) => Ports::NONE,
        None => Ports {
            local: tail.port()?,
            remote: tail.expect(b":")?.port()?,
        },
    };
    if tail.expect(b"] skb: ").is_none() {
        tail.expect(b"]")?.spaces().expect(b"skb:")?;
    }
    let (buffer, width) = tail.spaces().buffer()?;
    let mut site = &body[place(tail.spaces())..];
    // Without these checks, a buffer that was cut or broken in two would pass for another.
    if !ends_with_line(tail.0) || (width != FULL_WIDTH && tail.0.contains(&b' ')) {
        // Someone may have written a remark after it.
        site = &site[..tail.take_while(|byte| byte != b' ').len()];
        if !ends_with_line(site.as_bytes()) || tail.0.contains(&b'[') {
            return None;
        }
    }
    Some(Line {
        index,
        time,
        message: &body[..message.len()],
        pid,
        cpu,
        ports,
        buffer,
        width,
        site,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "7     : [   12.000034] a - [1 2:3] skb: 4 f:5    - [60{1} 70:80] skb: ffff8800deadbeef send:9";

    #[test]
    fn the_last_tail_counts() {
        let expected = Line {
            index: 7,
            time: 12_000_034_000,
            message: "a - [1 2:3] skb: 4 f:5",
            pid: 60,
            cpu: Some(1),
            ports: Ports {
                local: 70,
                remote: 80,
            },
            buffer: 0xffff_8800_dead_beef,
            width: 16,
            site: "send:9",
        };
        assert_eq!(parse(LINE), Some(expected));
    }

    #[test]
    fn buffers_in_every_spelling() {
        for (text, expected) in [
            ("          (null)", Some(0)),
            ("(____ptrval____)", Some(0)),
            ("0xffff8800DEADBEEF", Some(0xffff_8800_dead_beef)),
            ("c0ffee00", Some(0xc0ff_ee00)),
            ("1ffff8800deadbeef", None),
            ("ffff8800deadbeeg", None),
            ("ffff8800 deadbeef", None),
            ("", None),
        ] {
            let line = LINE.replace("ffff8800deadbeef", text);
            assert_eq!(parse(&line).map(|e| e.buffer), expected, "{text}");
        }
    }

    #[test]
    fn every_byte_in_every_place_reads_as_the_standard_library_reads_it() {
        for (place, byte) in (0..FULL_WIDTH).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut digits = *b"0123456789abcDEF";
            digits[place] = byte;
            let text = std::str::from_utf8(&digits).ok().filter(|_| byte != b'+');
            assert_eq!(
                hex(&digits),
                text.and_then(|text| u64::from_str_radix(text, 16).ok())
            );
        }
    }

    #[test]
    fn so_does_every_byte_of_a_fraction() {
        for (place, byte) in (0..8).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut fraction = *b".990199]";
            fraction[place] = byte;
            let text = std::str::from_utf8(&fraction).ok().filter(|_| byte != b'+');
            let digits = text.and_then(|text| text.strip_prefix('.')?.strip_suffix(']'));
            assert_eq!(
                micros(&fraction),
                digits.and_then(|digits| digits.parse().ok())
            );
        }
    }

    #[test]
    fn a_cut_line_is_no_event() {
        let line = "0     : [    0.000000]  - [1 -1:-1] skb: 00000000000000ab <[u8] as T>::f:9";
        assert_eq!(parse(line).map(|e| e.message), Some(""));
        assert!((0..line.len()).all(|end| parse(&line[..end]).is_none()));
    }

    #[test]
    fn times_that_do_not_fit_are_refused() {
        let exact = LINE.replace("12.000034", "12.000034567");
        assert_eq!(parse(&exact).map(|line| line.time), Some(12_000_034_567));
        for time in ["18446744074.000000", "1.00001", "1.0000001", "1.0000000001"] {
            assert_eq!(parse(&LINE.replace("12.000034", time)), None);
        }
    }
}
