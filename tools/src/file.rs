// SPDX-License-Identifier: GPL-2.0

//! The files that a user names, and their text however it was saved.

use anyhow::{ensure, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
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

/// Decodes UTF-8, or what a byte order mark names, and ends every line with LF alone.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let text = if let [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        let mut decoder = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        let mut decoded = Vec::new();
        // Reading from memory cannot fail.
        let _ = decoder.read_to_end(&mut decoded);
        String::from_utf8_lossy(&decoded).into_owned().into()
    } else {
        // The strict check is several times as fast.
        std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
    };
    // No format has a carriage return of its own.
    match text.contains('\r') {
        true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
        false => text,
    }
}

/// Reads and decodes a file, or fails with `refusal` if it has more than `limit` bytes.
pub fn read_text(path: &Path, limit: u64, refusal: &str) -> Result<String> {
    let (file, mut bytes) = (open(path)?, Vec::new());
    let fits = file.metadata()?.len() <= limit
        && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(fits, "{refusal}");
    if let Cow::Owned(text) = decode(&bytes) {
        return Ok(text);
    }
    Ok(String::from_utf8(bytes)?)
}
