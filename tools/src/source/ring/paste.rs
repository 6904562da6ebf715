// SPDX-License-Identifier: GPL-2.0

//! Finding an event behind a prompt or quoting, and joining one that was wrapped.

use super::line::{self, has_head, MAX_LINE};
use crate::{model::ring::Line, source::text};
use quoted_printable::ParseMode;

/// The most lines that one event may have been wrapped into.
const MAX_PIECES: u64 = 32;
/// The widths, with the final `=`, at which quoted-printable text is broken.
const SOFT_BREAK: std::ops::RangeInclusive<usize> = 72..=76;
/// Mailers break lines before this column, and terminals seldom do.
const TERMINAL_WIDTH: usize = 80;

/// Finds where an event starts, after any prompt, quoting or indentation.
pub fn find_head(line: &str) -> Option<usize> {
    let line = line.as_bytes();
    let starts_number = |at: usize| at == 0 || !line[at - 1].is_ascii_digit();
    (0..line.len()).find(|&at| starts_number(at) && has_head(&line[at..]))
}

/// Drops up to `most` bytes of quoting and indentation.
#[inline]
pub fn unquote(line: &str, most: usize) -> &str {
    let quoting = (line.bytes().take(most)).take_while(|byte| b"> |".contains(byte));
    &line[quoting.count()..]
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
    spaced: String,
    /// At any column, by a terminal.
    glued: String,
    /// By quoted-printable encoding: the lines, and what they stand for.
    encoded: Option<String>,
    decoded: String,
}

impl Wrapped {
    /// Starts with line number `first`, whose event begins at `indent`.
    pub fn new(first: u64, line: &str, indent: usize) -> Self {
        let piece = &line[indent..];
        let is_encoded = line.ends_with('=') && SOFT_BREAK.contains(&line.len());
        Self {
            first,
            pieces: 1,
            indent,
            width: line.len(),
            spaced: piece.trim_ascii_end().into(),
            glued: piece.into(),
            encoded: is_encoded.then(|| piece.into()),
            decoded: String::new(),
        }
    }

    pub fn has_room(&self, line: &str) -> bool {
        self.pieces < MAX_PIECES && self.glued.len() + line.len() <= MAX_LINE
    }

    /// Adds a line, and returns the whole if that completes it.
    pub fn add(&mut self, line: &str) -> Option<Line<'_>> {
        self.pieces += 1;
        self.spaced += " ";
        self.spaced += unquote(line, usize::MAX).trim_ascii_end();
        self.glued += unquote(line, self.indent);
        if let Some(encoded) = &mut self.encoded {
            encoded.extend(["\n", line]);
            let bytes = quoted_printable::decode(encoded, ParseMode::Robust).unwrap_or_default();
            self.decoded = text::clean(&text::decode(&bytes)).replace('\n', "");
        }
        // After a break within the message both read well, so the likelier goes first.
        let mut joins = [&self.decoded, &self.spaced, &self.glued];
        if self.width >= TERMINAL_WIDTH {
            joins.swap(1, 2);
        }
        joins.into_iter().find_map(|join| line::parse(join))
    }
}
