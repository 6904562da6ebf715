// SPDX-License-Identifier: GPL-2.0

//! The text of the records. `Documentation/snapshot-format.rst` describes it.
//!
//! This is the one way out for what was captured. A kernel user's `wr_id` is a pointer, and the
//! addresses in its requests can be too, so the first is hashed and the others are left out.

mod capture;
pub(crate) mod history;
mod writer;

use crate::{
    coverage::Coverage,
    fields::{fields, section, Bare, Quoted, Value, Words},
    params::{CAPACITY, LEVEL},
    snapshot::{Findings, Snapshot, Stall},
    store::{DeviceRecords, Record, Records},
};
use core::fmt::{self, Write};
use kernel::prelude::*;
use rdma::device::Device;
use support::{identity::Hasher, text::Text};
use writer::Writer;

/// The version of the text. Lines and keys may be added without a new one.
const FORMAT: u32 = 1;
/// No record is longer, whatever its names and queues hold.
pub(crate) const MAX_RECORD: usize = 24 * 1024;
/// What [`record`] adds to a body is shorter than this.
const MAX_FRAME: usize = 1024;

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
        "driver" := Quoted(coverage.driver),
        "backend" = backend.map_or_else(|absence| absence.name(), |b| b.name()),
        "polls_watched" = coverage.completions,
        "iwarp" = coverage.iwarp,
        "capabilities" := Quoted(Words(backend.map_or(&[][..], |b| b.capabilities()))),
        "quirks" := Quoted(Words(backend.map_or(&[][..], |b| b.quirks()))),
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

/// Writes a whole record: its body, and its live state as it stands now.
pub(crate) fn record(text: &mut Text, id: u64, record: &Record, hasher: &Hasher) -> fmt::Result {
    let state = *record.live.lock();
    let (outcome, user) = (state.outcome, record.user);
    write!(text, "\nsnapshot id={id}")?;
    text.push(&record.body)?;
    let last = outcome
        .last_retry
        .map(|retry| Stall::after(record.stall, retry));
    if let Some(stall) = last.or(record.stall) {
        section!(
            text,
            "stall",
            "for_ns" = record.time_ns.saturating_sub(stall.since_ns),
            "resends" = stall.resends,
            "rnr_naks" = stall.rnr_naks,
            "peer_rnr_timer"? = stall.rnr_timer,
            "latest_rnr" = stall.latest_rnr,
        );
    }
    if let Some(error) = outcome.first_error {
        section!(
            text,
            "first_error",
            "status" = error.status as u32,
            "name" = error.status
        );
        Writer { text, hasher, user }.request(&error.request)?;
        fields!(
            text,
            "hidden" = error.hidden,
            "driver_status"? = error.driver_status.map(|status| status as u32),
            "vendor_error"? = error.vendor_error,
            "side"? = outcome.side,
        );
    }
    section!(
        text,
        "outcome",
        "event"? = outcome.event,
        "flushed" = outcome.flushed,
        "lost_completions" = state.lost,
        "unread"? = record.unread.filter(|_| outcome.first_error.is_none()),
        "earliest_ns"? = outcome.interval.map(|interval| interval.earliest_ns),
        "latest_ns"? = outcome.interval.map(|interval| interval.latest_ns),
        "closed_ns"? = outcome.closed_ns,
    );
    if let Some(end) = state.hang_end {
        section!(
            text,
            "hang",
            "ended_ns" = end.time_ns,
            "recovered" = end.recovered
        );
    }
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
    let mut text = Text::with_capacity(MAX_RECORD - MAX_FRAME)?;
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
