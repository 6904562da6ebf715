// SPDX-License-Identifier: GPL-2.0

//! The text of the records. `Documentation/snapshot-format.rst` describes it.
//!
//! This is the one way out for what was captured. A kernel user's `wr_id` is a pointer, and the
//! addresses in its requests can be too, so the first is hashed and the others are left out.

mod capture;

use crate::{
    fields::{fields, section, Address, Bare, Quoted, Value},
    snapshot::{Act, Class, Findings, Snapshot, Stall, Trigger},
    store::{Abilities, Record, Shelf, Shelves},
    CAPACITY, LEVEL,
};
use core::fmt::{self, Write};
use kernel::prelude::*;
use rdma::{
    attr::Attributes,
    device::{Device, DeviceName},
    names::QpState,
    owner::Owner,
    secret::Hasher,
    text::Text,
};

/// The version of the text. Lines and keys may be added without a new one.
const FORMAT: u32 = 1;
/// No record is longer, whatever its names and queues hold.
pub(crate) const MAX_RECORD: usize = 24 * 1024;
/// What [`record`] adds to a body is shorter than this.
const MAX_FRAME: usize = 1024;

pub(crate) fn status(text: &mut Text, shelves: &Shelves, missed: u64) -> fmt::Result {
    text.write_str("status")?;
    fields!(
        text,
        "format" = FORMAT,
        "level" = LEVEL.get(),
        "capacity" = CAPACITY.get(),
        "last_id" = shelves.last_id,
        "changes" = shelves.changes,
        "missed_probes" = missed,
        "lost_with_devices" = shelves.lost_with_devices,
    );
    text.write_char('\n')
}

fn abilities(text: &mut Text, abilities: Abilities) -> fmt::Result {
    fields!(
        text,
        "driver" := Quoted(abilities.driver),
        "backend" = abilities.backend.map_or_else(|absence| absence.name(), |b| b.name()),
        "polls_watched" = abilities.completions,
        "iwarp" = abilities.iwarp,
    );
    Ok(())
}

pub(crate) fn shelf(text: &mut Text, shelf: &Shelf) -> fmt::Result {
    let losses = shelf.ring.losses;
    text.write_str("  devices[]")?;
    fields!(text, "device" := Quoted(shelf.name), "present" = shelf.serial.is_some());
    abilities(text, shelf.abilities)?;
    fields!(
        text,
        "records" = shelf.ring.ids().count(),
        "lost_overwritten" = losses.overwritten,
        "lost_in_burst" = losses.in_burst,
        "lost_unrecorded" = losses.missing.unrecorded,
        "unchecked" = losses.missing.unchecked,
        "lost_routine" = losses.routine,
        "lost_manual" = losses.manual,
    );
    text.write_char('\n')
}

/// Writes a whole record: its body, and its aftermath as it stands now.
pub(crate) fn record(text: &mut Text, id: u64, record: &Record, hasher: &Hasher) -> fmt::Result {
    let aftermath = *record.live.lock();
    let (outcome, user) = (aftermath.outcome, record.user);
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
        );
    }
    section!(
        text,
        "outcome",
        "event"? = outcome.event,
        "flushed" = outcome.flushed,
        "lost_completions" = aftermath.lost,
    );
    text.write_str("\nend\n")
}

/// Returns the text of all that does not change in a record.
pub(crate) fn body(
    device: &Device,
    seen: Abilities,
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
    abilities(writer.text, seen)?;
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

fn attributes_of<'a>(snapshot: &'a Snapshot, findings: &'a Findings) -> &'a Attributes {
    findings
        .queried
        .as_ref()
        .unwrap_or(&snapshot.history.attributes)
}

struct Writer<'a> {
    text: &'a mut Text,
    hasher: &'a Hasher,
    /// Whether a process owns the queue pair.
    user: bool,
}

impl Writer<'_> {
    fn wr_id(&self, id: u64) -> u64 {
        match self.user {
            true => id,
            false => self.hasher.hash(id).into(),
        }
    }

    fn address(&self, address: Option<u64>) -> Option<Address> {
        address.filter(|_| self.user).map(Address)
    }

    fn act(&mut self, act: Act, now_ns: u64) -> fmt::Result {
        fields!(
            self.text,
            "pid" = act.by.pid,
            "comm" := Quoted(act.by.comm),
            "ago_ns" = now_ns.saturating_sub(act.time_ns),
        );
        Ok(())
    }

    fn summary(
        &mut self,
        device: &Device,
        snapshot: &Snapshot,
        findings: &Findings,
    ) -> fmt::Result {
        let (profile, reason) = (&snapshot.profile, snapshot.reason);
        let attributes = attributes_of(snapshot, findings);
        let (name, ports): (DeviceName, _) = (device.name(), device.ports());
        let only_port = (ports.start() == ports.end()).then_some(*ports.start());
        let state = match reason.trigger {
            _ if reason.enters_error => Some(QpState::Error),
            // The owner is changing it at this very moment.
            Trigger::Abandoned => Some(QpState::Rts),
            _ => attributes.state,
        };
        fields!(
            self.text,
            "device" := Quoted(name),
            "port" ?= only_port.or(attributes.port),
            "qpn" = profile.number,
            "dest_qpn" ?= attributes.dest_qpn,
            "type" = profile.kind,
            "state" ?= state,
            "user" = profile.user,
        );
        match &profile.owner {
            Owner::User { process, .. } => {
                fields!(self.text, "pid" = process.pid, "comm" := Quoted(process.comm));
            }
            Owner::Kernel(module) => {
                fields!(self.text, "comm" := Quoted(module));
            }
        }
        fields!(
            self.text,
            "class" = match reason.class {
                Class::Failure => "failure",
                Class::Routine => "routine",
                Class::Manual => "manual",
            },
            "trigger" = match reason.trigger {
                Trigger::Event => "event",
                Trigger::Completion => "completion",
                Trigger::Driver => "driver",
                Trigger::Overrun => "overrun",
                Trigger::Abandoned => "abandoned",
                Trigger::Destroy => "destroy",
                Trigger::Manual => "manual",
            },
            "time_ns" = snapshot.time_ns,
            "wall_ns" = snapshot.wall_ns,
            "handle" = self.hasher.handle(profile.identity),
        );
        Ok(())
    }

    fn owner(&mut self, snapshot: &Snapshot) -> fmt::Result {
        section!(
            self.text,
            "owner",
            "created_ns"? = snapshot.profile.created_ns
        );
        match &snapshot.profile.owner {
            Owner::User { process, cgroup } => {
                fields!(self.text, "tid" = process.tid, "cgroup" := Quoted(cgroup));
            }
            Owner::Kernel(module) => {
                fields!(self.text, "module" := Quoted(module));
            }
        }
        Ok(())
    }

    fn attributes(&mut self, snapshot: &Snapshot, findings: &Findings) -> fmt::Result {
        let attributes = attributes_of(snapshot, findings);
        section!(
            self.text,
            "attributes",
            "queried" = findings.queried.is_some(),
            "mtu" ?= attributes.mtu,
            "sq_psn" ?= attributes.sq_psn,
            "rq_psn" ?= attributes.rq_psn,
            "timeout" ?= attributes.timeout,
            "retry_cnt" ?= attributes.retry_cnt,
            "rnr_retry" ?= attributes.rnr_retry,
            "min_rnr_timer" ?= attributes.min_rnr_timer,
            "max_rd_atomic" ?= attributes.max_rd_atomic,
            "max_dest_rd_atomic" ?= attributes.max_dest_rd_atomic,
            "access_flags" ?= attributes.access_flags,
            "pkey_index" ?= attributes.pkey_index,
            "max_send_wr" ?= attributes.max_send_wr,
            "max_recv_wr" ?= attributes.max_recv_wr,
            "context" := findings.contexts.first().and_then(Option::as_deref),
        );

        let endpoints = snapshot.history.endpoints;
        if let Some((local, remote)) = endpoints.local.zip(endpoints.remote) {
            section!(
                self.text,
                "path",
                "source" := Quoted(local.ip()),
                "source_port" = local.port(),
                "destination" := Quoted(remote.ip()),
                "destination_port" = remote.port(),
            );
        }
        let Some(path) = attributes.path else {
            return Ok(());
        };
        section!(
            self.text,
            "path",
            "dlid"? = path.dlid,
            "service_level" = path.service_level
        );
        if let Some(route) = path.route {
            let source = route.source;
            let netdev = source
                .map(|gid| gid.netdev)
                .filter(|name| !name.as_bytes().is_empty());
            fields!(
                self.text,
                "source" := source.map(|gid| Quoted(gid.address.to_canonical())),
                "destination" := Quoted(route.destination.to_canonical()),
                "gid_index" = route.source_index,
                "gid_type" ?= source.and_then(|gid| gid.kind),
                "netdev" := netdev.map(Quoted),
                "source_gone" = findings.source_gone,
                "traffic_class" = route.traffic_class,
                "flow_label" = route.flow_label,
                "hop_limit" = route.hop_limit,
            );
        }
        Ok(())
    }

    fn circumstances(&mut self, snapshot: &Snapshot) -> fmt::Result {
        let (history, now_ns) = (&snapshot.history, snapshot.time_ns);
        if let Some((state, act)) = history.asked {
            section!(self.text, "asked", "state" = state);
            self.act(act, now_ns)?;
        }
        if let Some(event) = snapshot.port_event {
            section!(
                self.text,
                "port_event",
                "event" = event.event,
                "port"? = event.port,
                "ago_ns" = now_ns.saturating_sub(event.time_ns),
            );
        }
        Ok(())
    }
}
