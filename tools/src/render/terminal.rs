// SPDX-License-Identifier: GPL-2.0

//! Writing lines and JSON that may hold text that others chose.

use crate::source::text::is_invisible;
use anyhow::Result;
use serde::{ser::SerializeSeq, Serialize, Serializer};
use std::io::{self, Write};

/// Escapes control and format characters, so that a peer's or a process's text stays text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_invisible(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn say(out: &mut impl Write, line: &str) -> io::Result<()> {
    writeln!(out, "{}", printable(line).trim_end())
}

/// Tells of something on standard error.
pub fn warn(message: impl AsRef<str>) {
    let line = format!("rdmadiag: {}\n", printable(message.as_ref()));
    // There is nowhere to report a failure of this.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Escapes what JSON allows in a string but a terminal would obey. The value stays the same.
struct Escaping<'a, W>(&'a mut W);

impl<W: Write> Write for Escaping<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte <= b'~') {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
        // This is a piece of a string, and serde_json splits none within a character.
        let text = std::str::from_utf8(bytes).map_err(io::Error::other)?;
        for c in text.chars() {
            if is_invisible(c) {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    write!(self.0, "\\u{unit:04x}")?;
                }
            } else {
                write!(self.0, "{c}")?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(Escaping(out), value)?;
    Ok(writeln!(out)?)
}

/// Writes a list as [`json`] does, with only one item in memory at a time.
pub fn json_list<T: Serialize>(
    out: &mut impl Write,
    items: impl Iterator<Item = Result<T>>,
) -> Result<()> {
    let mut serializer = serde_json::Serializer::pretty(Escaping(out));
    let mut list = serializer.serialize_seq(None)?;
    for item in items {
        list.serialize_element(&item?)?;
    }
    list.end()?;
    Ok(writeln!(out)?)
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(Escaping(out), value)?;
    Ok(writeln!(out)?)
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn ordinary_text_is_kept() {
        let text = "node-7.example \"nœud\" 節点 \\";
        assert_eq!(printable(text), text);
    }

    #[test]
    fn steering_is_escaped() {
        assert_eq!(printable("a\x1b[2J\r\n\x7f"), r"a\u{1b}[2J\r\n\u{7f}");
        assert_eq!(printable("\u{9b}\u{202e}"), r"\u{9b}\u{202e}");
        assert_eq!(printable("\u{2066}\u{e0041}"), r"\u{2066}\u{e0041}");
    }
}
