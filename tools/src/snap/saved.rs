// SPDX-License-Identifier: GPL-2.0

//! Records in files: JSON Lines from `snap watch`, the JSON of `list` and `show`, or the kernel's text.

use super::{facts::Record, listing::Listing, parse};
use crate::{
    file::{self, name},
    print::warn,
};
use anyhow::{bail, ensure, Context, Result};
use serde::Serialize;
use serde_json::{Map, Value};
use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

/// The `format` of a record, and of the module's status.
pub const RECORD: &str = "rdmadiag-snapshot";
pub const STATUS: &str = "rdmadiag-snapshot-status";
/// Keys may be added without a new version.
pub const VERSION: u64 = 1;

const MAX_FILE: u64 = 512 << 20;

fn too_large() -> String {
    format!("a file may hold at most {} MiB", MAX_FILE >> 20)
}

/// Reads the files as one listing. Of two copies of a record or a host's status, the later counts.
pub fn read(paths: &[PathBuf]) -> Result<Listing> {
    let mut listing = Listing::default();
    for path in paths {
        add_parts(path, &mut listing)?;
    }
    let mut hosts = HashSet::new();
    listing.statuses.reverse();
    (listing.statuses).retain(|status| hosts.insert(status.host.clone()));
    listing.statuses.reverse();

    let mut places = HashMap::new();
    for record in std::mem::take(&mut listing.records) {
        let facts = &record.facts;
        let next = listing.records.len();
        match *places
            .entry((facts.id, facts.wall_ns, facts.time_ns))
            .or_insert(next)
        {
            place if place == next => listing.records.push(record),
            place => listing.records[place] = record,
        }
    }
    Ok(listing)
}

/// Adds a file, after the older parts that `watch --max-size` has split off it.
fn add_parts(path: &Path, listing: &mut Listing) -> Result<()> {
    let refusal = format!("{}: split it between lines", too_large());
    let load = |path: &Path| file::read_text(path, MAX_FILE, &refusal);
    // Newest first, which is the way that a rotation moves them, so that none slips past.
    let mut texts = vec![(name(path), load(path))];
    for part in crate::source::snapshot::older_parts(path)
        .filter(|part| !file::is_standard(path) && part.exists())
    {
        texts.push((name(&part), load(&part)));
    }
    let missing = |text: &Result<String>| {
        let error = text.as_ref().err().and_then(|error| error.downcast_ref());
        error.map(io::Error::kind) == Some(io::ErrorKind::NotFound)
    };
    if !texts.iter().all(|(_, text)| missing(text)) {
        texts.retain(|(_, text)| !missing(text));
    }
    for (name, text) in texts.into_iter().rev() {
        text.and_then(|text| add_file(&text, &name, listing))
            .context(name)?;
    }
    Ok(())
}

/// Strips spaces, the byte order mark of a file that was appended, and the zeros that a crash leaves.
fn clean(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\0' | '\u{1a}'))
}

fn add_file(text: &str, name: &str, listing: &mut Listing) -> Result<()> {
    if text.lines().map(clean).any(parse::starts_block) {
        return parse::add_text(listing, &text.replace('\u{feff}', ""), name, None);
    }

    let (mut rest, mut number, mut found) = (text, 1, false);
    while !rest.is_empty() {
        let mut taken = rest.split_inclusive('\n').next().unwrap_or(rest);
        let line = clean(taken);
        // Indented JSON opens with a bracket alone on its line.
        let indented =
            line == "[" || (line == "{" && rest[taken.len()..].trim_start().starts_with('"'));
        let value = if indented {
            let start = taken.find(line).unwrap_or(0);
            let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
            let value = values.next().transpose();
            if value.is_ok() {
                taken = &rest[..start + values.byte_offset()];
            }
            value
        } else if line.starts_with('{') || line.starts_with("[{") || line == "[]" {
            serde_json::from_str(line).map(Some)
        } else {
            if line.contains(RECORD) {
                listing.add_damage(name, number, "it is a record that has lost its start");
            }
            Ok(None)
        };
        found |= !matches!(value, Ok(None));
        let result = match value {
            Ok(value) => value.map_or(Ok(()), |value| add(value, listing)),
            Err(error) if error.is_eof() && !indented => {
                warn(format!("{name}: line {number} is cut off, and left out"));
                Ok(())
            }
            Err(error) if indented => {
                bail!("the JSON from line {number} on: {error}")
            }
            Err(error) => Err(error.into()),
        };
        if let Err(error) = result {
            listing.add_damage(name, number, error);
        }
        number += taken.matches('\n').count();
        rest = &rest[taken.len()..];
    }
    ensure!(
        found || clean(text).is_empty(),
        "this is not a file of snapshots"
    );
    Ok(())
}

fn add(value: Value, listing: &mut Listing) -> Result<()> {
    let mut fields: Map<String, Value> = match value {
        Value::Array(values) => return values.into_iter().try_for_each(|v| add(v, listing)),
        Value::Object(fields) => fields,
        _ => bail!("it is not a snapshot"),
    };
    let format = fields.shift_remove("format");
    let format = format.as_ref().and_then(Value::as_str);
    ensure!(
        matches!(format, Some(RECORD | STATUS)),
        "it is not a snapshot"
    );
    match fields
        .shift_remove("version")
        .as_ref()
        .and_then(Value::as_u64)
    {
        Some(VERSION) => {}
        Some(version) => bail!("its version, {version}, needs a newer rdmadiag"),
        None => bail!("it has no version"),
    }
    if format == Some(STATUS) {
        return listing.add_status(fields);
    }
    listing.records.push(Record::new(fields)?);
    Ok(())
}

/// Puts the name and the version of a format in front of a value's own keys.
#[derive(Serialize)]
pub struct Versioned<T> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    value: T,
}

impl<T> Versioned<T> {
    pub fn new(format: &'static str, value: T) -> Self {
        Self {
            format,
            version: VERSION,
            value,
        }
    }
}
