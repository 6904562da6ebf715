// SPDX-License-Identifier: GPL-2.0

//! Records in files: JSON Lines from `snap watch`, the JSON of `list` and `show`, or the kernel's text.

use super::{listing::Listing, merged::Merged, stream::Stream};
use crate::source::{
    compression::{damage, unpacked, Limited},
    file::{self, name},
    lines, panic, prefix,
    text::{self, is_blank},
};
use anyhow::{ensure, Context, Result};
use std::{
    cell::Cell,
    collections::BTreeMap,
    fs::File,
    io,
    path::{Path, PathBuf},
};

pub(super) const MAX_FILE: u64 = 512 << 20;
/// Under a size limit a journal is this many files, which each get an equal share of it.
pub(super) const PARTS: u64 = 4;
/// Of the hosts and ranks whose lines are mixed in one file.
const MAX_WRITERS: usize = 65_536;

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

/// Reads the files as one listing, with every record unpacked.
pub fn read_saved(paths: &[PathBuf]) -> Result<Listing> {
    let mut merged = Merged::new(|_| None);
    add_saved(paths, &mut merged)?;
    merged.into_listing()
}

/// Adds the files, each after the older parts that `watch --max-size` has split off it.
pub fn add_saved(paths: &[PathBuf], merged: &mut Merged) -> Result<()> {
    for path in paths {
        // Newest first, which is the way that a rotation moves them, so that none slips past.
        let mut files = vec![(name(path), file::open(path))];
        for part in older_parts(path).filter(|part| !file::is_standard(path) && part.exists()) {
            files.push((name(&part), file::open(&part)));
        }
        let missing = |file: &io::Result<File>| {
            (file.as_ref()).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        if !files.iter().all(|(_, file)| missing(file)) {
            files.retain(|(_, file)| !missing(file));
        }
        for (part, file) in files.into_iter().rev() {
            let add = || add_file(file?, &part, &name(path), merged);
            add().context(part)?;
        }
    }
    merged.settle();
    Ok(())
}

/// Strips spaces, the byte order mark of a file that was appended, and the zeros that a crash leaves.
fn clean(line: &str) -> &str {
    line.trim_matches(is_blank)
}

/// `whole` is the name that the user gave, of which this file may be a part.
fn add_file(file: File, part: &str, whole: &str, merged: &mut Merged) -> Result<()> {
    let complaint = format!("{}: split it between lines", too_large());
    ensure!(file.metadata()?.len() <= MAX_FILE, complaint);
    let source = Limited {
        inner: unpacked(file).map_err(damage)?,
        left: &Cell::new(MAX_FILE),
        complaint,
    };
    // pdsh and srun mix their writers' lines.
    let (mut streams, mut blank) = (BTreeMap::new(), true);
    let result = lines::each(source, usize::MAX, |number, line| {
        ensure!(
            number > 1 || line.get(257..262) != Some("ustar"),
            "this is an archive: give it to \"rdmadiag explain\""
        );
        // grep and journalctl add colours. No record has an escape character of its own.
        let plain = line.contains('\x1b').then(|| text::clean(line));
        let (prefix, line) = match clean(plain.as_deref().unwrap_or(line)) {
            line if line.starts_with(['{', '"', '}']) => (prefix::Prefix::default(), line),
            line => prefix::split(line),
        };
        let line = clean(panic::record_line(line).unwrap_or(line));
        if line.is_empty() {
            return Ok(());
        }
        blank = false;
        ensure!(
            streams.len() <= MAX_WRITERS,
            "it has lines of more than {MAX_WRITERS} hosts"
        );
        let stream = streams.entry((prefix.host.map(String::from), prefix.rank));
        let stream = stream.or_insert_with(|| Stream::new(part, prefix.host));
        merged.add(whole, |listing| stream.add(listing, number, line))
    });
    for stream in streams.values_mut() {
        merged.add(whole, |listing| stream.finish(listing))?;
    }
    let found = streams.values().any(|stream| stream.found);
    match result {
        Err(error) if found => merged.rest.add_damage(part, "the rest", error),
        result => result?,
    }
    ensure!(found || blank, "this is not a file of snapshots");
    Ok(())
}
