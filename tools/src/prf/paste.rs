// SPDX-License-Identifier: GPL-2.0

//! Undoing what terminals, mailers and editors do to a line.

use super::{
    input::MAX_LINE,
    line::{has_head, Event},
};

/// The most lines that one event may have been wrapped into.
const MAX_PIECES: u64 = 32;
/// The widths, with the final `=`, at which quoted-printable text is broken.
const SOFT_BREAK: std::ops::RangeInclusive<usize> = 72..=76;
/// Mailers break lines before this column, and terminals seldom do.
const TERMINAL_WIDTH: usize = 80;

/// Puts `line` into `clean` without escape sequences or invisible characters, and with plain spaces.
pub fn clean(line: &[u8], clean: &mut Vec<u8>) {
    clean.clear();
    let mut text = String::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|&latin1| char::from(latin1)));
    }
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => skip_escape(&mut chars),
            // The zeros are those of UTF-16 without a byte order mark.
            '\0' | '\x07' | '\x0f' | '\x1a' | '\u{200b}' | '\u{feff}' => {}
            '\u{2010}'..='\u{2014}' | '\u{2212}' => clean.push(b'-'),
            c if c.is_whitespace() => clean.push(b' '),
            c => clean.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}

/// Skips what follows ESC, by the grammar of ECMA-48.
fn skip_escape(chars: &mut std::str::Chars<'_>) {
    match chars.next() {
        Some('[') => drop(chars.find(|c| ('@'..='~').contains(c))),
        Some(']') => {
            if chars.find(|c| matches!(c, '\x07' | '\x1b')) == Some('\x1b') {
                chars.next();
            }
        }
        Some(' '..='/') => drop(chars.find(|c| ('0'..='~').contains(c))),
        _ => {}
    }
}

/// Finds where an event starts, after any prompt, quoting or indentation.
pub fn find_head(line: &[u8]) -> Option<usize> {
    let starts_number = |at: usize| at == 0 || !line[at - 1].is_ascii_digit();
    (0..line.len()).find(|&at| starts_number(at) && has_head(&line[at..]))
}

/// Drops up to `most` bytes of quoting and indentation.
pub fn unquote(line: &[u8], most: usize) -> &[u8] {
    let quoting = line
        .iter()
        .take(most)
        .take_while(|byte| b"> |".contains(byte));
    &line[quoting.count()..]
}

/// Appends a line of quoted-printable text.
fn decode(line: &[u8], decoded: &mut Vec<u8>) {
    let mut rest = line.strip_suffix(b"=").unwrap_or(line);
    while let [first, after @ ..] = rest {
        let code = after.get(..2).filter(|_| *first == b'=');
        let byte =
            code.and_then(|code| u8::from_str_radix(std::str::from_utf8(code).ok()?, 16).ok());
        decoded.push(byte.unwrap_or(*first));
        rest = &after[if byte.is_some() { 2 } else { 0 }..];
    }
}

/// The pieces so far of an event that was wrapped, joined in each way that it may have been broken.
pub struct Wrapped {
    /// The number of its first line.
    pub first: u64,
    pub pieces: u64,
    indent: usize,
    /// The length of its first line.
    width: usize,
    /// At a space, by a mailer.
    spaced: Vec<u8>,
    /// At any column, by a terminal.
    glued: Vec<u8>,
    /// By quoted-printable encoding.
    decoded: Option<Vec<u8>>,
}

impl Wrapped {
    /// Starts with line number `first`, whose event begins at `indent`.
    pub fn new(first: u64, line: &[u8], indent: usize) -> Self {
        let piece = &line[indent..];
        let encoded = line.ends_with(b"=") && SOFT_BREAK.contains(&line.len());
        Self {
            first,
            pieces: 1,
            indent,
            width: line.len(),
            spaced: piece.trim_ascii_end().into(),
            glued: piece.into(),
            decoded: encoded.then(|| {
                let mut decoded = Vec::new();
                decode(piece, &mut decoded);
                decoded
            }),
        }
    }

    pub fn has_room(&self, line: &[u8]) -> bool {
        self.pieces < MAX_PIECES && self.glued.len() + line.len() <= MAX_LINE
    }

    /// Adds a line, and returns the event if that completes it.
    pub fn add(&mut self, line: &[u8]) -> Option<Event<'_>> {
        self.pieces += 1;
        self.spaced.push(b' ');
        self.spaced
            .extend(unquote(line, usize::MAX).trim_ascii_end());
        self.glued.extend(unquote(line, self.indent));
        if let Some(decoded) = &mut self.decoded {
            decode(line, decoded);
            clean(&std::mem::take(decoded), decoded);
        }
        // After a break within the message both read well, so the likelier goes first.
        let mut joins = [&self.spaced, &self.glued];
        if self.width >= TERMINAL_WIDTH {
            joins.reverse();
        }
        let joins = self.decoded.iter().chain(joins);
        joins.map(Vec::as_slice).find_map(Event::parse)
    }
}
