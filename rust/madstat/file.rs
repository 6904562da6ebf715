// SPDX-License-Identifier: GPL-2.0

//! `/proc/driver/ib_madstat`. Documentation/madstat.rst has the format.

use crate::{
    counts::Totals,
    devices::{DeviceCounts, Devices},
    writers::Entry,
};
use core::fmt::{self, Write};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use observe::probes::MadProbes;
use support::{procfs, text::Text, MaySleep};

/// More than the longest line: a device's name can take 256 bytes once it is escaped.
const LINE: usize = 512;

pub(crate) struct Report {
    devices: Arc<Devices>,
    probes: MadProbes<Devices>,
    /// What the probes had missed at the last reset.
    missed_before: Atomic<u64>,
}

/// The line that comes next.
pub(crate) enum Cursor {
    Status,
    /// The first port of the first counted from this place on.
    DeviceCounts(usize),
    Port(Position),
    Class(Position, u8),
    Process(usize),
    Command(usize),
    End,
}

/// A port. It is read to its end even if its device goes meanwhile.
#[derive(Clone)]
pub(crate) struct Position {
    place: usize,
    counted: Arc<DeviceCounts>,
    index: usize,
}

impl Position {
    fn next(&self) -> Cursor {
        Cursor::Port(Self {
            index: self.index.saturating_add(1),
            ..self.clone()
        })
    }

    fn label(&self, text: &mut Text, kind: &str, port: u32) -> fmt::Result {
        let name = *self.counted.name.lock();
        write!(text, "{kind} device=\"{name}\" port={port}")
    }
}

fn writer<K>(text: &mut Text, entry: &Entry<K>) -> fmt::Result {
    writeln!(
        text,
        " comm=\"{}\" class={} writes={} uncounted={}",
        entry.comm, entry.class, entry.writes, entry.uncounted
    )
}

impl Report {
    pub(crate) fn new(devices: Arc<Devices>, probes: MadProbes<Devices>) -> Self {
        Self {
            devices,
            probes,
            missed_before: Atomic::new(0),
        }
    }

    fn status(&self, text: &mut Text) -> fmt::Result {
        let coverage = self.probes.coverage();
        let evicted = self.devices.writers.lock().evicted;
        let missed_before = self.missed_before.load(Relaxed);
        writeln!(
            text,
            "madstat version=1 now_ns={} since_ns={} core={} timeouts={} umad={} missed={} \
             unplaced={} evicted={evicted}",
            support::monotonic_ns(),
            self.devices.since_ns.load(Relaxed),
            coverage.core,
            coverage.timeouts,
            coverage.umad,
            self.probes.missed().saturating_sub(missed_before),
            self.devices.unplaced.load(Relaxed),
        )
    }

    /// Writes the line at `cursor`, if there is one, and returns what follows it.
    fn step(&self, cursor: &Cursor, text: &mut Text) -> Result<Cursor> {
        Ok(match cursor {
            Cursor::Status => {
                self.status(text)?;
                Cursor::DeviceCounts(0)
            }
            &Cursor::DeviceCounts(first) => match self.devices.counts_from(first) {
                Some((place, counted)) => Cursor::Port(Position {
                    place,
                    counted,
                    index: 0,
                }),
                None => Cursor::Process(0),
            },
            Cursor::Port(at) => match at.counted.ports.get(at.index) {
                Some(&(port, _)) => {
                    at.label(text, "port", port)?;
                    writeln!(text, " added_ns={}", at.counted.added_ns)?;
                    Cursor::Class(at.clone(), 0)
                }
                None => Cursor::DeviceCounts(at.place.saturating_add(1)),
            },
            &Cursor::Class(ref at, first) => {
                let (port, counts) = at.counted.ports.get(at.index).ok_or(EINVAL)?;
                let mut classes = (first..=u8::MAX).map(|class| (class, counts.totals(class)));
                let Some((class, totals)) = classes.find(|row| row.1 != Totals::default()) else {
                    return Ok(at.next());
                };
                at.label(text, "class", *port)?;
                writeln!(text, " class={class}{totals}")?;
                match class.checked_add(1) {
                    Some(next) => Cursor::Class(at.clone(), next),
                    None => at.next(),
                }
            }
            &Cursor::Process(index) => {
                let Some(entry) = self.devices.writers.lock().processes.get(index) else {
                    return Ok(Cursor::Command(0));
                };
                let (pid, start_ns) = entry.key;
                write!(text, "process pid={pid} start_ns={start_ns}")?;
                writer(text, &entry)?;
                Cursor::Process(index.saturating_add(1))
            }
            &Cursor::Command(index) => {
                let Some(entry) = self.devices.writers.lock().commands.get(index) else {
                    return Ok(Cursor::End);
                };
                text.push(b"command")?;
                writer(text, &entry)?;
                Cursor::Command(index.saturating_add(1))
            }
            Cursor::End => Cursor::End,
        })
    }
}

impl procfs::File for Report {
    const PIECE: usize = 4096;

    type Cursor = Cursor;

    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::Status)
    }

    fn read(&self, cursor: &mut Cursor, text: &mut Text, sleep: &MaySleep) -> Result {
        while text.room() >= LINE && !matches!(cursor, Cursor::End) {
            *cursor = self.step(cursor, text)?;
            sleep.yield_cpu();
        }
        Ok(())
    }

    fn write(&self, cursor: &mut Cursor, bytes: &[u8], sleep: &MaySleep) -> Result {
        if bytes.trim_ascii() != b"reset" {
            return Err(EINVAL);
        }
        self.missed_before.store(self.probes.missed(), Relaxed);
        self.devices.reset(sleep);
        *cursor = Cursor::Status;
        Ok(())
    }
}
