// SPDX-License-Identifier: GPL-2.0

//! `/proc/net/sdpprf`.

use crate::{
    capture::Capture,
    event::{Body, Extra, Kind},
    log::Log,
    message::{handle, Message},
    record::View,
    wording,
};
use core::fmt::{self, Write};
use kernel::{prelude::*, sync::Arc};
use support::{identity::Hasher, procfs, text::Text, MaySleep};

/// No line is longer, even if every byte of its message and its function is escaped.
const MAX_LINE: usize = 1536;
const MESSAGE_WIDTH: usize = 50;

pub(crate) struct Listing {
    log: Arc<Log>,
    hasher: Hasher,
}

/// A read that is under way.
pub(crate) struct Reading {
    capture: Capture,
    /// The number of the next line.
    index: u64,
    /// The time on the last line.
    elapsed: u64,
}

/// Where an open file stands.
pub(crate) enum Cursor {
    Start,
    Reading(Reading),
    End,
}

impl Listing {
    pub(crate) fn new(log: Arc<Log>) -> Self {
        let hasher = Hasher::random();
        Self { log, hasher }
    }

    /// Writes the next line, in the format `%-6d: [%5lu.%06lu] %-50s - [%d %d:%d] skb: %p %s:%d`.
    fn line(&self, reading: &mut Reading, text: &mut Text) -> Option<fmt::Result> {
        let Reading {
            capture,
            index,
            elapsed,
        } = reading;
        let origin = capture.origin;
        capture.with_next(|time, words| {
            // The clock can step back by nanoseconds in an NMI.
            *elapsed = time.saturating_sub(origin).max(*elapsed);
            let (seconds, micros) = (*elapsed / 1_000_000_000, *elapsed / 1000 % 1_000_000);
            write!(text, "{index:<6}: [{seconds:5}.{micros:06}] ")?;
            *index = index.saturating_add(1);
            self.record(View::new(words).ok_or(fmt::Error)?, text)
        })
    }

    fn record(&self, mut record: View<'_>, text: &mut Text) -> fmt::Result {
        let end = text.as_bytes().len().saturating_add(MESSAGE_WIDTH);
        let ports = record
            .ports
            .get()
            .map(|(local, remote)| (local.into(), remote.into()));
        let (thread, (local, remote)) = (record.thread, ports.unwrap_or((-1, -1)));
        let handle = handle(&self.hasher, record.token);
        let finish = |text: &mut Text, function: &dyn fmt::Display, line: u32| {
            let padding = end.saturating_sub(text.as_bytes().len());
            write!(text, "{:padding$} - [{thread} {local}:{remote}] ", "")?;
            writeln!(text, "skb: {handle:016x} {function}:{line}")
        };

        if let Some(site) = self.log.sites.get(record.id) {
            write!(text, "{}", Message::new(&site, &mut record, &self.hasher))?;
            return finish(text, &site.function, site.line);
        }
        // The arguments of a site that is not known may be anything, so they stay unread.
        let kind = Kind::ALL
            .get(usize::from(record.id))
            .map_or(Kind::Unknown, |kind| *kind);
        let body = record.words().filter(|_| kind != Kind::Unknown);
        let body = Body::from_words(body.unwrap_or_default());
        let extra = Extra::from_words(record.words().unwrap_or_default());
        wording::write(text, kind, &body, &extra)?;
        finish(text, &kind.name(), body.line.into())
    }
}

impl procfs::File for Listing {
    const PIECE: usize = 16 * 1024;

    type Cursor = Cursor;

    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::Start)
    }

    fn read(&self, cursor: &mut Cursor, text: &mut Text, sleep: &MaySleep) -> Result {
        let first = matches!(cursor, Cursor::Start);
        if first {
            let capture = Capture::new(&self.log, sleep)?;
            *cursor = Cursor::Reading(Reading {
                index: capture.lost,
                elapsed: 0,
                capture,
            });
        }
        while let (Cursor::Reading(reading), true) = (&mut *cursor, text.room() >= MAX_LINE) {
            match self.line(reading, text) {
                Some(written) => written?,
                None => *cursor = Cursor::End,
            }
        }
        if first && text.as_bytes().is_empty() {
            text.write_str("No performance logs\n")?;
        }
        Ok(())
    }

    fn write(&self, cursor: &mut Cursor, _: &[u8], _: &MaySleep) -> Result {
        self.log.clear();
        *cursor = Cursor::Start;
        Ok(())
    }
}
