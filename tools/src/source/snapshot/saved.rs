// SPDX-License-Identifier: GPL-2.0

//! Records in files: JSON Lines from `snap watch`, the JSON of `list` and `show`, or the kernel's text.

use super::{
    listing::Listing,
    migrate::migrate,
    text::{add_text, starts_block},
};
use crate::{
    model::snapshot::Facts,
    source::{
        file::{self, name},
        text::{is_blank, is_invisible},
    },
};
use anyhow::{bail, ensure, Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

/// The `format` of a record, and of the module's status.
pub const RECORD_FORMAT: &str = "rdmadiag-snapshot";
pub const STATUS_FORMAT: &str = "rdmadiag-snapshot-status";
/// Keys may be added without a new version.
pub const VERSION: u64 = 1;

pub(super) const MAX_FILE: u64 = 512 << 20;
/// Under a size limit a journal is this many files, which each get an equal share of it.
pub(super) const PARTS: u64 = 4;

/// Returns the names of a file's older parts, the newest first. They need not exist.
pub fn older_parts(path: &Path) -> impl Iterator<Item = PathBuf> + '_ {
    (1..PARTS).map(move |number| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".old{number}"));
        name.into()
    })
}

pub(super) fn too_large() -> String {
    format!("a file may hold at most {} MiB", MAX_FILE >> 20)
}

/// Reads the files as one listing. Of two copies of a record or a host's status, the later counts.
pub fn read_saved(paths: &[PathBuf]) -> Result<Listing> {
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
    for part in older_parts(path).filter(|part| !file::is_standard(path) && part.exists()) {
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
    line.trim_matches(is_blank)
}

fn add_file(text: &str, name: &str, listing: &mut Listing) -> Result<()> {
    if text.lines().map(clean).any(starts_block) {
        let text = text.replace(|c: char| is_invisible(c) && !c.is_whitespace(), "");
        return add_text(listing, &text, name, None);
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
            if line.contains(RECORD_FORMAT) {
                let why = "it is a record that has lost its start";
                listing.add_damage(name, format_args!("line {number}"), why);
            }
            Ok(None)
        };
        found |= !matches!(value, Ok(None));
        let result = match value {
            Ok(Some(Value::Array(values))) => {
                for (place, value) in (1..).zip(values) {
                    if let Err(error) = add(value, listing) {
                        let what = format!("record {place} of the list at line {number}");
                        listing.add_damage(name, what, error);
                    }
                }
                Ok(())
            }
            Ok(value) => value.map_or(Ok(()), |value| add(value, listing)),
            Err(error) if error.is_eof() && !indented => {
                listing.add_cut(name, format_args!("line {number}"));
                Ok(())
            }
            Err(error) if indented => {
                bail!("the JSON from line {number} on: {error}")
            }
            Err(error) => Err(error.into()),
        };
        if let Err(error) = result {
            listing.add_damage(name, format_args!("line {number}"), error);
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
    let Value::Object(mut fields) = value else {
        bail!("it is not a snapshot");
    };
    let format = fields.shift_remove("format");
    let format = format.as_ref().and_then(Value::as_str);
    ensure!(
        matches!(format, Some(RECORD_FORMAT | STATUS_FORMAT)),
        "it is not a snapshot"
    );
    let version = fields
        .shift_remove("version")
        .context("it has no version")?;
    let not_a_number = || {
        format!(
            "its version, {:.40}, is not a whole number",
            version.to_string()
        )
    };
    check_version(version.as_u64().with_context(not_a_number)?)?;
    if format == Some(STATUS_FORMAT) {
        return listing.add_status(fields);
    }
    listing.add_record(fields)
}

/// Reads one line of JSON, for a caller that has no use for a record's other fields.
///
/// Returns `None` if the line is of another format, such as a status.
pub fn facts_of_line(line: &str) -> Result<Option<Facts>> {
    #[derive(Deserialize)]
    struct Head {
        format: String,
        version: u64,
    }
    let Head { format, version } = serde_json::from_str(line)?;
    if format != RECORD_FORMAT {
        return Ok(None);
    }
    check_version(version)?;
    Ok(Some(migrate(serde_json::from_str(line)?)))
}

fn check_version(version: u64) -> Result<()> {
    ensure!(
        version == VERSION,
        "its version, {version}, needs a newer rdmadiag"
    );
    Ok(())
}
