// SPDX-License-Identifier: GPL-2.0

//! Talking to ib_madstat.

use super::class;
use crate::snap::parse::parse_fields;
use anyhow::{anyhow, ensure, Context, Error, Result};
use rustix::io::Errno;
use serde::{de::DeserializeOwned, Deserialize, Serialize};
use serde_json::Map;
use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::Path,
};

pub const FILE: &str = "/proc/driver/ib_madstat";
/// Keys and lines may be added without a new version.
const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
pub struct Status {
    pub now_ns: u64,
    /// Changes with each load and each reset.
    pub since_ns: u64,
    pub core: bool,
    pub timeouts: bool,
    pub umad: bool,
    pub missed: u64,
    pub unplaced: u64,
    pub evicted: u64,
}

#[derive(Deserialize, Serialize, PartialEq)]
pub struct Port {
    pub device: String,
    pub port: u32,
    pub added_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq)]
pub struct Counts<T = u64> {
    pub umad_reads: T,
    pub umad_writes: T,
    pub received: T,
    pub sent: T,
    pub timeouts: T,
}

impl<T> Counts<T> {
    pub fn into_array(self) -> [T; 5] {
        [
            self.umad_reads,
            self.umad_writes,
            self.received,
            self.sent,
            self.timeouts,
        ]
    }

    pub fn from_array([umad_reads, umad_writes, received, sent, timeouts]: [T; 5]) -> Self {
        Self {
            umad_reads,
            umad_writes,
            received,
            sent,
            timeouts,
        }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Row {
    pub device: String,
    pub port: u32,
    pub class: u8,
    #[serde(skip_deserializing)]
    pub name: &'static str,
    #[serde(flatten)]
    pub counts: Counts,
    /// That of its [`Port`], which tells a device from an earlier one of its name.
    #[serde(skip)]
    pub added_ns: u64,
}

/// A process, or with no `pid` all processes of one name.
#[derive(Deserialize, Serialize)]
pub struct Writer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing)]
    pub start_ns: Option<u64>,
    pub comm: String,
    pub class: u8,
    pub writes: u64,
    pub uncounted: u64,
}

/// All that the module shows.
pub struct Sample {
    pub status: Status,
    pub ports: Vec<Port>,
    pub rows: Vec<Row>,
    pub processes: Vec<Writer>,
    pub commands: Vec<Writer>,
}

/// Reads the `key=value` pairs of a line that one of our modules wrote.
pub fn pairs<T: DeserializeOwned>(line: &str) -> Result<T> {
    let mut fields = Map::new();
    parse_fields(line.trim(), &mut fields)?;
    Ok(serde_json::from_value(fields.into())?)
}

fn explain(error: io::Error) -> Error {
    match (error.kind(), Errno::from_io_error(&error)) {
        (ErrorKind::NotFound, _) | (_, Some(Errno::IO)) => {
            anyhow!("ib_madstat is not loaded: run modprobe ib_madstat")
        }
        (ErrorKind::PermissionDenied, _) => anyhow!("only root may use {FILE}: run with sudo"),
        _ => Error::new(error).context(FILE),
    }
}

pub fn reset() -> Result<()> {
    let file = fs::File::options().write(true).open(FILE);
    file.and_then(|mut file| file.write_all(b"reset"))
        .map_err(explain)
}

impl Sample {
    pub fn read() -> Result<Self> {
        Self::parse(&fs::read_to_string(FILE).map_err(explain)?).context(FILE)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut lines = text.lines();
        let first = lines
            .next()
            .and_then(|line| line.strip_prefix("madstat version="));
        let (version, status) = first
            .and_then(|rest| rest.split_once(' '))
            .context("no status line")?;
        ensure!(
            version.parse() == Ok(VERSION),
            "version {version:?} needs a newer rdmadiag"
        );
        let mut sample = Self {
            status: pairs(status).context("line 1")?,
            ports: Vec::new(),
            rows: Vec::new(),
            processes: Vec::new(),
            commands: Vec::new(),
        };
        for (number, line) in (2..).zip(lines) {
            sample.add(line).with_context(|| format!("line {number}"))?;
        }
        sample
            .rows
            .sort_by(|a, b| (&a.device, a.port).cmp(&(&b.device, b.port)));
        for writers in [&mut sample.processes, &mut sample.commands] {
            writers.sort_by_key(|writer| std::cmp::Reverse(writer.writes));
        }
        Ok(sample)
    }

    fn add(&mut self, line: &str) -> Result<()> {
        match line.split_once(' ').unwrap_or_default() {
            ("port", fields) => self.ports.push(pairs(fields)?),
            ("class", fields) => {
                let row: Row = pairs(fields)?;
                self.rows.push(Row {
                    name: class::name(row.class),
                    added_ns: self.ports.last().context("it follows no port")?.added_ns,
                    ..row
                });
            }
            ("process", fields) => self.processes.push(pairs(fields)?),
            ("command", fields) => self.commands.push(pairs(fields)?),
            _ => {}
        }
        Ok(())
    }
}

impl Status {
    /// Whether ib_umad is there, and yet is not watched.
    pub fn umad_unseen(&self) -> bool {
        !self.umad && Path::new("/sys/class/infiniband_mad").exists()
    }

    /// Says, a sentence each, what the counts leave out.
    pub fn gaps(&self) -> Vec<String> {
        let Self {
            missed, unplaced, ..
        } = self;
        let gaps = [
            (!self.core, "only umad is counted: build ib_madstat against the kernel's full source".into()),
            (self.core && !self.timeouts, "timeouts are not counted: dmesg says why".into()),
            (self.umad_unseen(), "umad is not counted: ib_umad's tracepoints are out of reach".into()),
            (*missed != 0, format!("the kernel skipped the probe for timeouts {missed} times")),
            (*unplaced != 0, format!(
                "{unplaced} events are left out: their device was coming or going, or is past max_ports"
            )),
        ];
        gaps.into_iter()
            .filter_map(|(is, gap)| is.then_some(gap))
            .collect()
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Real output of version 1, which every later release must read.
    pub const SAMPLE: &str = include_str!("../../tests/samples/madstat-v1.txt");

    #[test]
    fn the_first_version_is_read() {
        let sample = Sample::parse(SAMPLE).unwrap();
        let row = |device: &str, class| {
            let mut rows = sample.rows.iter();
            let row = rows
                .find(|row| row.device == device && row.class == class)
                .unwrap();
            (row.name, row.counts.into_array())
        };
        assert_eq!(row("rxe0", 0x21), ("congestion", [5, 5, 5, 5, 0]));
        assert_eq!(row("rxe0", 0x0a), ("vendor", [2, 2, 0, 4, 2]));
        assert_eq!(row("rxe1", 0x0a), ("vendor", [0, 0, 4, 0, 0]));
        assert_eq!(sample.processes[0].comm, "a \"b\"\x1b[2J");
        assert_eq!(
            (sample.commands[0].pid, sample.commands[0].writes),
            (None, 7)
        );
        assert!(sample.status.gaps().is_empty());
    }

    #[test]
    fn additions_are_ignored_and_a_new_version_is_refused() {
        let more = SAMPLE.replace('\n', " later=1\n") + "novelty a=1\n";
        assert_eq!(
            Sample::parse(&more).unwrap().rows.len(),
            Sample::parse(SAMPLE).unwrap().rows.len()
        );
        let error = Sample::parse(&SAMPLE.replace("version=1", "version=2"))
            .err()
            .unwrap();
        assert!(error.to_string().contains("newer rdmadiag"));
    }

    #[test]
    fn what_was_not_counted_is_told() {
        let text = SAMPLE
            .replace("timeouts=true", "timeouts=false")
            .replace("missed=0", "missed=3");
        let gaps = Sample::parse(&text).unwrap().status.gaps();
        assert!(
            gaps[0].contains("not counted") && gaps[1].contains("3 times"),
            "{gaps:?}"
        );
    }
}
