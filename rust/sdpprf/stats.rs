// SPDX-License-Identifier: GPL-2.0

//! `/proc/net/sdpstats` and `/proc/net/sdpprf_stats`.

use crate::{
    control::Control,
    counters::{Counter, Counters, BUCKETS},
    event::Kind,
    sites::IDS,
};
use core::{
    fmt::{self, Write},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::{prelude::*, sync::Arc};
use support::{procfs, text::Text, MaySleep};

const MAX_LINE: usize = 256;

/// `/proc/net/sdpstats`: counts since it was last written to.
pub(crate) struct Statistics {
    control: Arc<Control>,
    /// The two counts that cannot be reset, as they were then.
    lost: AtomicU64,
    missed: AtomicU64,
}

/// The next line.
#[derive(Clone, Copy)]
pub(crate) enum Line {
    Id(u16),
    Losses,
    Size(u32),
    Latency(u32),
}

impl Statistics {
    pub(crate) fn new(control: Arc<Control>) -> Self {
        let (lost, missed) = Default::default();
        Self {
            control,
            lost,
            missed,
        }
    }

    fn total(&self, counter: Counter) -> u64 {
        let counts = self.control.log.counters().map(|cpu| cpu.get(counter));
        counts.fold(0, u64::saturating_add)
    }

    fn id(&self, text: &mut Text, id: u16) -> fmt::Result {
        let count = || self.total(Counter::Id(id));
        if let Some(kind) = Kind::of(id) {
            writeln!(text, "event={} count={}", kind.name(), count())?;
        } else if let Some(site) = self.control.log.sites.get(id) {
            writeln!(
                text,
                "site={}:{} count={}",
                site.function,
                site.line,
                count()
            )?;
        }
        Ok(())
    }

    fn losses(&self, text: &mut Text, sleep: &MaySleep) -> fmt::Result {
        let since = |now: u64, then: &AtomicU64| now.saturating_sub(then.load(Relaxed));
        let losses = [
            (
                "overwritten",
                since(self.control.log.lost_ever(), &self.lost),
            ),
            ("frozen", self.total(Counter::Skipped)),
            ("missed", since(self.control.missed(sleep), &self.missed)),
            ("untimed", self.total(Counter::Untimed)),
        ];
        let line = |(name, count)| writeln!(text, "loss={name} count={count}");
        losses.into_iter().try_for_each(line)
    }

    fn bucket(&self, text: &mut Text, name: &str, counter: Counter, bits: u32) -> fmt::Result {
        let max = u64::MAX
            .checked_shr(u64::BITS.saturating_sub(bits))
            .unwrap_or(0);
        let min = max ^ (max >> 1);
        match self.total(counter) {
            0 => Ok(()),
            count => writeln!(text, "histogram={name} min={min} max={max} count={count}"),
        }
    }
}

impl procfs::File for Statistics {
    const PIECE: usize = 4096;

    type Cursor = Line;

    fn open(&self) -> Result<Line> {
        Ok(Line::Id(0))
    }

    fn read(&self, line: &mut Line, text: &mut Text, sleep: &MaySleep) -> Result {
        while text.room() >= MAX_LINE {
            *line = match *line {
                Line::Id(id) if usize::from(id) < IDS => {
                    self.id(text, id)?;
                    Line::Id(id.saturating_add(1))
                }
                Line::Id(_) => Line::Losses,
                Line::Losses => {
                    self.losses(text, sleep)?;
                    Line::Size(0)
                }
                Line::Size(bits @ ..BUCKETS) => {
                    self.bucket(text, "send_bytes", Counter::Size(bits), bits)?;
                    Line::Size(bits.saturating_add(1))
                }
                Line::Size(_) => Line::Latency(0),
                Line::Latency(bits @ ..BUCKETS) => {
                    self.bucket(text, "completion_ns", Counter::Latency(bits), bits)?;
                    Line::Latency(bits.saturating_add(1))
                }
                Line::Latency(_) => break,
            };
        }
        Ok(())
    }

    fn write(&self, line: &mut Line, _: &[u8], sleep: &MaySleep) -> Result {
        self.control.log.counters().for_each(Counters::reset);
        self.lost.store(self.control.log.lost_ever(), Relaxed);
        self.missed.store(self.control.missed(sleep), Relaxed);
        *line = Line::Id(0);
        Ok(())
    }
}

/// `/proc/net/sdpprf_stats`: what the listing is complete to.
pub(crate) struct State(pub(crate) Arc<Control>);

impl procfs::File for State {
    const PIECE: usize = 512;

    /// Whether the line has been read.
    type Cursor = bool;

    fn open(&self) -> Result<bool> {
        Ok(false)
    }

    fn read(&self, done: &mut bool, text: &mut Text, sleep: &MaySleep) -> Result {
        if !core::mem::replace(done, true) {
            let (log, counts) = (&self.0.log, self.0.log.counts());
            writeln!(
                text,
                "logged={} lost={} missed={} entries={} origin_ns={} long_entries={} frozen={} skipped={} kept_qps={} unkept_qps={}",
                counts.logged,
                counts.lost,
                self.0.missed(sleep),
                log.size.entries,
                log.origin(),
                log.size.long_entries,
                u8::from(log.is_frozen()),
                log.skipped(),
                log.keep.lives.capacity(),
                log.keep.lives.refused(),
            )?;
        }
        Ok(())
    }
}
