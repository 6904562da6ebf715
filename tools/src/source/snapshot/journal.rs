// SPDX-License-Identifier: GPL-2.0

//! The file that `snap watch` appends to, and its older parts.

use super::saved::{older_parts, too_large, MAX_FILE, PARTS};
use crate::{
    model::snapshot::Facts,
    source::file::{folder_of, name},
};
use anyhow::{ensure, Context, Result};
use serde::Deserialize;
use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

/// A share must hold the longest record, and stay readable.
const SIZES: std::ops::RangeInclusive<u64> = 256 << 10..=1 << 30;

/// Reads a size such as `64M`, in powers of 1024 as systemd does.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = text[..text.len() - unit.len()].parse::<u64>().ok();
    let scale = match unit.trim().to_ascii_uppercase().as_str() {
        "" | "B" => Some(1),
        "K" | "KB" | "KIB" => Some(1 << 10),
        "M" | "MB" | "MIB" => Some(1 << 20),
        "G" | "GB" | "GIB" => Some(1 << 30),
        _ => None,
    };
    let size = number
        .zip(scale)
        .and_then(|(number, scale)| number.checked_mul(scale));
    size.filter(|size| SIZES.contains(size))
        .ok_or("give a size from 256K to 1G, such as 64M")
}

/// What tells a saved record from all others.
#[derive(Deserialize)]
struct Identity {
    id: u64,
    time_ns: u64,
    wall_ns: u64,
    boot_id: Option<String>,
}

/// The records that an earlier run has dealt with.
#[derive(Default)]
pub struct Past {
    saved: HashSet<[u64; 3]>,
    /// Records of this boot from before this time were saved, and have given way to newer ones.
    expired_ns: u64,
}

impl Past {
    pub fn has(&self, facts: &Facts) -> bool {
        facts.time_ns < self.expired_ns
            || self
                .saved
                .contains(&[facts.id, facts.time_ns, facts.wall_ns])
    }
}

/// A file that lines are appended to. It is opened for each batch, so that it can be rotated.
pub struct Journal<'a> {
    path: &'a Path,
    /// The most bytes in one part, if there is a limit.
    share: Option<u64>,
    boot_id: Option<String>,
}

/// Takes a missing file as no error.
fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl<'a> Journal<'a> {
    /// Checks now that appending will work, and brings the files within `max_size`.
    pub fn new(path: &'a Path, max_size: Option<u64>) -> Result<Self> {
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        let journal = Self {
            path,
            share: max_size.map(|size| size / PARTS),
            boot_id: boot_id.map(|id| id.trim().into()),
        };
        journal.prepare().with_context(|| name(path))?;
        Ok(journal)
    }

    fn prepare(&self) -> Result<()> {
        if self.share.is_some() {
            let metadata = if_there(fs::symlink_metadata(self.path))?;
            ensure!(
                metadata.is_none_or(|metadata| metadata.is_file()),
                "--max-size needs a regular file, and not a link, a pipe or a device"
            );
        }
        let length = self.write(&[])?;
        let Some(share) = self.share else {
            return Ok(());
        };
        // The limit may be new, or lower than it was.
        if length > share {
            self.rotate(share)?;
        }
        self.trim(share)
    }

    /// The boot that new lines are to be marked with: IDs and monotonic times start again in each.
    pub fn boot_id(&self) -> Option<&str> {
        self.boot_id.as_deref()
    }

    /// Finds out what is saved already. A line that is damaged does not count as saved.
    pub fn past(&self) -> Result<Past> {
        let (mut past, mut oldest) = (Past::default(), None);
        let parts = std::iter::once(self.path.into()).chain(older_parts(self.path));
        for (number, part) in parts.enumerate().filter(|(_, part)| part.is_file()) {
            let mut first = None;
            for line in BufReader::new(File::open(&part).with_context(|| name(&part))?).split(b'\n')
            {
                let line = line.with_context(|| name(&part))?;
                if let Ok(saved) = serde_json::from_slice::<Identity>(&line) {
                    past.saved.insert([saved.id, saved.time_ns, saved.wall_ns]);
                    first.get_or_insert(saved);
                }
            }
            oldest = first.filter(|_| number != 0).or(oldest);
        }
        let oldest =
            oldest.filter(|saved| saved.boot_id.is_some() && saved.boot_id == self.boot_id);
        past.expired_ns = oldest.map_or(0, |saved| saved.time_ns);
        Ok(past)
    }

    /// Appends whole lines, and waits for them to reach the disk.
    pub fn append(&self, lines: &[u8]) -> Result<()> {
        let result = match self.share {
            Some(share) => self.append_within(share, lines),
            None => self.write(lines).map(drop),
        };
        result.with_context(|| name(self.path))
    }

    fn append_within(&self, share: u64, mut lines: &[u8]) -> Result<()> {
        while !lines.is_empty() {
            let length = if_there(fs::metadata(self.path))?.map_or(0, |metadata| metadata.len());
            // One byte is for ending a line that was cut off.
            let room = share.saturating_sub(length + 1).min(lines.len() as u64) as usize;
            let end = match memchr::memrchr(b'\n', &lines[..room]) {
                Some(last) => last + 1,
                None if length == 0 => {
                    memchr::memchr(b'\n', lines).map_or(lines.len(), |at| at + 1)
                }
                None => {
                    self.rotate(share)?;
                    continue;
                }
            };
            self.write(&lines[..end])?;
            lines = &lines[end..];
        }
        Ok(())
    }

    /// Returns the length that the file had.
    fn write(&self, lines: &[u8]) -> Result<u64> {
        let mut options = File::options();
        let mut file = options
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.path)?;
        let metadata = file.metadata()?;
        let (length, mut first, mut last) = (metadata.len(), [0], [b'\n']);
        if length != 0 {
            file.read_exact_at(&mut first, 0)?;
            file.read_exact_at(&mut last, length - 1)?;
        }
        ensure!(first < [0xfe], "it is in UTF-16, and cannot be appended to");
        ensure!(
            self.share.is_some() || length + (lines.len() as u64) < MAX_FILE,
            "{}: start another, or give --max-size",
            too_large()
        );
        // A line that was cut off must not take the next one with it.
        let newline = if last == *b"\n" || lines.is_empty() {
            ""
        } else {
            "\n"
        };
        file.write_all(&[newline.as_bytes(), lines].concat())?;
        if metadata.is_file() {
            file.sync_data()?;
            if length == 0 {
                // For its name, and the renames before it. Not every folder can be opened.
                let _ = File::open(folder_of(self.path)).and_then(|folder| folder.sync_all());
            }
        }
        Ok(length)
    }

    /// Makes the file the newest of its older parts, and starts it again.
    fn rotate(&self, share: u64) -> Result<()> {
        let mut parts = vec![self.path.to_owned()];
        for part in older_parts(self.path) {
            // A crash can leave a gap. Parts beyond it stay where they are.
            let free = !part.exists();
            parts.push(part);
            if free {
                break;
            }
        }
        for pair in parts.windows(2).rev() {
            fs::rename(&pair[0], &pair[1])?;
        }
        self.write(&[])?;
        self.trim(share)
    }

    /// Drops the oldest lines until the older parts are within their shares.
    fn trim(&self, share: u64) -> Result<()> {
        let mut room = share * (PARTS - 1);
        for part in older_parts(self.path) {
            let Some(file) = if_there(File::open(&part))? else {
                continue;
            };
            let length = file.metadata()?.len();
            if room == 0 {
                fs::remove_file(&part)?;
            } else if length > room {
                let mut old = BufReader::new(file);
                old.seek(SeekFrom::Start(length - room - 1))?;
                old.skip_until(b'\n')?;
                let mut new = tempfile::NamedTempFile::new_in(folder_of(self.path))?;
                io::copy(&mut old, &mut new)?;
                new.as_file().sync_data()?;
                new.persist(&part).map_err(|failure| failure.error)?;
            }
            room = room.saturating_sub(length);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::snapshot::saved::read_saved;
    use serde_json::Value;
    use std::ops::Range;

    const LIMIT: u64 = 256 << 10;

    fn append(journal: &Journal, ids: Range<u64>) {
        let first = include_str!("../../../tests/samples/snapshots-v1.jsonl")
            .lines()
            .next();
        let mut record: Value = serde_json::from_str(first.unwrap()).unwrap();
        let mut lines = Vec::new();
        for id in ids {
            (record["id"], record["time_ns"]) = (id.into(), id.into());
            record["boot_id"] = journal.boot_id().into();
            writeln!(lines, "{record}").unwrap();
        }
        journal.append(&lines).unwrap();
    }

    /// Checks that the newest records are all there, in order, and fill most of the room.
    fn check(path: &Path, last: u64, limit: u64) {
        let files = fs::read_dir(path.parent().unwrap()).unwrap();
        let size: u64 = files
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum();
        assert!((limit * 2 / 3..=limit).contains(&size), "{size}");
        let listing = read_saved(&[path.into()]).unwrap();
        listing.damage().unwrap();
        let ids: Vec<_> = listing
            .records
            .iter()
            .map(|record| record.facts.id)
            .collect();
        assert_eq!(ids, (ids[0]..=last).collect::<Vec<_>>());
    }

    #[test]
    fn the_newest_records_are_kept_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("j");
        let journal = Journal::new(&path, Some(LIMIT)).unwrap();
        append(&journal, 0..500);
        check(&path, 499, LIMIT);
        for id in (500..570).step_by(7) {
            append(&journal, id..id + 7);
            check(&path, id + 6, LIMIT);
        }
    }

    #[test]
    fn a_new_or_lower_limit_keeps_the_newest_records() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("j");
        append(&Journal::new(&path, None).unwrap(), 0..900);
        for limit in [4 * LIMIT, LIMIT] {
            Journal::new(&path, Some(limit)).unwrap();
            check(&path, 899, limit);
        }
    }

    #[test]
    fn a_crash_within_a_rotation_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("j");
        append(&Journal::new(&path, Some(LIMIT)).unwrap(), 0..3);
        fs::rename(&path, folder.path().join("j.old2")).unwrap();
        assert_eq!(read_saved(&[path.clone()]).unwrap().records.len(), 3);
        let journal = Journal::new(&path, Some(LIMIT)).unwrap();
        append(&journal, 3..4);
        journal.rotate(LIMIT / PARTS).unwrap();
        assert_eq!(read_saved(&[path]).unwrap().records.len(), 4);
    }

    #[test]
    fn the_past_covers_what_gave_way_in_this_boot_only() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("j");
        let mut journal = Journal::new(&path, Some(LIMIT)).unwrap();
        append(&journal, 0..300);
        let mut facts = read_saved(&[path.clone()]).unwrap().records.remove(0).facts;
        let mut has = |journal: &Journal| {
            let past = journal.past().unwrap();
            [0, 299, 300].map(|id| {
                (facts.id, facts.time_ns) = (id, id);
                past.has(&facts)
            })
        };
        assert_eq!(has(&journal), [true, true, false]);
        journal.boot_id = Some("the next".into());
        assert_eq!(has(&journal), [false, true, false]);
    }

    #[test]
    fn sizes_and_files_that_cannot_work_are_refused() {
        assert_eq!(
            ["262144", "256k", "256 KiB"].map(parse_size),
            [Ok(LIMIT); 3]
        );
        for bad in [
            "",
            "M",
            "255K",
            "2G",
            "1.5M",
            "-1M",
            "64X",
            "99999999999999999G",
        ] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("target", &link).unwrap();
        assert!(Journal::new(&link, Some(LIMIT)).is_err());
    }
}
