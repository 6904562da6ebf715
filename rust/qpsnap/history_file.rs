// SPDX-License-Identifier: GPL-2.0

//! `/proc/driver/ib_qpsnap_history`: the history as text, and who owns queue pairs now.

use crate::{notes::Notes, render::history as render, sources::Sources};
use core::fmt::{self, Write};
use kernel::{prelude::*, sync::Arc};
use support::{identity::Identity, process::Status, procfs, text::Text, MaySleep};

pub(crate) struct HistoryFile(pub(crate) Arc<Sources>);

/// The next piece to read. The number is the least ID that it may have.
#[derive(Clone, Copy)]
pub(crate) enum Cursor {
    Status,
    Refusals(u64),
    /// With the index of the next of its queue pairs.
    Exits(u64, usize),
    Rises(u64),
    Timeouts(u64),
    Links(u64),
    /// A device, and the least process ID on it.
    Owners(Identity, i32),
    End,
}

/// Writes the next note if there is one, and returns the ID to go on from.
fn next<T, const N: usize>(
    text: &mut Text,
    notes: &Notes<T, N>,
    id: u64,
    write: fn(&mut Text, &T) -> fmt::Result,
) -> Result<Option<u64>> {
    let Some((id, note)) = notes.at_or_after(id) else {
        return Ok(None);
    };
    write(text, note)?;
    Ok(id.checked_add(1))
}

impl HistoryFile {
    fn exit(&self, text: &mut Text, id: u64, first: usize) -> Result<Cursor> {
        let history = self.0.recorder.history.lock();
        let Some((found, note)) = history.exits.at_or_after(id) else {
            return Ok(Cursor::Rises(0));
        };
        let first = if found == id { first } else { 0 };
        render::exit(text, note, first)?;
        Ok(match first.saturating_add(render::QPS_AT_ONCE) {
            more if more < note.qps.len() => Cursor::Exits(found, more),
            _ => Cursor::Exits(found.saturating_add(1), 0),
        })
    }

    fn owner(
        &self,
        text: &mut Text,
        device: Identity,
        pid: i32,
        sleep: &MaySleep,
    ) -> Result<Cursor> {
        for tracker in self.0.recorder.trackers() {
            let identity = tracker.device.identity();
            let least = if identity == device { pid } else { 0 };
            let first = |holders: &kernel::rbtree::RBTree<i32, _>| {
                Some(*holders.cursor_lower_bound(&least)?.current().0)
            };
            let Some(pid) = first(&tracker.table.lock().holders.0).filter(|_| identity >= device)
            else {
                continue;
            };
            let status = Status::of(pid, sleep);
            if let Some(holder) = tracker.table.lock().holders.0.get(&pid) {
                let own = |status: &Status| {
                    holder.ended.is_none() && holder.profile.is_of(status.start_ns)
                };
                render::holder(text, tracker.device.name(), holder, status.filter(own))?;
            }
            return Ok(Cursor::Owners(identity, pid.saturating_add(1)));
        }
        text.write_str("\nend\n")?;
        Ok(Cursor::End)
    }

    fn step(&self, cursor: Cursor, text: &mut Text, sleep: &MaySleep) -> Result<Cursor> {
        use Cursor::*;
        let history = &self.0.recorder.history;
        Ok(match cursor {
            Status => {
                let watched = self.0.verbs.as_ref().is_some_and(|v| v.is_complete(sleep));
                render::status(text, &history.lock(), watched)?;
                Refusals(0)
            }
            Refusals(id) => next(text, &history.lock().refusals.notes, id, render::refusal)?
                .map_or(Exits(0, 0), Refusals),
            Exits(id, first) => self.exit(text, id, first)?,
            Rises(id) => {
                next(text, &history.lock().rises, id, render::rise)?.map_or(Timeouts(0), Rises)
            }
            Timeouts(id) => next(text, &history.lock().timeouts, id, render::timeout)?
                .map_or(Links(0), Timeouts),
            Links(id) => next(text, &history.lock().links, id, render::link)?
                .map_or(Owners(Identity::NONE, 0), Links),
            Owners(device, pid) => self.owner(text, device, pid, sleep)?,
            End => End,
        })
    }
}

impl procfs::File for HistoryFile {
    const PIECE: usize = 4096;

    type Cursor = Cursor;

    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::Status)
    }

    fn read(&self, cursor: &mut Cursor, text: &mut Text, sleep: &MaySleep) -> Result {
        while text.as_bytes().is_empty() && !matches!(cursor, Cursor::End) {
            *cursor = self.step(*cursor, text, sleep)?;
        }
        Ok(())
    }
}
