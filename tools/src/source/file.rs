// SPDX-License-Identifier: GPL-2.0

//! The files that a user names.

use super::text::decode;
use anyhow::{ensure, Result};
use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::Path,
};

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn open(path: &Path) -> io::Result<File> {
    match is_standard(path) {
        true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        false => File::open(path),
    }
}

/// For messages.
pub fn name(path: &Path) -> String {
    path.to_string_lossy().into()
}

pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

/// Reads and decodes a file, or fails with `refusal` if it has more than `limit` bytes.
pub fn read_text(path: &Path, limit: u64, refusal: &str) -> Result<String> {
    let (file, mut bytes) = (open(path)?, Vec::new());
    let fits = file.metadata()?.len() <= limit
        && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(fits, "{refusal}");
    // A file that needs no change is not copied.
    match decode(&bytes) {
        Cow::Borrowed(text) if text.len() == bytes.len() => Ok(String::from_utf8(bytes)?),
        text => Ok(text.into_owned()),
    }
}
