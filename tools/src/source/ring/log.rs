// SPDX-License-Identifier: GPL-2.0

//! The events of a whole log, and what is amiss with it.

use super::{
    input::Input,
    line::{self, ANSWER, EMPTY},
    message,
    paste::{self, Wrapped},
};
use crate::model::ring::{Line, Message, Summary};
use anyhow::{bail, ensure, Result};

/// Twice what the largest rings hold.
const MAX_EVENTS: u64 = 1 << 25;
/// How much may be read without finding an event.
const MAX_BARREN: usize = 64 << 20;

/// SDP took the index and the time without a lock. A step back within these is such a race, and a
/// larger one starts another dump.
const RACE_EVENTS: u64 = 64;
const RACE_NS: u64 = 1_000_000;

/// What takes the events.
pub trait Sink {
    /// Comes between two dumps. No event before it is related to one after it.
    fn restart(&mut self) -> Result<()>;

    fn event(&mut self, line: &Line<'_>, message: &Message<'_>) -> Result<()>;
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
    fn ends_before(&self, line: &Line<'_>) -> bool {
        let index_back = self.index.saturating_sub(line.index);
        let time_back = self.time.saturating_sub(line.time);
        (index_back != 0 || time_back != 0)
            && (index_back > RACE_EVENTS || time_back > RACE_NS || line.index <= self.first)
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
    fn line(&mut self, number: u64, text: Option<&str>) -> Result<()> {
        if let (Some(text), None) = (text, &self.wrapped) {
            if let Some(line) = line::parse(paste::unquote(text, usize::MAX)) {
                return self.event(&line);
            }
        }
        self.odd_line(number, text)
    }

    #[cold]
    fn odd_line(&mut self, number: u64, text: Option<&str>) -> Result<()> {
        let Some(text) = text else {
            self.abandon_wrapped();
            self.skip(number, 1);
            return Ok(());
        };
        if let Some(start) = paste::find_head(text) {
            self.abandon_wrapped();
            match line::parse(&text[start..]) {
                Some(line) => self.event(&line)?,
                None => self.wrapped = Some(Wrapped::new(number, text, start)),
            }
        } else if text.trim_ascii_end().ends_with(EMPTY)
            || paste::unquote(text, usize::MAX).starts_with(ANSWER)
        {
            self.abandon_wrapped();
            self.said_empty = true;
        } else if paste::unquote(text, usize::MAX).is_empty() {
            // A blank line, quoted or not.
        } else if let Some(mut wrapped) = self.wrapped.take_if(|wrapped| wrapped.has_room(text)) {
            match wrapped.add(text) {
                Some(line) => self.event(&line)?,
                None => self.wrapped = Some(wrapped),
            }
        } else {
            self.abandon_wrapped();
            self.skip(number, 1);
        }
        Ok(())
    }

    fn skip(&mut self, first: u64, lines: u64) {
        self.summary.skipped_lines += lines;
        self.summary.first_skipped_line.get_or_insert(first);
    }

    fn abandon_wrapped(&mut self) {
        if let Some(wrapped) = self.wrapped.take() {
            self.skip(wrapped.first, wrapped.pieces);
        }
    }

    #[inline(always)]
    fn event(&mut self, line: &Line<'_>) -> Result<()> {
        ensure!(
            self.summary.events < MAX_EVENTS,
            "a log may hold at most {MAX_EVENTS} events: split it between lines"
        );
        if self.dump.ends_before(line) {
            self.end_dump();
            self.sink.restart()?;
        }
        let dump = &mut self.dump;
        if dump.events == 0 {
            dump.first = line.index;
        }
        self.summary.out_of_order += u64::from(line.time < dump.time);
        self.summary.events += 1;
        dump.events += 1;
        dump.highest = dump.highest.max(line.index);
        (dump.index, dump.time, self.barren) = (line.index, line.time, 0);
        self.sink.event(line, &message::parse(line.message))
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
            "{name} has no events: skipped {lines} line{}. An event reads \
             \"0 : [ 0.000000] MESSAGE - [PID LOCAL:REMOTE] skb: BUFFER FUNCTION:LINE\"",
            if lines == 1 { "" } else { "s" }
        ),
    }
}
