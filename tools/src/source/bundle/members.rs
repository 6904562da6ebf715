// SPDX-License-Identifier: GPL-2.0

//! Sorting the entries of one archive: the files of bundles, those of sos reports, and all others.

use super::{found::Inputs, load, room::Room};
use crate::{
    model::bundle::format::{self, Files, MANIFEST, MAX_BYTES, MAX_ENTRIES, MAX_ENTRY_BYTES},
    source::{compression::too_large, text::decode},
};
use anyhow::{anyhow, bail, ensure, Context, Result};
use serde::Deserialize;
use std::collections::BTreeMap;

pub const NO_BUNDLE: &str = "it is not a bundle from \"rdmadiag report\"";
pub const SOS_BUNDLE: &str = "sos_commands/rdmadiag/bundle.tar.gz";
pub const NO_BUNDLE_IN_SOS: &str =
    "it is an sos report with no bundle in it: install rdmadiag on that host, and run sos again";
const MAX_PATH_BYTES: usize = 4096;

/// Whether sos gives this name to a report, or to its folder.
pub fn is_sos(name: &str) -> bool {
    name.starts_with("sosreport-")
}

/// The name of the format is its first key.
pub fn is_our_manifest(bytes: &[u8]) -> bool {
    decode(&bytes[..bytes.len().min(4096)]).contains(format::NAME)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Link,
    Special,
}

/// What to do with an entry.
pub enum Use {
    Skip,
    /// It is of an sos report, and its size does not count.
    SkipFreely,
    /// Give it to [`Members::keep`].
    Keep(String),
    /// Look into it, and give the result to [`Members::add`].
    Open(String),
}

#[derive(Default)]
pub struct Members {
    count: usize,
    bytes: u64,
    /// By the folder that may be a bundle's, which is empty or ends in a slash.
    folders: BTreeMap<String, Files>,
    /// The folder of each sos report, and whether it has a bundle.
    reports: BTreeMap<String, bool>,
    others: Vec<(String, Inputs)>,
}

/// Returns each way to cut a path into a folder and the rest.
fn splits(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = path.match_indices('/').map(|(at, _)| at + 1);
    [0].into_iter().chain(starts).map(|at| path.split_at(at))
}

/// Returns the bundle's folder and the path below it, if this is a file that is read of a bundle.
fn place(path: &str) -> Option<(&str, &str)> {
    splits(path).find(|&(_, rest)| rest == MANIFEST || load::is_wanted(rest))
}

/// Many programs have a file of the manifest's name.
fn is_bundle(files: &Files) -> bool {
    files.len() > 1 || (files.get(MANIFEST)).is_none_or(|bytes| is_our_manifest(bytes))
}

/// Nothing is written here, but someone may unpack a bundle that was accepted.
fn plain_path(path: &str) -> Result<String> {
    let parts: Vec<_> = path.split('/').filter(|p| !["", "."].contains(p)).collect();
    let odd = path.len() > MAX_PATH_BYTES
        || path.starts_with('/')
        || path.contains(|c: char| c.is_control() || c == '\\')
        || parts.contains(&"..");
    ensure!(!odd, "it holds an unsafe path, {path:.200}");
    Ok(parts.join("/"))
}

fn check_version(files: &Files) -> Result<()> {
    #[derive(Deserialize)]
    struct Head {
        format: Option<String>,
        version: Option<u64>,
    }
    let missing = || format!("{NO_BUNDLE}: it has no {MANIFEST}");
    let manifest = decode(files.get(MANIFEST).with_context(missing)?);
    let head: Head = serde_json::from_str(&manifest).context("its manifest is damaged")?;
    ensure!(head.format.as_deref() == Some(format::NAME), NO_BUNDLE);
    match head.version {
        Some(format::VERSION) => Ok(()),
        Some(version @ 1..) => bail!("its version, {version}, needs a newer rdmadiag"),
        _ => bail!("its manifest has no version"),
    }
}

impl Members {
    /// Checks an entry against the limits, and says what to do with it.
    pub fn admit(&mut self, path: &str, kind: Kind, size: u64) -> Result<Use> {
        // A report copies much of its host, with links and devices, and only its bundle is read.
        let report = splits(path).find(|(_, rest)| is_sos(rest) && rest.contains('/'));
        if let Some((above, rest)) = report.filter(|_| path.len() <= MAX_PATH_BYTES) {
            let (folder, below) = rest.split_once('/').unwrap_or_default();
            let is_ours = kind == Kind::File && below == SOS_BUNDLE;
            *self.reports.entry(format!("{above}{folder}")).or_default() |= is_ours;
            if !is_ours && self.reports.len() <= MAX_ENTRIES {
                return Ok(Use::SkipFreely);
            }
        }

        self.count += 1;
        ensure!(
            self.count <= MAX_ENTRIES,
            "it has more than {MAX_ENTRIES} entries: unpack it, and give the folder"
        );
        let path = plain_path(path)?;
        ensure!(kind != Kind::Link, "it holds a link, {path:.200}");
        ensure!(
            kind != Kind::Special,
            "it holds {path:.200}, which is not a plain file"
        );
        ensure!(
            size <= MAX_ENTRY_BYTES || path.rsplit('/').next().is_some_and(is_sos),
            too_large(&format!("its {path:.200}"), MAX_ENTRY_BYTES)
        );
        self.bytes = self.bytes.saturating_add(size);
        ensure!(
            self.bytes <= MAX_BYTES,
            too_large("unpacked, it", MAX_BYTES)
        );
        Ok(match kind {
            Kind::File if place(&path).is_some() => Use::Keep(path),
            Kind::File if !self.is_of_bundle(&path) => Use::Open(path),
            _ => Use::Skip,
        })
    }

    /// Whether it is known by now to be one of a bundle's other files. Those are all in subfolders.
    fn is_of_bundle(&self, path: &str) -> bool {
        let mut splits = splits(path).filter(|(_, rest)| rest.contains('/'));
        splits.any(|(folder, _)| self.folders.get(folder).is_some_and(is_bundle))
    }

    pub fn keep(&mut self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let (folder, name) = place(path).unwrap_or(("", path));
        let files = self.folders.entry(folder.into()).or_default();
        let again = files.insert(name.into(), bytes).is_some();
        ensure!(
            !again,
            "it holds {name:.200} twice: give each bundle a folder of its own"
        );
        Ok(())
    }

    pub fn add(&mut self, path: String, found: Inputs) {
        self.others.push((path, found));
    }

    /// Returns all that the archive held, once it is known to be whole.
    pub fn finish(mut self, archive: &str, room: &Room) -> Inputs {
        let mut found = Inputs::default();
        if self.folders.is_empty() && self.reports.is_empty() && self.others.is_empty() {
            found.refuse(archive, anyhow!("it is an archive with no file in it"));
        }
        let mut others = std::mem::take(&mut self.others);
        others.retain(|(path, _)| !self.is_of_bundle(path));
        let alone = self.folders.len() + self.reports.len() + others.len() == 1;
        let name = |folder: &str| match alone || folder.is_empty() {
            true => archive.into(),
            false => format!("{archive}/{}", folder.trim_end_matches('/')),
        };
        for (folder, files) in self.folders {
            let name = name(&folder);
            if !is_bundle(&files) {
                found.pass(&format!("{archive}/{folder}{MANIFEST}"), NO_BUNDLE);
                continue;
            }
            match check_version(&files).and_then(|()| load::load(name.clone(), &files, room)) {
                Ok(bundle) => found.bundles.push(bundle),
                Err(error) => found.refuse(&name, error),
            }
        }
        for (folder, _) in self.reports.iter().filter(|(_, has_ours)| !**has_ours) {
            found.refuse(&name(folder), anyhow!(NO_BUNDLE_IN_SOS));
        }
        others.into_iter().for_each(|(_, more)| found.append(more));
        found
    }
}
