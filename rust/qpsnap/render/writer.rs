// SPDX-License-Identifier: GPL-2.0

//! The lines that every record has: the queue pair, its owner and its attributes.

use crate::{
    fields::{fields, section, Address, Bare, Quoted, Value},
    snapshot::{Action, Class, Findings, Snapshot, Trigger},
};
use core::fmt::{self, Write};
use rdma::{
    attr::Attributes,
    device::{Device, DeviceName},
    names::QpState,
    owner::Owner,
};
use support::{identity::Hasher, text::Text};

fn attributes_of<'a>(snapshot: &'a Snapshot, findings: &'a Findings) -> &'a Attributes {
    findings
        .queried
        .as_ref()
        .unwrap_or(&snapshot.history.attributes)
}

pub(super) struct Writer<'a> {
    pub(super) text: &'a mut Text,
    pub(super) hasher: &'a Hasher,
    /// Whether a process owns the queue pair.
    pub(super) user: bool,
}

impl Writer<'_> {
    pub(super) fn wr_id(&self, id: u64) -> u64 {
        match self.user {
            true => id,
            false => self.hasher.hash(id).into(),
        }
    }

    pub(super) fn address(&self, address: Option<u64>) -> Option<Address> {
        address.filter(|_| self.user).map(Address)
    }

    pub(super) fn action(&mut self, action: Action, now_ns: u64) -> fmt::Result {
        fields!(
            self.text,
            "pid" = action.by.pid,
            "comm" := Quoted(action.by.comm),
            "ago_ns" = now_ns.saturating_sub(action.time_ns),
        );
        Ok(())
    }

    pub(super) fn summary(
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
            "type" = profile.transport.map_or(profile.kind.name(), |t| t.name()),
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
                Class::Stall => "stall",
            },
            "trigger" = match reason.trigger {
                Trigger::Event => "event",
                Trigger::Completion => "completion",
                Trigger::Driver => "driver",
                Trigger::Overrun => "overrun",
                Trigger::Abandoned => "abandoned",
                Trigger::Destroy => "destroy",
                Trigger::Manual => "manual",
                Trigger::Watchdog => "watchdog",
            },
            "time_ns" = snapshot.time_ns,
            "wall_ns" = snapshot.wall_ns,
            "handle" = self.hasher.handle(profile.identity),
            "unlisted"? = profile.id.is_none().then_some(true),
        );
        Ok(())
    }

    pub(super) fn owner(&mut self, snapshot: &Snapshot) -> fmt::Result {
        section!(
            self.text,
            "owner",
            "created_ns"? = snapshot.profile.created_ns,
            "deregistered_ns"? = snapshot.revoked_ns,
        );
        match &snapshot.profile.owner {
            Owner::User { process, cgroup } => {
                fields!(self.text, "tid" = process.tid, "cgroup" := Quoted(cgroup), "uid" = process.user);
            }
            Owner::Kernel(module) => {
                fields!(self.text, "module" := Quoted(module));
            }
        }
        Ok(())
    }

    pub(super) fn attributes(&mut self, snapshot: &Snapshot, findings: &Findings) -> fmt::Result {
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
                "flow_label" ?= route.has_flow_label.then_some(route.flow_label),
                "hop_limit" = route.hop_limit,
            );
        }
        Ok(())
    }

    pub(super) fn circumstances(&mut self, snapshot: &Snapshot) -> fmt::Result {
        let (history, now_ns) = (&snapshot.history, snapshot.time_ns);
        if let Some((state, action)) = history.asked {
            section!(self.text, "asked", "state" = state);
            self.action(action, now_ns)?;
        }
        if let Some(hang) = snapshot.reason.hang {
            section!(
                self.text,
                "hang",
                "queue" = hang.stuck,
                "for_ns" = now_ns.saturating_sub(hang.since_ns),
                "owner" = hang.owner,
            );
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
