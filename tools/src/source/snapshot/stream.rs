// SPDX-License-Identifier: GPL-2.0

//! One writer's lines, which may change between the kernel's text and any form of JSON.

use super::{
    json::{add_json, RECORD_FORMAT},
    listing::Listing,
    text::{add_block, starts_block, RECORD_START},
};
use crate::source::text::is_invisible;
use anyhow::Result;
use std::mem;

/// The kernel's records have at most 24 KiB.
const MAX_BLOCK_LINES: usize = 10_000;
/// How each line of `snap watch` begins.
const LINE_START: &str = "{\"format\"";

/// Indented JSON, or a list, which is taken apart so that only one record of it is held at a time.
struct Nested {
    /// 1 for a list, whose records begin at that depth.
    base: usize,
    depth: usize,
    count: u64,
    text: String,
}

#[derive(Default)]
enum State {
    #[default]
    Between,
    Block(Vec<String>),
    Nested(Nested),
}

pub struct Stream<'a> {
    file: &'a str,
    /// For the records that name none.
    host: Option<String>,
    state: State,
    /// The line at which that state began.
    start: u64,
    /// Whether any line was of a known form.
    pub found: bool,
    /// Whether the last line may be the start of a record's first.
    cut: bool,
}

impl<'a> Stream<'a> {
    pub fn new(file: &'a str, host: Option<&str>) -> Self {
        Self {
            file,
            host: host.map(Into::into),
            state: State::Between,
            start: 0,
            found: false,
            cut: false,
        }
    }

    /// Takes a line that is trimmed, and not empty.
    pub fn add(&mut self, listing: &mut Listing, number: u64, line: &str) -> Result<()> {
        let is_json =
            line.starts_with('{') || line.starts_with("[{") || ["[", "[]"].contains(&line);
        let begins = match &self.state {
            State::Nested(nested) => nested.depth > nested.base && line.starts_with(LINE_START),
            _ => is_json,
        };
        self.cut = RECORD_START.starts_with(line) && line != RECORD_START;
        if begins || starts_block(line) {
            self.end(listing)?;
            (self.start, self.found) = (number, true);
            self.state = match line.as_bytes()[0] {
                b'{' if line != "{" => {
                    self.add_line(listing, line);
                    return Ok(());
                }
                first @ (b'{' | b'[') => State::Nested(Nested {
                    base: usize::from(first == b'['),
                    depth: 0,
                    count: 0,
                    text: String::new(),
                }),
                _ => State::Block(Vec::new()),
            };
        }
        match &mut self.state {
            State::Block(lines) => {
                lines.push(line.replace(|c: char| is_invisible(c) && !c.is_whitespace(), ""));
                if line == "end" || lines.len() == MAX_BLOCK_LINES {
                    self.end(listing)?;
                }
            }
            State::Nested(_) => self.add_nested(listing, line),
            State::Between if line.contains(RECORD_FORMAT) => {
                let why = "it is a record that has lost its start";
                listing.add_damage(self.file, format_args!("line {number}"), why);
            }
            State::Between if line.starts_with("outcome flushed=") => {
                listing.add_cut(self.file, format_args!("the record around line {number}"));
            }
            State::Between => {}
        }
        Ok(())
    }

    fn add_line(&self, listing: &mut Listing, line: &str) {
        let what = format_args!("line {}", self.start).to_string();
        let result = match serde_json::from_str(line) {
            Ok(value) => add_json(listing, value, self.host.as_deref()),
            Err(error) if error.is_eof() => return listing.add_cut(self.file, what),
            Err(error) => Err(error.into()),
        };
        if let Err(error) = result {
            listing.add_damage(self.file, what, error);
        }
    }

    fn add_nested(&mut self, listing: &mut Listing, line: &str) {
        let State::Nested(nested) = &mut self.state else {
            return;
        };
        // No string goes on past its line.
        let (mut quoted, mut escaped, mut from) = (false, false, 0);
        for (at, byte) in line.bytes().enumerate() {
            let before = nested.depth;
            match byte {
                _ if mem::take(&mut escaped) => {}
                b'\\' if quoted => escaped = true,
                b'"' => quoted = !quoted,
                b'{' | b'[' if !quoted => nested.depth += 1,
                b'}' | b']' if !quoted => nested.depth = before.saturating_sub(1),
                _ => {}
            }
            if before == nested.base && nested.depth > before {
                from = at;
            } else if nested.depth == nested.base && before > nested.base {
                let text = mem::take(&mut nested.text) + &line[from..=at];
                let value = serde_json::from_str(&text).map_err(Into::into);
                let result = value.and_then(|value| add_json(listing, value, self.host.as_deref()));
                nested.count += 1;
                if let Err(error) = result {
                    let what = match nested.base {
                        0 => format!("line {}", self.start),
                        _ => format!("record {} of the list at line {}", nested.count, self.start),
                    };
                    listing.add_damage(self.file, what, error);
                }
            }
        }
        if nested.depth > nested.base {
            nested.text.extend([&line[from..], "\n"]);
        } else if nested.depth == 0 {
            self.state = State::Between;
        }
    }

    /// Deals with what has been begun, since no more of it will come.
    fn end(&mut self, listing: &mut Listing) -> Result<()> {
        let (file, start) = (self.file, self.start);
        match mem::take(&mut self.state) {
            State::Between => {}
            State::Block(lines) => {
                let lines = lines.iter().map(String::as_str).collect();
                add_block(listing, lines, start, file, self.host.as_deref())?;
            }
            State::Nested(Nested { base: 0, .. }) => listing.add_cut(file, format!("line {start}")),
            State::Nested(Nested { count, .. }) => {
                let what = format!("the list at line {start}, after record {count},");
                listing.add_damage(file, what, "it is cut off");
            }
        }
        Ok(())
    }

    pub fn finish(&mut self, listing: &mut Listing) -> Result<()> {
        self.end(listing)?;
        if self.cut {
            listing.add_cut(self.file, "the last record");
        }
        Ok(())
    }
}
