// SPDX-License-Identifier: GPL-2.0

//! An event as a line, in the format `%-6d: [%5lu.%06lu] %-50s - [%d %d:%d] skb: %p %s:%d`.

use crate::{
    event::{Body, Extra, Kind},
    log::Log,
    message::{handle, Message},
    record::View,
    wording,
};
use core::fmt::{self, Write};

/// No line is longer, even if every byte of its message and its function is escaped.
pub(crate) const MAX_LINE: usize = 1536;
const MESSAGE_WIDTH: usize = 50;

/// Passes text on, and counts its bytes.
struct Counted<'a, 'b>(&'a mut fmt::Formatter<'b>, usize);

impl Write for Counted<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.1 = self.1.saturating_add(text.len());
        self.0.write_str(text)
    }
}

/// Prints with no newline, and neither locks nor allocates.
pub(crate) struct Line<'a> {
    pub(crate) log: &'a Log,
    pub(crate) index: u64,
    /// Nanoseconds since the origin.
    pub(crate) elapsed: u64,
    /// Whether all of those are shown.
    pub(crate) nanoseconds: bool,
    pub(crate) words: &'a [u64],
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { log, index, .. } = *self;
        let (seconds, nanos) = (self.elapsed / 1_000_000_000, self.elapsed % 1_000_000_000);
        match self.nanoseconds {
            true => write!(f, "{index:<6}: [{seconds:5}.{nanos:09}] ")?,
            false => write!(f, "{index:<6}: [{seconds:5}.{:06}] ", nanos / 1000)?,
        }

        let mut record = View::new(self.words).ok_or(fmt::Error)?;
        let ports = record
            .ports
            .get()
            .map(|(local, remote)| (local.into(), remote.into()));
        let (thread, (local, remote)) = (record.thread, ports.unwrap_or((-1, -1)));
        let handle = handle(&log.hasher, record.token);
        let finish = |Counted(f, length), function: &dyn fmt::Display, line: u32| {
            let padding = MESSAGE_WIDTH.saturating_sub(length);
            write!(f, "{:padding$} - [{thread} {local}:{remote}] ", "")?;
            write!(f, "skb: {handle:016x} {function}:{line}")
        };

        let mut out = Counted(f, 0);
        if let Some(site) = log.sites.get(record.id) {
            write!(out, "{}", Message::new(&site, &mut record, &log.hasher))?;
            return finish(out, &site.function, site.line);
        }
        // The arguments of a site that is not known may be anything, so they stay unread.
        let kind = Kind::of(record.id).unwrap_or(Kind::Unknown);
        let body = record.words().filter(|_| kind != Kind::Unknown);
        let body = Body::from_words(body.unwrap_or_default());
        let extra = Extra::from_words(record.words().unwrap_or_default());
        wording::write(&mut out, kind, &body, &extra)?;
        finish(out, &kind.name(), body.line.into())
    }
}

impl kernel::fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
