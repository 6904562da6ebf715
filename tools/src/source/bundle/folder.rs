// SPDX-License-Identifier: GPL-2.0

//! From the paths that a user names to the files below them.

use super::members::{is_our_manifest, is_sos, NO_BUNDLE_IN_SOS, SOS_BUNDLE};
use crate::{model::bundle::format::MANIFEST, source::file};
use anyhow::{anyhow, ensure, Error, Result};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const MAX_FILES: usize = 65_536;

pub enum Job {
    File(PathBuf),
    /// The folder of a bundle that has been unpacked.
    Bundle(PathBuf),
    Unread(String, Error),
}

fn is_bundle(folder: &Path) -> bool {
    let path = folder.join(MANIFEST);
    let text = || file::read_text(&path, 16 << 20, "");
    path.is_file() && text().is_ok_and(|text| is_our_manifest(text.as_bytes()))
}

fn add_folder(folder: &Path, jobs: &mut Vec<Job>) {
    let unread = |path: &Path, why: &str| Job::Unread(file::name(path), anyhow!("{why}"));
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let (mut entries, before) = (walk.into_iter(), jobs.len());
    while let Some(entry) = entries.next().filter(|_| jobs.len() <= MAX_FILES) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let why = error.io_error().map(ToString::to_string);
                let why = why
                    .as_deref()
                    .unwrap_or("it is a link to a folder above it");
                jobs.push(unread(error.path().unwrap_or(folder), why));
                continue;
            }
        };
        let (path, kind) = (entry.path(), entry.file_type());
        jobs.push(if kind.is_file() {
            Job::File(path.into())
        } else if !kind.is_dir() {
            // To open a pipe might be to wait for ever.
            unread(path, "it is not a plain file")
        } else if path.join(SOS_BUNDLE).is_file() {
            Job::File(path.join(SOS_BUNDLE))
        } else if is_sos(&entry.file_name().to_string_lossy()) && path.join("sos_logs").is_dir() {
            unread(path, NO_BUNDLE_IN_SOS)
        } else if is_bundle(path) {
            Job::Bundle(path.into())
        } else {
            continue;
        });
        if kind.is_dir() {
            entries.skip_current_dir();
        }
    }
    if jobs.len() == before {
        jobs.push(unread(folder, "it is a folder with no file in it"));
    }
}

pub fn jobs(paths: &[PathBuf]) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for path in paths {
        match !file::is_standard(path) && path.is_dir() {
            true => add_folder(path, &mut jobs),
            false => jobs.push(Job::File(path.clone())),
        }
        ensure!(jobs.len() <= MAX_FILES, "give at most {MAX_FILES} files");
    }
    Ok(jobs)
}
