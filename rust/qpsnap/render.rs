// SPDX-License-Identifier: GPL-2.0

//! The text of the records. `Documentation/snapshot-format.rst` describes it.
//!
//! This is the one way out for what was captured. A kernel user's `wr_id` is a pointer, and the
//! addresses in its requests can be too, so the first is hashed and the others are left out.

mod capture;
pub(crate) mod digest;
pub(crate) mod history;
mod live;
mod writer;

use crate::{
    account::fnv,
    coverage::Coverage,
    fields::{fields, Bare, Quoted, Value, Words},
    params::{CAPACITY, LEVEL},
    record::Record,
    snapshot::{Findings, Snapshot},
    store::{DeviceRecords, Records},
};
use core::fmt::{self, Write};
use kernel::prelude::*;
use rdma::{device::Device, owner::Owner};
use support::{identity::Hasher, text::Text};
use writer::Writer;

/// The version of the text. Lines and keys may be added without a new one.
const FORMAT: u32 = 1;
/// No record is longer, whatever its names and queues hold.
pub(crate) const MAX_RECORD: usize = 24 * 1024;

pub(crate) fn status(text: &mut Text, records: &Records, missed: u64) -> fmt::Result {
    text.write_str("status")?;
    fields!(
        text,
        "format" = FORMAT,
        "level" = LEVEL.get(),
        "capacity" = CAPACITY.get(),
        "last_id" = records.last_id,
        "changes" = records.changes,
        "missed_probes" = missed,
        "lost_with_devices" = records.lost_with_devices,
    );
    text.write_char('\n')
}

fn coverage(text: &mut Text, coverage: Coverage) -> fmt::Result {
    let backend = coverage.backend;
    fields!(
        text,
        "driver" := Quoted(coverage.module),
        "backend" = backend.map_or_else(|absence| absence.name(), |b| b.name()),
        "polls_watched" = coverage.completions,
        "iwarp" = coverage.iwarp,
        "capabilities" := Quoted(Words(backend.map_or(&[][..], |b| b.capabilities()))),
        "quirks" := Quoted(Words(coverage.driver.quirks)),
    );
    Ok(())
}

pub(crate) fn device(text: &mut Text, device: &DeviceRecords) -> fmt::Result {
    let losses = device.ring.losses;
    text.write_str("  devices[]")?;
    fields!(text, "device" := Quoted(device.name), "present" = device.serial.is_some());
    coverage(text, device.coverage)?;
    fields!(
        text,
        "records" = device.ring.ids().count(),
        "lost_overwritten" = losses.overwritten,
        "lost_in_burst" = losses.in_burst,
        "lost_unrecorded" = losses.missing.unrecorded,
        "unchecked" = losses.missing.unchecked,
        "lost_routine" = losses.routine,
        "lost_manual" = losses.manual,
        "lost_stall" = losses.stall,
    );
    text.write_char('\n')
}

/// Writes the line of one of the jobs that have lost records on a device, if it has that many.
pub(crate) fn loser(text: &mut Text, device: &DeviceRecords, index: usize) -> Option<fmt::Result> {
    let (profile, lost) = device.ring.owners.iter().nth(index)?;
    let mut write = || {
        text.write_str("  owners[]")?;
        fields!(text, "device" := Quoted(device.name), "lost" = lost);
        match &profile.owner {
            Owner::User { process, cgroup } => {
                fields!(
                    text,
                    "uid" = process.user,
                    "cgroup" := Quoted(cgroup),
                    "pid" = process.pid,
                    "comm" := Quoted(process.comm),
                );
            }
            Owner::Kernel(module) => {
                fields!(text, "comm" := Quoted(module));
            }
        }
        text.write_char('\n')
    };
    Some(write())
}

/// Writes the lines that tell which records there are, and whether they have changed.
pub(crate) struct Index(Text);

impl Index {
    pub(crate) const MAX_LINE: usize = 96;

    pub(crate) fn new() -> Result<Self> {
        Text::with_capacity(live::MAX_BYTES).map(Self)
    }

    pub(crate) fn line(
        &mut self,
        text: &mut Text,
        id: u64,
        record: &Record,
        hasher: &Hasher,
    ) -> fmt::Result {
        self.0.clear();
        live::write(&mut self.0, record, hasher)?;
        let state = hasher.hash(fnv(self.0.as_bytes()) ^ record.time_ns);
        writeln!(text, "entry id={id} state={state}")
    }
}

/// Writes a whole record: its body, and its live state as it stands now.
pub(crate) fn record(text: &mut Text, id: u64, record: &Record, hasher: &Hasher) -> fmt::Result {
    write!(text, "\nsnapshot id={id}")?;
    text.push(&record.body)?;
    live::write(text, record, hasher)?;
    text.write_str("\nend\n")
}

/// Returns the text of all that does not change in a record.
pub(crate) fn body(
    device: &Device,
    seen: Coverage,
    snapshot: &Snapshot,
    findings: &Findings,
    hasher: &Hasher,
) -> Result<KVVec<u8>> {
    let mut text = Text::with_capacity(MAX_RECORD - live::MAX_BYTES)?;
    let mut writer = Writer {
        text: &mut text,
        hasher,
        user: snapshot.profile.user,
    };
    writer.summary(device, snapshot, findings)?;
    coverage(writer.text, seen)?;
    writer.owner(snapshot)?;
    writer.attributes(snapshot, findings)?;
    writer.circumstances(snapshot)?;
    if let Some(failure) = &snapshot.failure {
        writer.failure(failure, snapshot.time_ns, findings.revoked)?;
    }
    writer.queues(snapshot, findings)?;
    if let Some(contents) = &snapshot.contents {
        writer.contents(contents)?;
    }
    let mut body = KVVec::with_capacity(text.as_bytes().len(), GFP_KERNEL)?;
    body.extend_from_slice(text.as_bytes(), GFP_KERNEL)?;
    Ok(body)
}
