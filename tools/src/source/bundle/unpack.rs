// SPDX-License-Identifier: GPL-2.0

//! Taking the wanted files out of an archive that anyone may have made, into memory only.

use crate::{
    model::bundle::format::{self, Files, MANIFEST, MAX_BYTES, MAX_ENTRIES, MAX_ENTRY_BYTES},
    source::{file, text::decode},
};
use anyhow::{anyhow, bail, ensure, Context, Error, Result};
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;
use std::{
    cell::Cell,
    io::{self, BufReader, ErrorKind, Read},
    path::Path,
};
use tar::{Archive, EntryType};

const BLOCK: u64 = 512;
/// The most that tar may read between two entries, for long names and attributes.
const MAX_HEADER_BYTES: u64 = 64 << 10;
const MAX_PATH_BYTES: usize = 4096;
const CUT_OFF: &str = "it is cut off: copy it again";
const NO_BUNDLE: &str = "it is not a bundle from \"rdmadiag report\"";

/// A reader that fails past a limit, where `Take` would seem to end.
struct Limited<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
    complaint: String,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        let refuse = || io::Error::new(ErrorKind::FileTooLarge, self.complaint.clone());
        self.left.set(left.ok_or_else(refuse)?);
        Ok(count)
    }
}

fn too_large(what: &str, limit: u64) -> String {
    format!("{what} is larger than the limit of {} MiB", limit >> 20)
}

fn damage(error: io::Error) -> Error {
    let text = error.to_string();
    match error.kind() {
        _ if error.raw_os_error().is_some() => error.into(),
        ErrorKind::FileTooLarge => anyhow!(text),
        ErrorKind::UnexpectedEof => anyhow!(CUT_OFF),
        // tar tells of that only in words.
        _ if text.contains("EOF") || text.contains("entire block") => anyhow!(CUT_OFF),
        _ => anyhow!("it is damaged ({text:.200}): copy it again, as binary"),
    }
}

/// Returns the first block of `source`, and a reader of all of it.
fn look_ahead(mut source: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    source.by_ref().take(BLOCK).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(source)))
}

fn is_tar(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar")
}

/// Returns the files for which `wanted` holds, by their paths below the bundle's own folder.
pub fn read(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<Files> {
    let file = file::open(path)?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder: give the .tar.gz files");
    ensure!(metadata.len() <= MAX_BYTES, too_large("it", MAX_BYTES));
    let (packed_left, unpacked_left) = (Cell::new(MAX_BYTES), Cell::new(MAX_BYTES));
    let file = Limited {
        inner: BufReader::with_capacity(1 << 16, file),
        left: &packed_left,
        complaint: too_large("it", MAX_BYTES),
    };
    let (start, file) = look_ahead(file).map_err(damage)?;
    let unpacked: Box<dyn Read> = match start[..] {
        [] => bail!("it is empty"),
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(BufReader::new(file))),
        // Browsers undo the compression.
        _ if is_tar(&start) => Box::new(file),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            bail!("{NO_BUNDLE}; if it is from sos, give its sos_commands/rdmadiag/bundle.tar.gz")
        }
        [0x1f, 0xef, 0xbf, 0xbd, ..] | [0xff, 0xfe, 0x1f, ..] | [0xef, 0xbb, 0xbf, 0x1f, ..] => {
            bail!("it was damaged by being saved as text: copy it again, as binary")
        }
        _ => bail!(NO_BUNDLE),
    };
    let unpacked = Limited {
        inner: unpacked,
        left: &unpacked_left,
        complaint: too_large("unpacked, it", MAX_BYTES),
    };
    let (start, unpacked) = look_ahead(unpacked).map_err(damage)?;
    ensure!(is_tar(&start), NO_BUNDLE);
    entries(unpacked, wanted)
}

fn entries(source: impl Read, wanted: impl Fn(&str) -> bool) -> Result<Files> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Limited {
        inner: source,
        left: &allowance,
        complaint: "it has an entry with an overlong header".into(),
    });
    let (mut files, mut total) = (Files::new(), 0);
    for (index, entry) in archive.entries().map_err(damage)?.enumerate() {
        ensure!(
            index < MAX_ENTRIES,
            "it has more than {MAX_ENTRIES} entries"
        );
        let mut entry = entry.map_err(damage)?;
        let path = plain_path(&entry.path_bytes())?;
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => {}
            EntryType::Link | EntryType::Symlink => bail!("it holds a link, {path:.200}"),
            _ => bail!("it holds {path:.200}, which is not a plain file"),
        }
        let size = entry.size();
        ensure!(
            size <= MAX_ENTRY_BYTES,
            too_large(&format!("its {path:.200}"), MAX_ENTRY_BYTES)
        );
        total += size;
        ensure!(total <= MAX_BYTES, too_large("unpacked, it", MAX_BYTES));
        allowance.set(size + MAX_HEADER_BYTES);

        // Whoever packed it again may have left out its folder.
        let below = path.split_once('/').map(|(_, rest)| rest);
        let names = [Some(path.as_str()), below].into_iter().flatten();
        let name = names
            .filter(|&name| name == MANIFEST || wanted(name))
            .next_back();
        let mut bytes = Vec::new();
        let count = match name {
            Some(_) => entry.read_to_end(&mut bytes).map(|count| count as u64),
            None => io::copy(&mut entry, &mut io::sink()),
        };
        ensure!(count.map_err(damage)? == size, CUT_OFF);
        let Some(name) = name else { continue };
        if name == MANIFEST {
            check_version(&bytes)?;
        }
        let again = files.insert(name.into(), bytes).is_some();
        ensure!(
            !again,
            "it holds {name:.200} twice: give each bundle as a file of its own"
        );
    }
    // The archive ends in a second empty block, and the checksum of gzip comes after that.
    let rest = io::copy(&mut archive.into_inner().inner, &mut io::sink());
    ensure!(rest.map_err(damage)? >= BLOCK, CUT_OFF);
    ensure!(
        files.contains_key(MANIFEST),
        "{NO_BUNDLE}: it has no {MANIFEST}"
    );
    Ok(files)
}

/// Nothing is written here, but someone may unpack a bundle that was accepted.
fn plain_path(bytes: &[u8]) -> Result<String> {
    let path = String::from_utf8_lossy(bytes);
    let parts: Vec<_> = path.split('/').filter(|p| !["", "."].contains(p)).collect();
    let odd = path.len() > MAX_PATH_BYTES
        || path.starts_with('/')
        || path.contains(|c: char| c.is_control() || c == '\\')
        || parts.contains(&"..");
    ensure!(!odd, "it holds an unsafe path, {path:.200}");
    Ok(parts.join("/"))
}

fn check_version(manifest: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Head {
        format: Option<String>,
        version: Option<u64>,
    }
    let head: Head = serde_json::from_str(&decode(manifest)).context("its manifest is damaged")?;
    ensure!(head.format.as_deref() == Some(format::NAME), NO_BUNDLE);
    match head.version {
        Some(format::VERSION) => Ok(()),
        Some(version @ 1..) => bail!("its version, {version}, needs a newer rdmadiag"),
        _ => bail!("its manifest has no version"),
    }
}
