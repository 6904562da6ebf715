// SPDX-License-Identifier: GPL-2.0

//! Talking to ib_madstat.

use super::{fields::pairs, ports};
use crate::model::mad::{class, Row, Sample};
use anyhow::{anyhow, ensure, Context, Error, Result};
use rustix::io::Errno;
use std::{
    cmp::Reverse,
    fs,
    io::{self, ErrorKind, Write},
};

pub const FILE: &str = "/proc/driver/ib_madstat";
/// Keys and lines may be added without a new version.
const VERSION: u64 = 1;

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

pub fn read() -> Result<Sample> {
    let sample = parse(&fs::read_to_string(FILE).map_err(explain)?).context(FILE)?;
    Ok(Sample {
        umad_loaded: ports::is_umad_loaded(),
        ..sample
    })
}

pub fn parse(text: &str) -> Result<Sample> {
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
    let mut sample = Sample {
        status: pairs(status).context("line 1")?,
        ports: Vec::new(),
        rows: Vec::new(),
        processes: Vec::new(),
        commands: Vec::new(),
        umad_loaded: false,
    };
    for (number, line) in (2..).zip(lines) {
        add(&mut sample, line).with_context(|| format!("line {number}"))?;
    }
    sample
        .rows
        .sort_by(|a, b| (&a.device, a.port).cmp(&(&b.device, b.port)));
    for writers in [&mut sample.processes, &mut sample.commands] {
        writers.sort_by_key(|writer| Reverse(writer.writes));
    }
    Ok(sample)
}

fn add(sample: &mut Sample, line: &str) -> Result<()> {
    match line.split_once(' ').unwrap_or_default() {
        ("port", fields) => sample.ports.push(pairs(fields)?),
        ("class", fields) => {
            let row: Row = pairs(fields)?;
            sample.rows.push(Row {
                name: class::name(row.class),
                added_ns: sample.ports.last().context("it follows no port")?.added_ns,
                ..row
            });
        }
        ("process", fields) => sample.processes.push(pairs(fields)?),
        ("command", fields) => sample.commands.push(pairs(fields)?),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Real output of version 1, which every later release must read.
    pub const SAMPLE: &str = include_str!("../../tests/samples/madstat-v1.txt");

    #[test]
    fn the_first_version_is_read() {
        let sample = parse(SAMPLE).unwrap();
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
    }

    #[test]
    fn additions_are_ignored_and_a_new_version_is_refused() {
        let more = SAMPLE.replace('\n', " later=1\n") + "novelty a=1\n";
        assert_eq!(
            parse(&more).unwrap().rows.len(),
            parse(SAMPLE).unwrap().rows.len()
        );
        let error = parse(&SAMPLE.replace("version=1", "version=2"))
            .err()
            .unwrap();
        assert!(error.to_string().contains("newer rdmadiag"));
    }
}
