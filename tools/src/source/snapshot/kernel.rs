// SPDX-License-Identifier: GPL-2.0

//! Talking to ib_qpsnap.

use super::{listing::Listing, text::add_text};
use crate::{
    model::snapshot::{Record, Status},
    source::{clock, fields::pairs},
};
use anyhow::{anyhow, ensure, Context, Error, Result};
use rustix::io::Errno;
use serde::Deserialize;
use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
};

pub const FILE: &str = "/proc/driver/ib_qpsnap";
const LEVEL: &str = "/sys/module/ib_qpsnap/parameters/snapdump_dbg_lvl";
const MAX_DEVICE_NAME: usize = 63;

pub struct Module(File);

fn explain(error: io::Error) -> Error {
    match (error.kind(), Errno::from_io_error(&error)) {
        (ErrorKind::NotFound, _) => anyhow!("ib_qpsnap is not loaded: run modprobe ib_qpsnap"),
        (ErrorKind::PermissionDenied, _) => anyhow!("only root may use {FILE}: run with sudo"),
        (_, Some(Errno::IO | Errno::NODEV)) => {
            anyhow!("ib_qpsnap has been unloaded: run modprobe ib_qpsnap")
        }
        _ => Error::new(error).context(FILE),
    }
}

/// Notes how far the wall clock has been set since each record.
pub(super) fn follow_clock(records: &mut [Record]) {
    let epoch = i128::from(clock::wall_ns()) - i128::from(clock::monotonic_ns());
    for record in records {
        record.facts.clock_step_ns = record.facts.clock_step(epoch);
    }
}

impl Module {
    pub fn open() -> Result<Self> {
        File::options()
            .read(true)
            .write(true)
            .open(FILE)
            .map(Self)
            .map_err(explain)
    }

    fn command(&mut self, command: &str) -> io::Result<()> {
        self.0.write_all(command.as_bytes())
    }

    /// Reads the status, and the records from where the last command left off.
    pub fn read(&mut self) -> Result<Listing> {
        let mut text = String::new();
        self.0.read_to_string(&mut text).map_err(explain)?;
        let host = fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
        let mut listing = Listing::default();
        let host = String::from_utf8_lossy(&host);
        add_text(&mut listing, &text, FILE, Some(host.trim_end())).context(FILE)?;
        follow_clock(&mut listing.records);
        Ok(listing)
    }

    pub fn read_after(&mut self, id: u64) -> Result<Listing> {
        self.command(&format!("after {id}")).map_err(explain)?;
        self.read()
    }

    /// Reads one record and the failures at its other end, or all if the module cannot pick them.
    pub(super) fn read_record(&mut self, id: u64) -> Result<Listing> {
        match self.command(&format!("record {id}")) {
            Ok(()) => self.read(),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT) => Ok(Listing::default()),
                Some(Errno::INVAL) => self.read_after(0),
                _ => Err(explain(error)),
            },
        }
    }

    /// Reads one record, and those that may be its peer's.
    pub fn read_connection(&mut self, id: u64) -> Result<Listing> {
        // This waits for the failures that are still being recorded.
        self.status()?;
        self.read_record(id)
    }

    /// Returns, by ID, a number that changes with each record; `None` if the module cannot tell.
    pub(super) fn index(&mut self) -> Result<Option<HashMap<u64, u64>>> {
        #[derive(Deserialize)]
        struct Entry {
            id: u64,
            state: u64,
        }
        match self.command("index") {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => return Ok(None),
            result => result.map_err(explain)?,
        }
        let text = io::read_to_string(&self.0).map_err(explain)?;
        let lines = text.lines().filter_map(|line| line.strip_prefix("entry "));
        let entries = lines.map(|line| pairs(line).map(|entry: Entry| (entry.id, entry.state)));
        entries.collect::<Result<_>>().map(Some).context(FILE)
    }

    pub fn status(&mut self) -> Result<Status> {
        let status = self.read_after(u64::MAX)?.statuses.pop();
        status.with_context(|| format!("{FILE} has no status line"))
    }

    /// Sleeps while [`Status::changes`] is `seen`, or until the kernel tires of it.
    pub fn wait(&mut self, seen: u64) -> Result<()> {
        self.command(&format!("wait {seen}")).map_err(explain)
    }

    pub fn clear(&mut self) -> Result<()> {
        self.command("clear").map_err(explain)
    }

    pub fn set_level(&self, level: u8) -> Result<()> {
        fs::write(LEVEL, level.to_string()).context(LEVEL)
    }

    /// Takes snapshots, and returns the records that have come since just before.
    pub fn take(&mut self, device: Option<&str>, qpn: Option<u32>) -> Result<Listing> {
        let name = device.unwrap_or_default();
        let no_device = || anyhow!("there is no RDMA device \"{name}\": rdma dev lists them");
        let possible = (1..=MAX_DEVICE_NAME).contains(&name.len()) && name.trim() == name;
        ensure!(device.is_none() || possible, no_device());

        let which = qpn.map_or("all".into(), |qpn| qpn.to_string());
        self.command(&format!("take {which} {name}")).map_err(
            |error| match Errno::from_io_error(&error) {
                Some(Errno::NODEV) => no_device(),
                Some(Errno::NOENT) => {
                    anyhow!("{name} has no QP {which}: rdma resource show qp lists them")
                }
                _ => explain(error),
            },
        )?;
        self.read()
    }
}
