// SPDX-License-Identifier: GPL-2.0

//! Recording what a back end reads from the CQs of hardware.

use crate::{
    snapshot::{Reason, Trigger},
    table::Table,
};
use observe::{
    backend::{Finding, Sweep, Transport},
    event::{Relayed, Site},
    probes::relay,
};
use rdma::{
    attr::Attributes,
    device::Device,
    names::{QpState, QpType},
};
use support::identity::Identity;

/// Fills in our own GID, which a back end knows only by its index.
pub(crate) fn resolve_source(attributes: &mut Attributes, device: &Device, port: Option<u32>) {
    let route = attributes
        .path
        .as_mut()
        .and_then(|path| path.route.as_mut());
    if let Some((route, port)) = route.zip(port) {
        route.source = device.gid(port, route.source_index);
    }
}

/// Records what the CQs of a queue pair show, before its owner does something to it.
pub(crate) fn check_cqs(table: &mut Table, device: &Device, qp: Identity) {
    if let Some(finding) = table.reader.as_mut().and_then(|reader| reader.read(qp)) {
        record(table, device, qp, finding);
    }
}

/// Reading all CQs, and then recording what was found, in steps that each hold the lock briefly.
pub(crate) struct Pass {
    sweep: Option<Sweep>,
    /// Each queue pair is visited once, however fast its errors come.
    recorded: Identity,
}

impl Pass {
    pub(crate) const START: Self = Self {
        sweep: Some(Sweep::START),
        recorded: Identity::NONE,
    };

    /// Returns whether there is more to do.
    pub(crate) fn step(&mut self, table: &mut Table, device: &Device) -> bool {
        let Some(reader) = &mut table.reader else {
            return false;
        };
        if self.sweep.is_some() {
            self.sweep.take_if(|sweep| !reader.sweep(sweep));
            return true;
        }
        let Some(qp) = reader.next_found(self.recorded) else {
            return false;
        };
        self.recorded = qp;
        check_cqs(table, device, qp);
        true
    }
}

fn record(table: &mut Table, device: &Device, qp: Identity, finding: Finding) {
    let Some(entry) = table.entries.get_mut(&qp) else {
        return;
    };
    let (first, known) = (finding.first, entry.recorded() || entry.warned);
    let failed = first.is_some() || entry.history.may_have_failed(false);
    let mut news = None;
    entry.update(|outcome| {
        outcome.flushed = outcome.flushed.saturating_add(finding.flushes);
        news = first.filter(|_| outcome.first_error.is_none());
        if let Some(first) = news {
            (outcome.first_error, outcome.side) = (Some(first.error), Some(first.side));
        }
        if news.is_some() || (failed && !known) {
            outcome.interval = Some(finding.interval);
        }
    });
    if let Some(first) = news {
        relay(
            device,
            qp,
            entry.profile.number,
            Relayed::Error(first.error.status),
        );
    }
    if !failed || known {
        return;
    }

    let sent = first.is_some_and(|first| first.side == Site::Requester);
    let target = entry.profile.transport == Some(Transport::Dct);
    let unreliable = matches!(entry.profile.kind, QpType::Ud | QpType::Uc);
    let attributes = &mut entry.history.attributes;
    if unreliable {
        // What a failed receive does to the state is up to the firmware.
        attributes.state = sent.then_some(QpState::Sqe);
    }
    // A request's peer goes into this record only.
    let own = (attributes.dest_qpn, attributes.path);
    if let Some((qpn, path)) = first.and_then(|first| first.peer) {
        (attributes.dest_qpn, attributes.path) = (Some(qpn), path);
        resolve_source(attributes, device, attributes.port);
    }
    let reason = Reason::failure(Trigger::Completion, !(unreliable || target));
    table.fail(qp, None, reason, None);
    if let Some(entry) = table.entries.get_mut(&qp) {
        let attributes = &mut entry.history.attributes;
        (attributes.dest_qpn, attributes.path) = own;
    }
}
