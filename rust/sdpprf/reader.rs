// SPDX-License-Identifier: GPL-2.0

//! `/proc/net/sdpprf`, which gives every event, and `/proc/net/sdpprf_query`, which gives some.

use crate::{
    capture::Capture,
    line::{Line, MAX_LINE},
    log::Log,
    query::Query,
};
use core::fmt::{self, Write};
use kernel::{prelude::*, sync::Arc};
use support::{procfs, text::Text, MaySleep};

const PIECE: usize = 16 * 1024;
/// The version of an answer's first line. Keys may be added without a new one.
const FORMAT: u32 = 1;

/// A read that is under way.
pub(crate) struct Reading {
    capture: Capture,
    nanoseconds: bool,
    /// The number of the next line.
    index: u64,
    /// The time on the last line.
    elapsed: u64,
}

impl Reading {
    /// Writes the next line.
    fn line(&mut self, log: &Log, text: &mut Text) -> Option<fmt::Result> {
        let origin = self.capture.origin;
        self.capture.with_next(|time, words| {
            // The clock can step back by nanoseconds.
            self.elapsed = time.saturating_sub(origin).max(self.elapsed);
            let line = Line {
                log,
                index: self.index,
                elapsed: self.elapsed,
                nanoseconds: self.nanoseconds,
                words,
            };
            self.index = self.index.saturating_add(1);
            writeln!(text, "{line}")
        })
    }
}

/// Where an open file stands.
pub(crate) enum Cursor {
    Start(Query),
    Reading(Reading),
    End,
}

impl Cursor {
    /// Copies the events if the file is at its start, and then returns the copy.
    fn begin(&mut self, log: &Log, sleep: &MaySleep) -> Result<Option<&Capture>> {
        let Self::Start(query) = *self else {
            return Ok(None);
        };
        let capture = Capture::new(log, &query, sleep)?;
        *self = Self::Reading(Reading {
            nanoseconds: query.nanoseconds,
            index: capture.lost,
            elapsed: 0,
            capture,
        });
        Ok(match self {
            Self::Reading(reading) => Some(&reading.capture),
            _ => None,
        })
    }

    fn fill(&mut self, log: &Log, text: &mut Text) -> Result {
        while let (Self::Reading(reading), true) = (&mut *self, text.room() >= MAX_LINE) {
            match reading.line(log, text) {
                Some(written) => written?,
                None => *self = Self::End,
            }
        }
        Ok(())
    }
}

pub(crate) struct Listing(pub(crate) Arc<Log>);

impl procfs::File for Listing {
    const PIECE: usize = PIECE;

    type Cursor = Cursor;

    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::Start(Query::default()))
    }

    fn read(&self, cursor: &mut Cursor, text: &mut Text, sleep: &MaySleep) -> Result {
        let first = cursor.begin(&self.0, sleep)?.is_some();
        cursor.fill(&self.0, text)?;
        if first && text.as_bytes().is_empty() {
            text.write_str("No performance logs\n")?;
        }
        Ok(())
    }

    fn write(&self, cursor: &mut Cursor, _: &[u8], _: &MaySleep) -> Result {
        self.0.clear();
        *cursor = Cursor::Start(Query::default());
        Ok(())
    }
}

pub(crate) struct Queries(pub(crate) Arc<Log>);

impl procfs::File for Queries {
    const PIECE: usize = PIECE;

    type Cursor = Cursor;

    /// Whoever copies all of `/proc/net` has the events already.
    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::End)
    }

    fn read(&self, cursor: &mut Cursor, text: &mut Text, sleep: &MaySleep) -> Result {
        if let Some(Capture { origin, until, .. }) = cursor.begin(&self.0, sleep)? {
            writeln!(
                text,
                "query format={FORMAT} origin_ns={origin} until_ns={until}"
            )?;
        }
        cursor.fill(&self.0, text)
    }

    fn write(&self, cursor: &mut Cursor, bytes: &[u8], _: &MaySleep) -> Result {
        // A write of this size may have been cut short.
        if bytes.len() >= procfs::MAX_WRITE {
            return Err(E2BIG);
        }
        let query = core::str::from_utf8(bytes).ok().and_then(Query::parse);
        *cursor = Cursor::Start(query.ok_or(EINVAL)?);
        Ok(())
    }
}
