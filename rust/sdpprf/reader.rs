// SPDX-License-Identifier: GPL-2.0

//! `/proc/net/sdpprf`.

use crate::{
    entry::Entry,
    log::{Capture, Log},
};
use core::fmt::Write;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{procfs, secret::Hasher, text::Text, MaySleep};

/// Each reader holds a copy of the rings, so their number is bounded.
const MAX_READERS: u32 = 32;
/// No line is longer.
const MAX_LINE: usize = 512;
const MESSAGE_WIDTH: usize = 50;

static READERS: Atomic<u32> = Atomic::new(0);

/// One count of [`READERS`].
struct Ticket;

impl Ticket {
    fn take() -> Result<Self> {
        let (ahead, ticket) = (READERS.fetch_add(1, Relaxed), Self);
        (ahead < MAX_READERS).then_some(ticket).ok_or(EBUSY)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        READERS.fetch_sub(1, Relaxed);
    }
}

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
    _ticket: Ticket,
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
    fn line(&self, reading: &mut Reading, text: &mut Text) -> Result<bool> {
        let Some(record) = reading.capture.next() else {
            return Ok(false);
        };
        // The clock can step back by nanoseconds in an NMI.
        let elapsed = record.time.saturating_sub(reading.capture.origin);
        reading.elapsed = reading.elapsed.max(elapsed);
        let micros = reading.elapsed / 1000;
        let (index, seconds, micros) = (reading.index, micros / 1_000_000, micros % 1_000_000);
        reading.index = index.saturating_add(1);
        write!(text, "{index:<6}: [{seconds:5}.{micros:06}] ")?;

        let entry = Entry::from_words(record.words);
        let start = text.as_bytes().len();
        write!(text, "{entry}")?;
        let padding = MESSAGE_WIDTH
            .saturating_add(start)
            .saturating_sub(text.as_bytes().len());
        let ((local, remote), (function, line)) = (entry.ports(), entry.site());
        let (pid, handle) = (entry.pid, self.hasher.handle(entry.object));
        writeln!(
            text,
            "{:padding$} - [{pid} {local}:{remote}] skb: {handle:016x} {function}:{line}",
            ""
        )?;
        Ok(true)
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
            let (_ticket, capture) = (Ticket::take()?, self.log.capture(sleep)?);
            *cursor = Cursor::Reading(Reading {
                index: capture.lost,
                elapsed: 0,
                capture,
                _ticket,
            });
        }
        while let (Cursor::Reading(reading), true) = (&mut *cursor, text.room() >= MAX_LINE) {
            if !self.line(reading, text)? {
                *cursor = Cursor::End;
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
