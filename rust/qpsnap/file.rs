// SPDX-License-Identifier: GPL-2.0

//! `/proc/driver/ib_qpsnap`: the records as text, and the commands that can be written to it.

use crate::{
    record::Record,
    render::{self, Index},
    snapshot::Class,
    sources::Sources,
    store::Records,
};
use core::fmt::Write;
use kernel::{prelude::*, sync::Arc};
use rdma::device::DeviceName;
use support::{procfs, text::Text, MaySleep};

const CATCH_UP_NS: u64 = 2_000_000_000;
/// The most records that one `peek` keeps.
const MAX_PEEKED: usize = 16384;

pub(crate) struct Listing(pub(crate) Arc<Sources>);

/// The next piece to read.
pub(crate) enum Cursor {
    /// The status line. The records will be those after this ID.
    Status(u64),
    /// The line of the device with this index, and then the records with these IDs.
    Devices(usize, Ids),
    /// The line of an owner, by the index of its device and its own.
    Owners(usize, usize, Ids),
    Records(Ids),
    /// A line for each of the records with these IDs.
    Index(Ids),
    /// The record with this ID, and the failures at the other end of a connection with these ends.
    Connection(u64, Option<(u32, u32)>, Ids),
    /// Records that only this open file has, last first, and how many were left out.
    Peeked(KVVec<Record>, u64),
    End,
}

/// The IDs above `after`, up to the last one that the status line told of.
#[derive(Clone, Copy)]
pub(crate) struct Ids {
    after: u64,
    last: u64,
}

impl Ids {
    /// Takes the next of them that has a record.
    fn next<'a>(&mut self, records: &'a Records) -> Option<(u64, &'a Record)> {
        let cursor = records
            .by_id
            .cursor_lower_bound(&self.after.checked_add(1)?)?;
        let id = Some(*cursor.current().0).filter(|&id| id <= self.last)?;
        self.after = id;
        Some((id, records.by_id.get(&id)?))
    }
}

impl Listing {
    /// Lets the workers store what has failed by now, so that whoever has seen it fail finds it.
    fn catch_up(&self, sleep: &MaySleep) {
        let deadline_ns = support::monotonic_ns().saturating_add(CATCH_UP_NS);
        for tracker in self.0.recorder.trackers() {
            self.0.recorder.sweep(&tracker, sleep);
            tracker.catch_up(deadline_ns, sleep);
        }
    }

    /// Takes a snapshot of one queue pair, or with `None` of each, on one device or on all.
    fn take(&self, number: Option<u32>, device: &[u8], sleep: &MaySleep) -> Result {
        let (mut device_found, mut qp_found, mut result) = (false, false, Ok(()));
        for tracker in self.0.recorder.trackers() {
            let name: DeviceName = tracker.device.name();
            if !device.is_empty() && name.as_bytes() != device {
                continue;
            }
            device_found = true;
            self.0.recorder.sweep(&tracker, sleep);
            tracker.for_each(number, sleep, |qp| {
                qp_found = true;
                result = result.and(tracker.take(qp, sleep));
            });
        }
        match (
            device_found || device.is_empty(),
            qp_found || number.is_none(),
        ) {
            (false, _) => Err(ENODEV),
            (_, false) => Err(ENOENT),
            _ => result,
        }
    }

    /// Takes a snapshot of every queue pair, for the reader alone.
    fn peek(&self, sleep: &MaySleep) -> Cursor {
        let (mut records, mut omitted) = (KVVec::new(), 0u64);
        for tracker in self.0.recorder.trackers() {
            self.0.recorder.sweep(&tracker, sleep);
            tracker.for_each(None, sleep, |qp| {
                let room = records.len() < MAX_PEEKED;
                let record = room.then(|| tracker.peek(qp, sleep).ok()).flatten();
                if record.is_none_or(|record| records.push(record, GFP_KERNEL).is_err()) {
                    omitted = omitted.saturating_add(1);
                }
            });
        }
        records.reverse();
        Cursor::Peeked(records, omitted)
    }
}

/// Splits off the first word.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |&byte| byte == b' ');
    (
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or_default(),
    )
}

fn number<T: core::str::FromStr>(text: &[u8]) -> Result<T> {
    let text = core::str::from_utf8(text).ok();
    text.and_then(|text| text.parse().ok()).ok_or(EINVAL)
}

impl procfs::File for Listing {
    const PIECE: usize = render::MAX_RECORD;

    type Cursor = Cursor;

    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::Status(0))
    }

    fn read(&self, cursor: &mut Cursor, text: &mut Text, sleep: &MaySleep) -> Result {
        let store = &self.0.store;
        if let Cursor::Peeked(records, omitted) = cursor {
            if let Some(record) = records.pop() {
                return Ok(render::record(text, 0, &record, &store.hasher)?);
            }
            writeln!(text, "\npeeked omitted={omitted}")?;
            *cursor = Cursor::End;
        }
        if let Cursor::Status(after) = *cursor {
            self.catch_up(sleep);
            let missed = self.0.missed(sleep);
            let records = store.lock();
            let last = records.last_id;
            *cursor = Cursor::Devices(0, Ids { after, last });
            return Ok(render::status(text, &records, missed)?);
        }
        if let Cursor::Devices(index, ids) = *cursor {
            if let Some(device) = store.lock().devices.get(index) {
                *cursor = Cursor::Devices(index.saturating_add(1), ids);
                return Ok(render::device(text, device)?);
            }
            *cursor = Cursor::Owners(0, 0, ids);
        }
        let records = store.lock();
        while let Cursor::Owners(index, owner, ids) = *cursor {
            let Some(device) = records.devices.get(index) else {
                *cursor = Cursor::Records(ids);
                break;
            };
            if let Some(written) = render::loser(text, device, owner) {
                *cursor = Cursor::Owners(index, owner.saturating_add(1), ids);
                return Ok(written?);
            }
            *cursor = Cursor::Owners(index.saturating_add(1), 0, ids);
        }
        let next = match cursor {
            Cursor::Records(ids) => ids.next(&records),
            Cursor::Connection(own, ends, ids) => {
                let mirrored = ends.map(|(ours, theirs)| (theirs, ours));
                let is_peer = |record: &Record| {
                    ends.is_some() && record.ends == mirrored && record.peer.class == Class::Failure
                };
                let later = records.by_id.iter().skip_while(|(&id, _)| id <= ids.after);
                let mut later = later.map(|(&id, record)| (id, record));
                let next = later.find(|&(id, record)| id == *own || is_peer(record));
                next.filter(|&(id, _)| id <= ids.last)
                    .inspect(|&(id, _)| ids.after = id)
            }
            Cursor::Index(ids) => {
                // The lock is held, under which nothing may start I/O.
                let mut index = sleep.without_io(Index::new)?;
                while text.room() >= Index::MAX_LINE {
                    let Some((id, record)) = ids.next(&records) else {
                        break;
                    };
                    index.line(text, id, record, &store.hasher)?;
                }
                None
            }
            _ => None,
        };
        if let Some((id, record)) = next {
            render::record(text, id, record, &store.hasher)?;
        }
        Ok(())
    }

    /// Each command also says where the next read of this open file starts.
    fn write(&self, cursor: &mut Cursor, bytes: &[u8], sleep: &MaySleep) -> Result {
        let store = &self.0.store;
        let mut after = store.lock().last_id;
        let (command, arguments) = word(bytes.trim_ascii());
        match (command, word(arguments)) {
            (b"clear", (b"", _)) => {
                self.catch_up(sleep);
                store.clear();
                self.0.recorder.history.lock().clear();
            }
            (b"take", (b"all", device)) => self.take(None, device, sleep)?,
            (b"take", (qpn, device @ [_, ..])) => self.take(Some(number(qpn)?), device, sleep)?,
            (b"peek", (b"", _)) => {
                *cursor = self.peek(sleep);
                return Ok(());
            }
            (b"index", (b"", _)) => {
                *cursor = Cursor::Index(Ids {
                    after: 0,
                    last: after,
                });
                return Ok(());
            }
            (b"record", (id, b"")) => {
                let id = number(id)?;
                let ends = store.lock().by_id.get(&id).ok_or(ENOENT)?.ends;
                *cursor = Cursor::Connection(
                    id,
                    ends,
                    Ids {
                        after: 0,
                        last: after,
                    },
                );
                return Ok(());
            }
            (b"after", (id, b"")) => after = number(id)?,
            (b"wait", (changes, b"")) => store.wait(number(changes)?)?,
            _ => return Err(EINVAL),
        }
        *cursor = Cursor::Status(after);
        Ok(())
    }

    fn closing(&self) {
        self.0.store.stop_waiting();
    }
}
