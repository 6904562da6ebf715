// SPDX-License-Identifier: GPL-2.0

//! The events of a whole log, and what is amiss with it.

use super::{
    input::{Input, Line, MAX_LINE},
    line::Event,
    paste::{self, Wrapped},
};
use crate::{print::warn, snap::units::count};
use anyhow::{bail, ensure, Result};
use serde::Serialize;

/// Twice what the largest rings hold.
const MAX_EVENTS: u64 = 1 << 25;
/// How much may be read without finding an event.
const MAX_BARREN: usize = 64 << 20;
pub const EMPTY: &[u8] = b"No performance logs";

/// SDP took the index and the time without a lock. A step back within these is such a race, and a
/// larger one starts another dump.
const RACE_EVENTS: u64 = 64;
const RACE_MICROS: u64 = 1000;

/// What takes the events.
pub trait Sink {
    /// Comes between two dumps. No event before it is related to one after it.
    fn restart(&mut self) -> Result<()>;

    fn event(&mut self, event: &Event<'_>) -> Result<()>;
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub events: u64,
    pub skipped_lines: u64,
    first_skipped_line: Option<u64>,
    dumps: u64,
    wrapped: bool,
    /// The events before each dump's first, by its index.
    lost_before: u64,
    /// The events that are absent between each dump's first and last.
    lost_within: u64,
    /// The events that are earlier than the one above them.
    out_of_order: u64,
}

impl Summary {
    fn skip(&mut self, first: u64, lines: u64) {
        self.skipped_lines += lines;
        self.first_skipped_line.get_or_insert(first);
    }

    pub fn warn(&self) {
        if let Some(first) = self.first_skipped_line {
            let lines = count(self.skipped_lines, "line");
            warn(format!(
                "skipped {lines} with no whole event; the first is line {first}"
            ));
        }
        if self.lost_before != 0 {
            let lost = count(self.lost_before, "earlier event");
            warn(format!(
                "the ring had wrapped, or the log's start was cut off: it lacks {lost}"
            ));
        }
        if self.lost_within != 0 {
            let lost = count(self.lost_within, "event");
            warn(format!(
                "the ring had wrapped, or lines were left out: gaps in the index stand for {lost}"
            ));
        }
        if self.dumps > 1 {
            warn(format!(
                "the log holds {} dumps: nothing is measured from one to the next, \
                 and an event that is in two counts twice",
                self.dumps
            ));
        }
        if self.out_of_order != 0 {
            let events = count(self.out_of_order, "event");
            warn(format!(
                "time steps back at {events}: a negative time counts as 0"
            ));
        }
    }
}

/// One reading of the ring.
#[derive(Default)]
struct Dump {
    events: u64,
    first: u64,
    highest: u64,
    /// The index and the time of the latest event.
    index: u64,
    time: u64,
}

impl Dump {
    #[inline]
    fn ends_before(&self, event: &Event<'_>) -> bool {
        let index_back = self.index.saturating_sub(event.index);
        let time_back = self.time.saturating_sub(event.time);
        (index_back != 0 || time_back != 0)
            && (index_back > RACE_EVENTS || time_back > RACE_MICROS || event.index <= self.first)
    }
}

struct Reader<'a, S> {
    sink: &'a mut S,
    summary: Summary,
    dump: Dump,
    /// The bytes read since the last event.
    barren: usize,
    said_empty: bool,
    wrapped: Option<Wrapped>,
}

impl<S: Sink> Reader<'_, S> {
    #[inline]
    fn line(&mut self, line: Line<'_>) -> Result<()> {
        if line.plain && line.text.len() <= MAX_LINE && self.wrapped.is_none() {
            if let Some(event) = Event::parse(paste::unquote(line.text, usize::MAX)) {
                return self.event(&event);
            }
        }
        self.odd_line(line)
    }

    #[cold]
    fn odd_line(&mut self, line: Line<'_>) -> Result<()> {
        if line.text.len() > MAX_LINE {
            self.abandon_wrapped();
            self.summary.skip(line.number, 1);
            return Ok(());
        }
        let (mut text, mut clean) = (line.text, Vec::new());
        if !line.plain {
            paste::clean(text, &mut clean);
            text = &clean;
        }

        if let Some(start) = paste::find_head(text) {
            self.abandon_wrapped();
            match Event::parse(&text[start..]) {
                Some(event) => self.event(&event)?,
                None => self.wrapped = Some(Wrapped::new(line.number, text, start)),
            }
        } else if text.trim_ascii_end().ends_with(EMPTY) {
            self.abandon_wrapped();
            self.said_empty = true;
        } else if paste::unquote(text, usize::MAX).is_empty() {
            // A blank line, quoted or not.
        } else if let Some(mut wrapped) = self.wrapped.take_if(|wrapped| wrapped.has_room(text)) {
            match wrapped.add(text) {
                Some(event) => self.event(&event)?,
                None => self.wrapped = Some(wrapped),
            }
        } else {
            self.abandon_wrapped();
            self.summary.skip(line.number, 1);
        }
        Ok(())
    }

    fn abandon_wrapped(&mut self) {
        if let Some(wrapped) = self.wrapped.take() {
            self.summary.skip(wrapped.first, wrapped.pieces);
        }
    }

    #[inline]
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        ensure!(
            self.summary.events < MAX_EVENTS,
            "a log may hold at most {MAX_EVENTS} events: split it between lines"
        );
        if self.dump.ends_before(event) {
            self.end_dump();
            self.sink.restart()?;
        }
        let dump = &mut self.dump;
        if dump.events == 0 {
            dump.first = event.index;
        }
        self.summary.out_of_order += u64::from(event.time < dump.time);
        self.summary.events += 1;
        dump.events += 1;
        dump.highest = dump.highest.max(event.index);
        (dump.index, dump.time, self.barren) = (event.index, event.time, 0);
        self.sink.event(event)
    }

    fn end_dump(&mut self) {
        let (dump, summary) = (std::mem::take(&mut self.dump), &mut self.summary);
        let gaps = (dump.highest - dump.first + 1).saturating_sub(dump.events);
        summary.lost_before = summary.lost_before.saturating_add(dump.first);
        summary.lost_within = summary.lost_within.saturating_add(gaps);
        summary.wrapped |= dump.first != 0 || gaps != 0;
        summary.dumps += 1;
    }
}

/// Gives `sink` every event. It is an error if there is none.
pub fn read<S: Sink>(input: &Input, sink: &mut S) -> Result<Summary> {
    let name = &input.name;
    let mut reader = Reader {
        sink,
        summary: Summary::default(),
        dump: Dump::default(),
        barren: 0,
        said_empty: false,
        wrapped: None,
    };
    let progress = |reader: &mut Reader<'_, S>, bytes| {
        reader.barren += bytes;
        ensure!(
            reader.barren <= MAX_BARREN,
            "{name} has no event in {} MiB: it is not a log of sdpprf",
            MAX_BARREN >> 20
        );
        Ok(())
    };
    input.lines(&mut reader, progress, Reader::line)?;
    reader.abandon_wrapped();
    reader.end_dump();

    let summary = reader.summary;
    match (summary.events, summary.skipped_lines) {
        (1.., _) => Ok(summary),
        _ if reader.said_empty => bail!(
            "{name} has no events, only \"No performance logs\": run the workload, then read the ring"
        ),
        (_, 0) => bail!("{name} has no events: it is empty"),
        (_, lines) => bail!(
            "{name} has no events: skipped {}. An event reads \
             \"0 : [ 0.000000] MESSAGE - [PID LOCAL:REMOTE] skb: BUFFER FUNCTION:LINE\"",
            count(lines, "line")
        ),
    }
}
