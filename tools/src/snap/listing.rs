// SPDX-License-Identifier: GPL-2.0

//! A set of records, and the reader of the text that ib_qpsnap shows them in.

use super::facts::{Class, Facts, Record, Status};
use anyhow::{bail, ensure, Context, Result};
use serde_json::{Map, Value};
use std::collections::HashMap;

/// The version of the kernel's text that this reads.
const FORMAT: u64 = 1;

/// The two ends of one failure are no further apart, given clocks that are roughly in step.
const PEER_WINDOW_NS: u64 = 30_000_000_000;

#[derive(Default)]
pub struct Listing {
    /// The latest status of each host.
    pub statuses: Vec<Status>,
    pub records: Vec<Record>,
    /// What could not be read. The rest is still shown.
    pub damaged: Vec<String>,
}

/// Finds the record of a connection's other end.
pub struct Peers<'a>(HashMap<End<'a>, Vec<&'a Facts>>);

/// Our address and number, and the peer's. The numbers are TCP ports on iWARP, else QPNs.
type End<'a> = [(&'a str, u32); 2];

fn end(facts: &Facts) -> Option<End<'_>> {
    let path = &facts.path;
    let (ours, theirs) = match path.source_port.zip(path.destination_port) {
        Some((ours, theirs)) => (ours.into(), theirs.into()),
        None => (facts.qpn, facts.dest_qpn?),
    };
    Some([
        (path.source.as_deref()?, ours),
        (path.destination.as_deref()?, theirs),
    ])
}

impl<'a> Peers<'a> {
    pub fn of(&self, facts: &Facts) -> Option<&'a Facts> {
        let [ours, theirs] = end(facts)?;
        let map: &HashMap<End<'_>, Vec<&'a Facts>> = &self.0;
        let apart = |peer: &Facts| peer.wall_ns.abs_diff(facts.wall_ns);
        let candidates = map.get(&[theirs, ours])?.iter().copied();
        let near =
            candidates.filter(|&peer| !std::ptr::eq(peer, facts) && apart(peer) < PEER_WINDOW_NS);
        near.min_by_key(|peer| apart(peer))
    }
}

impl Listing {
    pub fn peers(&self) -> Peers<'_> {
        let mut ends = HashMap::<_, Vec<_>>::new();
        for facts in self.records.iter().map(|record| &record.facts) {
            if let Some(end) = end(facts).filter(|_| facts.class == Class::Failure) {
                ends.entry(end).or_default().push(facts);
            }
        }
        Peers(ends)
    }

    /// Fails if some of the input could not be read.
    pub fn damage(&self) -> Result<()> {
        match self.damaged.as_slice() {
            [] => Ok(()),
            [only] => bail!("{only}"),
            [first, rest @ ..] => bail!("{first}; and {} more like it", rest.len()),
        }
    }

    pub fn add_status(&mut self, fields: Map<String, Value>) -> Result<()> {
        let status: Status = serde_json::from_value(fields.into())?;
        self.statuses.retain(|old| old.host != status.host);
        self.statuses.push(status);
        Ok(())
    }

    /// Adds what the kernel's text holds. Returns whether that ended in the middle of a record.
    pub fn add_text(&mut self, text: &str, host: Option<&str>) -> Result<bool> {
        let start = |fields: &str| {
            let mut block = Map::new();
            parse_fields(fields, &mut block)?;
            block.extend(host.map(|host| ("host".into(), host.into())));
            anyhow::Ok(block)
        };
        // The open block, and whether it is the status.
        let mut open: Option<(Map<String, Value>, bool)> = None;
        // Only whole lines count, but the last needs no line end if it closes a record.
        let whole = match text.rsplit_once('\n') {
            Some((whole, rest)) if rest.trim() != "end" => whole,
            _ => text,
        };
        for (index, line) in whole.lines().enumerate() {
            let line = line.trim();
            let (name, fields) = line.split_once(' ').unwrap_or((line, ""));
            let mut step = || {
                let starts = match name {
                    "status" if fields.starts_with("format=") => Some(true),
                    "snapshot" if fields.starts_with("id=") => Some(false),
                    _ => None,
                };
                match (starts, open.take()) {
                    (Some(_), Some((_, false))) => bail!("the record before this has no end"),
                    (Some(status), before) => {
                        before
                            .map(|(block, _)| self.add_status(block))
                            .transpose()?;
                        let block = start(fields)?;
                        let format = block
                            .get("format")
                            .and_then(Value::as_u64)
                            .unwrap_or(FORMAT);
                        ensure!(format == FORMAT, "format {format} needs a newer rdmadiag");
                        open = Some((block, status));
                    }
                    (None, Some((block, false))) if name == "end" => {
                        self.records.push(Record::new(block)?);
                    }
                    (None, Some((mut block, status))) => {
                        if fields.contains('=') {
                            parse_fields(fields, section(&mut block, name)?)?;
                        }
                        open = Some((block, status));
                    }
                    // A title, or a prompt that was pasted along.
                    (None, None) => {}
                }
                Ok(())
            };
            step().with_context(|| format!("line {}", index + 1))?;
        }
        match open {
            Some((block, true)) => self.add_status(block).map(|()| false),
            other => Ok(other.is_some()),
        }
    }
}

/// Returns the object that a line's name stands for: `a.b` nests, and `a[]` appends.
fn section<'a>(
    block: &'a mut Map<String, Value>,
    name: &str,
) -> Result<&'a mut Map<String, Value>> {
    ensure!(name.len() <= 64, "a name is too long");
    name.split('.').try_fold(block, |parent, part| {
        let child = match part.strip_suffix("[]") {
            None => Some(parent.entry(part).or_insert_with(|| Map::new().into())),
            Some(part) => {
                let list = parent
                    .entry(part)
                    .or_insert_with(|| Value::Array(Vec::new()));
                list.as_array_mut().and_then(|list| {
                    list.push(Map::new().into());
                    list.last_mut()
                })
            }
        };
        child
            .and_then(Value::as_object_mut)
            .with_context(|| format!("{name} is given twice"))
    })
}

fn parse_fields(mut text: &str, into: &mut Map<String, Value>) -> Result<()> {
    while !text.is_empty() {
        let (key, rest) = text
            .split_once('=')
            .with_context(|| format!("no value in {text:?}"))?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => {
                let (value, rest) = quoted.split_once('"').context("a quote is not closed")?;
                (unescape(value).into(), rest)
            }
            None => {
                let (value, rest) = rest.split_once(' ').unwrap_or((rest, ""));
                (bare(value), rest)
            }
        };
        into.insert(key.into(), value);
        text = rest.trim_start();
    }
    Ok(())
}

/// Numbers, truth values and lists are written as in JSON, but for addresses.
fn bare(word: &str) -> Value {
    let hex = word
        .strip_prefix("0x")
        .and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let value = hex.map(Value::from).or_else(|| word.parse().ok());
    value.unwrap_or_else(|| word.into())
}

/// Undoes the kernel's `\xNN`.
pub fn unescape(text: &str) -> String {
    let mut parts = text.split("\\x");
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok())
        {
            Some(byte) => bytes.extend([&[byte], &part.as_bytes()[2..]].concat()),
            None => bytes.extend([b"\\x", part.as_bytes()].concat()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn values_keep_their_types() {
        let mut fields = Map::new();
        let line =
            r#"a=18446744073709551615 b=-4 c=0x10 d=RTS e="12" f=[1,2] g=true h="x y=\x22\x1b""#;
        parse_fields(line, &mut fields).unwrap();
        let expected = json!({"a": u64::MAX, "b": -4, "c": 16, "d": "RTS", "e": "12", "f": [1, 2],
            "g": true, "h": "x y=\"\u{1b}"});
        assert_eq!(Value::from(fields), expected);
    }

    #[test]
    fn escaped_utf8_comes_back_and_other_bytes_are_replaced() {
        assert_eq!(
            unescape(r"caf\xc3\xa9 \xff \x5cx41 \xzz"),
            "café \u{fffd} \\x41 \\xzz"
        );
    }

    #[test]
    fn names_nest_and_append() {
        let mut block = Map::new();
        for (name, fields) in [
            ("sq", "n=2"),
            ("sq.e[]", "i=1"),
            ("sq.e[]", "i=2"),
            ("sq", "m=3"),
        ] {
            parse_fields(fields, section(&mut block, name).unwrap()).unwrap();
        }
        assert!(section(&mut block, "sq.n").is_err());
        assert_eq!(
            Value::from(block),
            json!({"sq": {"n": 2, "e": [{"i": 1}, {"i": 2}], "m": 3}})
        );
    }
}
