// SPDX-License-Identifier: GPL-2.0

//! Opening a log, and cutting it into lines in constant memory.

use super::entry::RING;
use crate::file;
use anyhow::{anyhow, ensure, Error, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::io::Errno;
use std::{
    fs::{File, Metadata},
    io::{self, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

/// A message of 255 bytes, all escaped, fits with room to spare.
pub const MAX_LINE: usize = 4096;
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

pub struct Line<'a> {
    /// Counts from 1.
    pub number: u64,
    /// Never empty. A line longer than [`MAX_LINE`] may have lost its middle, but is still too long.
    pub text: &'a [u8],
    /// Whether all of it is printable ASCII.
    pub plain: bool,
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

/// Whether there is only printable ASCII and line ends.
///
/// The compiler vectorises this form. With comparisons it may not, and the analyser takes twice as
/// long.
pub fn is_plain(text: &[u8]) -> bool {
    let beyond = |byte: u8| byte.wrapping_sub(b' ').saturating_sub(b'~' - b' ');
    let odd = |byte: u8| beyond(byte).min(byte ^ b'\n').min(byte ^ b'\r');
    text.iter().fold(0, |any, &byte| any | odd(byte)) == 0
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let is_ring = path == Path::new(RING);
        let name = match file::is_standard(path) {
            true => "standard input".into(),
            false => file::name(path),
        };
        let file = file::open(path).map_err(|error| explain(error, &name, is_ring))?;
        Ok(Self {
            name,
            file,
            is_ring,
        })
    }

    pub fn is_same_file(&self, other: &Metadata) -> bool {
        let own = self.file.metadata();
        own.is_ok_and(|own| (own.dev(), own.ino()) == (other.dev(), other.ino()))
    }

    /// Gives each line that is not empty, in UTF-8 if the file has a byte order mark. LF, CRLF and CR
    /// all end a line. `progress` gets the size of each read, before its lines.
    pub fn lines<S>(
        &self,
        state: &mut S,
        mut progress: impl FnMut(&mut S, usize) -> Result<()>,
        mut each: impl FnMut(&mut S, Line<'_>) -> Result<()>,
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

            let (all_plain, mut start) = (is_plain(block), 0);
            for end in memchr::memchr2_iter(b'\n', b'\r', block) {
                let text = &block[start..end];
                if !text.is_empty() {
                    let plain = all_plain || is_plain(text);
                    each(
                        state,
                        Line {
                            number,
                            text,
                            plain,
                        },
                    )?;
                }
                number += u64::from(!(after_cr && text.is_empty() && block[end] == b'\n'));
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
