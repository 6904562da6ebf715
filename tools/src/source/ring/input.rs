// SPDX-License-Identifier: GPL-2.0

//! Opening a log, and cutting it into lines in constant memory.

use super::{entries::RING, line::MAX_LINE, query};
use crate::source::{file, text};
use anyhow::{anyhow, ensure, Error, Result};
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::io::Errno;
use std::{
    fs::{File, Metadata},
    io::{self, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

/// Small enough to stay in the CPU's cache between the read and the parse.
const BLOCK: usize = 64 << 10;

const COMPRESSED: [(&[u8], &str); 4] = [
    (b"\x1f\x8b", "zcat"),
    (b"\xfd7zXZ", "xzcat"),
    (b"\x28\xb5\x2f\xfd", "zstdcat"),
    (b"PK\x03\x04", "unzip -p"),
];

pub struct Input {
    /// For messages.
    pub name: String,
    file: File,
    is_ring: bool,
}

fn explain(error: io::Error, name: &str, is_ring: bool) -> Error {
    match Errno::from_io_error(&error).filter(|_| is_ring) {
        Some(Errno::NOENT) => anyhow!(
            "sdpprf is not loaded: run modprobe sdpprf, or name a saved log \
             ({RING} is only in the initial network namespace)"
        ),
        Some(Errno::ACCESS | Errno::PERM) => anyhow!("only root may read {RING}: run with sudo"),
        Some(Errno::IO) => anyhow!("sdpprf has been unloaded: run modprobe sdpprf"),
        Some(Errno::BUSY) => anyhow!("{RING} has too many readers: try again"),
        _ => Error::new(error).context(name.to_owned()),
    }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let is_ring = path == Path::new(RING);
        let name = match file::is_standard(path) {
            true => "standard input".into(),
            false => file::name(path),
        };
        // That has the same lines, with nanoseconds. A module of an earlier release lacks it.
        let exact = is_ring.then(|| query::open("ns=1").ok()).flatten();
        let file = exact.map_or_else(|| file::open(path), Ok);
        let file = file.map_err(|error| explain(error, &name, is_ring))?;
        Ok(Self {
            name,
            file,
            is_ring,
        })
    }

    pub fn is_same_file(&self, other: &Metadata) -> bool {
        let own = match self.is_ring {
            true => std::fs::metadata(RING),
            false => self.file.metadata(),
        };
        own.is_ok_and(|own| (own.dev(), own.ino()) == (other.dev(), other.ino()))
    }

    /// Gives the number and the clean text of each line that is not empty, with no text if it is too
    /// long. LF, CRLF and CR all end a line. `progress` gets the size of each read, before its lines.
    pub(super) fn lines<S>(
        &self,
        state: &mut S,
        mut progress: impl FnMut(&mut S, usize) -> Result<()>,
        mut each: impl FnMut(&mut S, u64, Option<&str>) -> Result<()>,
    ) -> Result<()> {
        let mut source = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(&self.file);
        let mut buffer = vec![0; BLOCK];
        let (mut kept, mut number, mut after_cr) = (0, 1, false);
        loop {
            let count = match source.read(&mut buffer[kept..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result.map_err(|error| explain(error, &self.name, self.is_ring))?,
            };
            progress(state, count)?;
            // The end of the file ends a line too.
            if count == 0 {
                buffer[kept] = b'\n';
            }
            let block = &buffer[..kept + count.max(1)];
            for (magic, tool) in COMPRESSED.iter().filter(|_| number == 1) {
                ensure!(
                    !block.starts_with(magic),
                    "{} is compressed: pipe it through {tool}, and give - as the file",
                    self.name
                );
            }

            // Nearly every block needs no cleaning, and one look at it is faster than one at each line.
            let plain = text::is_plain(block).then(|| block.to_str().ok()).flatten();
            let mut start = 0;
            for end in memchr::memchr2_iter(b'\n', b'\r', block) {
                let cleaned;
                let line = match plain {
                    _ if end - start > MAX_LINE => None,
                    Some(plain) => plain.get(start..end),
                    None => {
                        cleaned = text::clean(&block[start..end].to_str_lossy()).into_owned();
                        Some(cleaned.as_str())
                    }
                };
                if end != start {
                    each(state, number, line)?;
                }
                number += u64::from(!(after_cr && end == start && block[end] == b'\n'));
                (start, after_cr) = (end + 1, block[end] == b'\r');
            }
            if count == 0 {
                return Ok(());
            }
            // Of a line that is too long, keep only enough to show that it is.
            let end = block.len().min(start + MAX_LINE + 1);
            buffer.copy_within(start..end, 0);
            kept = end - start;
        }
    }
}
