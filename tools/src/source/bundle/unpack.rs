// SPDX-License-Identifier: GPL-2.0

//! Looking into a file that anyone may have made, and into the files in it, in memory only.

use super::{
    found::Inputs,
    members::{Kind, Members, Use, NO_BUNDLE},
    room::Room,
};
use crate::{
    model::bundle::format::MAX_BYTES,
    source::{
        compression::{
            damage, look_ahead, skip_zeros, too_large, unpacked, Compression, Limited, CUT_OFF,
            START_BYTES,
        },
        file, log,
    },
};
use anyhow::{anyhow, bail, ensure, Result};
use std::{
    cell::Cell,
    fs::File,
    io::{self, BufReader, Cursor, Read},
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};
use tar::EntryType;
use walkdir::WalkDir;
use zip::{result::ZipError, ZipArchive};

/// The most that tar may read between two entries, for long names and attributes.
const MAX_HEADER_BYTES: u64 = 64 << 10;
/// Of archives in archives. A bundle in an sos report, from sos collect, in a zip, is the fourth.
const MAX_DEPTH: usize = 5;
/// Of all that is read of one file, at every depth.
const MAX_TOTAL_BYTES: u64 = 16 << 30;
/// Of the files that one file holds, at every depth.
const MAX_TOTAL_FILES: u64 = 65_536;

const NOT_TEXT: &str = "it is not a bundle from \"rdmadiag report\", nor an archive or a log";
const NOTHING_KNOWN: &str = "it is not a bundle, and has no error of NCCL, UCX, libfabric or mlx5 \
                             in a form that is known. That is no all-clear";

#[derive(PartialEq)]
enum Format {
    Empty,
    Compressed,
    Tar,
    Zip,
    /// A bundle that has been through an editor, or a shell that recodes what it redirects.
    Recoded,
    /// With the program that unpacks it.
    Foreign(&'static str),
    Text,
    Binary,
}

impl Format {
    fn of(start: &[u8]) -> Self {
        match start {
            [] => Self::Empty,
            _ if Compression::of(start).is_some() => Self::Compressed,
            _ if start.get(257..262) == Some(b"ustar") => Self::Tar,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0xef, 0xbf, 0xbd, ..] | [0xff, 0xfe, 0x1f, ..] => Self::Recoded,
            [0xef, 0xbb, 0xbf, 0x1f, ..] => Self::Recoded,
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Self::Foreign("bzip2"),
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::Foreign("7z"),
            [b'R', b'a', b'r', b'!', 0x1a, ..] => Self::Foreign("unrar"),
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Foreign("lz4"),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Self::Text,
            _ if start.contains(&0) => Self::Binary,
            _ => Self::Text,
        }
    }
}

fn drain(mut source: impl Read) -> Result<u64> {
    io::copy(&mut source, &mut io::sink()).map_err(damage)
}

fn zip_damage(error: ZipError) -> anyhow::Error {
    match error {
        ZipError::Io(error) => damage(error),
        ZipError::InvalidArchive(why) => anyhow!("it is damaged or cut off ({why}): copy it again"),
        error => anyhow!("{error}: unpack it, and give the folder"),
    }
}

/// What all the files in one file share.
struct Unpacker<'a> {
    room: &'a Room,
    /// When the outermost file was last written, which no line in it can be later than.
    written_ns: u64,
    bytes_left: Cell<u64>,
    files_left: Cell<u64>,
}

impl<'a> Unpacker<'a> {
    fn new(room: &'a Room, written: SystemTime) -> Self {
        let since = written.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            room,
            written_ns: since.as_nanos().try_into().unwrap_or(u64::MAX),
            bytes_left: MAX_TOTAL_BYTES.into(),
            files_left: MAX_TOTAL_FILES.into(),
        }
    }

    fn count_file(&self) -> Result<()> {
        let left = self.files_left.get();
        ensure!(left != 0, "it holds more than {MAX_TOTAL_FILES} files");
        self.files_left.set(left - 1);
        Ok(())
    }

    fn counted<R>(&self, inner: R) -> Limited<R> {
        Limited {
            inner,
            left: &self.bytes_left,
            complaint: too_large("with all that it holds, it", MAX_TOTAL_BYTES),
        }
    }

    fn open(&self, name: &str, source: &mut dyn Read, depth: usize) -> Inputs {
        let mut found = Inputs::default();
        if let Err(error) = self.contents(name, source, depth, &mut found) {
            found.refuse(name, error);
        }
        found
    }

    fn contents(
        &self,
        name: &str,
        source: &mut dyn Read,
        depth: usize,
        found: &mut Inputs,
    ) -> Result<()> {
        self.room.check()?;
        let left = Cell::new(MAX_BYTES);
        let source = Limited {
            inner: self.counted(unpacked(source).map_err(damage)?),
            left: &left,
            complaint: too_large("unpacked, it", MAX_BYTES),
        };
        let (start, mut source) = look_ahead(source).map_err(damage)?;
        match Format::of(&start) {
            Format::Compressed | Format::Tar | Format::Zip if depth == MAX_DEPTH => {
                bail!("it is packed more than {MAX_DEPTH} deep: unpack the outer archives")
            }
            Format::Compressed => self.contents(name, &mut source, depth + 1, found)?,
            Format::Tar => self.tars(name, &mut source, &left, depth, found),
            Format::Zip => found.append(self.zip(name, &mut source, depth)?),
            Format::Recoded => {
                bail!("it was damaged by being saved as text: copy it again, as binary")
            }
            Format::Foreign(program) => {
                bail!("its packing is not supported: undo it with {program}")
            }
            Format::Empty => found.pass(name, "it is empty"),
            Format::Binary => found.pass(name, NOT_TEXT),
            Format::Text => {
                left.set(MAX_TOTAL_BYTES);
                let (log, result) = log::read(name, source, self.written_ns);
                self.room.take(log.bytes())?;
                if log.is_empty() && result.is_ok() {
                    found.pass(name, NOTHING_KNOWN);
                }
                found.logs.push(log);
                result?;
            }
        }
        Ok(())
    }

    /// Reads archives that are joined end to end, as a loop over hosts leaves them.
    fn tars(
        &self,
        name: &str,
        source: &mut dyn Read,
        left: &Cell<u64>,
        depth: usize,
        found: &mut Inputs,
    ) {
        let (mut source, mut start) = (BufReader::new(source), Vec::new());
        let part = |number| match number {
            1 => name.into(),
            _ => format!("{name}, part {number}"),
        };
        for number in 1.. {
            let name = part(number);
            let mut read = || {
                self.count_file()?;
                let whole = &mut start.as_slice().chain(&mut source);
                let members = self.tar(&name, whole, left, depth)?;
                // An archive ends in a second empty block, and a checksum comes after that.
                let zeros = skip_zeros(&mut source).map_err(damage)?;
                ensure!(zeros >= START_BYTES, CUT_OFF);
                start = look_ahead(&mut source).map_err(damage)?.0;
                if Format::of(&start) != Format::Tar {
                    drain(&mut source)?;
                }
                Ok(members)
            };
            match read() {
                Ok(members) => found.append(members.finish(&name, self.room)),
                Err(error) if number == 1 => return found.refuse(&name, error),
                Err(error) => return found.refuse(&format!("{name} and any after it"), error),
            }
            match Format::of(&start) {
                Format::Tar => left.set(MAX_BYTES),
                Format::Empty => return,
                _ => return found.refuse(&part(number + 1), anyhow!(NO_BUNDLE)),
            }
        }
    }

    fn tar(
        &self,
        name: &str,
        source: &mut dyn Read,
        left: &Cell<u64>,
        depth: usize,
    ) -> Result<Members> {
        let (allowance, mut members) = (Cell::new(MAX_HEADER_BYTES), Members::default());
        let mut archive = tar::Archive::new(Limited {
            inner: source,
            left: &allowance,
            complaint: "it has an entry with an overlong header".into(),
        });
        for entry in archive.entries().map_err(damage)? {
            let mut entry = entry.map_err(damage)?;
            let kind = match entry.header().entry_type() {
                EntryType::Regular => Kind::File,
                EntryType::Directory | EntryType::XGlobalHeader => Kind::Folder,
                EntryType::Link | EntryType::Symlink => Kind::Link,
                _ => Kind::Special,
            };
            let (path, size) = (entry.path_bytes(), entry.size());
            let how = members.admit(&String::from_utf8_lossy(&path), kind, size)?;
            allowance.set(size.saturating_add(MAX_HEADER_BYTES));
            match how {
                Use::SkipFreely => left.set(allowance.get().max(MAX_BYTES)),
                how => self.member(&mut members, how, name, &mut entry, size, depth)?,
            }
        }
        Ok(members)
    }

    fn zip(&self, name: &str, source: &mut dyn Read, depth: usize) -> Result<Inputs> {
        let (mut bytes, mut members) = (Vec::new(), Members::default());
        source.read_to_end(&mut bytes).map_err(damage)?;
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(zip_damage)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(zip_damage)?;
            let kind = match (entry.is_symlink(), entry.is_dir()) {
                (true, _) => Kind::Link,
                (_, true) => Kind::Folder,
                _ => Kind::File,
            };
            // Some programs of Windows write its separator.
            let (path, size) = (entry.name().replace('\\', "/"), entry.size());
            match members.admit(&path, kind, size)? {
                Use::SkipFreely => {}
                how => self.member(
                    &mut members,
                    how,
                    name,
                    &mut self.counted(entry),
                    size,
                    depth,
                )?,
            }
        }
        Ok(members.finish(name, self.room))
    }

    fn member(
        &self,
        members: &mut Members,
        how: Use,
        archive: &str,
        source: &mut dyn Read,
        size: u64,
        depth: usize,
    ) -> Result<()> {
        // A checksum is tested only on reading past the end.
        let mut source = source.take(size + 1);
        match how {
            Use::Keep(path) => {
                let mut bytes = Vec::new();
                source.read_to_end(&mut bytes).map_err(damage)?;
                members.keep(&path, bytes)?;
            }
            Use::Open(path) => {
                self.count_file()?;
                let found = self.open(&format!("{archive}/{path}"), &mut source, depth + 1);
                members.add(path, found);
            }
            Use::Skip | Use::SkipFreely => {}
        }
        drain(&mut source)?;
        ensure!(source.limit() == 1, CUT_OFF);
        Ok(())
    }
}

fn or_refusal(name: &str, read: impl FnOnce() -> Result<Inputs>) -> Inputs {
    read().unwrap_or_else(|error| {
        let mut found = Inputs::default();
        found.refuse(name, error);
        found
    })
}

pub fn file(path: &Path, room: &Room) -> Inputs {
    let name = file::name(path);
    or_refusal(&name, || {
        let file = file::open(path)?;
        let metadata = file.metadata()?;
        let (start, file) = look_ahead(file)?;
        ensure!(
            metadata.len() <= MAX_BYTES || Format::of(&start) == Format::Text,
            too_large("it", MAX_BYTES)
        );
        let written = match metadata.is_file() {
            true => metadata.modified()?,
            false => SystemTime::now(),
        };
        let unpacker = Unpacker::new(room, written);
        Ok(unpacker.open(&name, &mut unpacker.counted(file), 0))
    })
}

/// Reads a bundle that has been unpacked, as if its folder were an archive.
pub fn folder(path: &Path, room: &Room) -> Inputs {
    let name = file::name(path);
    let name = name.trim_end_matches('/');
    or_refusal(name, || {
        let (unpacker, mut members) = (Unpacker::new(room, SystemTime::now()), Members::default());
        for entry in WalkDir::new(path).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            let (kind, size) = match entry.metadata()? {
                metadata if metadata.is_file() => (Kind::File, metadata.len()),
                metadata if metadata.is_dir() => continue,
                metadata if metadata.is_symlink() => (Kind::Link, 0),
                _ => (Kind::Special, 0),
            };
            let below = file::name(entry.path().strip_prefix(path)?);
            if let how @ (Use::Keep(_) | Use::Open(_)) = members.admit(&below, kind, size)? {
                let file = &mut File::open(entry.path())?;
                unpacker.member(&mut members, how, name, file, size, 0)?;
            }
        }
        Ok(members.finish(name, room))
    })
}
