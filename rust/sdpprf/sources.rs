// SPDX-License-Identifier: GPL-2.0

//! The RDMA activity that is logged.

use crate::{
    entry::{Entry, Kind},
    log::Log,
};
use kernel::prelude::*;
use rdma::{
    attr::Change,
    cm::Notice,
    device::Device,
    driver::Failure,
    names::Event,
    qp::{Qp, SharedQueue},
    secret::Identity,
    watch::Observer,
};

#[vtable]
impl Observer for Log {
    fn created(&self, qp: &Qp) {
        self.push(Entry::of_qp(Kind::Created, qp).with(qp.kind() as u32, qp.is_user().into()));
    }

    fn modified(&self, qp: &Qp, change: &Change<'_>, result: Result) {
        if let Some(state) = change.state() {
            let errno = result.err().map_or(0, Error::to_errno);
            self.push(Entry::of_qp(Kind::Modified, qp).with(state as u32, errno));
        }
    }

    fn destroyed(&self, device: &Device, qp: Identity, number: u32) {
        self.push(Entry::new(Kind::Destroyed, Some(device), qp, number));
    }

    fn qp_event(&self, qp: &Qp, event: Event) {
        self.push(Entry::of_qp(Kind::QpEvent, qp).with(event as u32, 0));
    }

    fn queue_event(&self, device: &Device, queue: SharedQueue, event: Event) {
        let entry = Entry::new(Kind::QueueEvent, Some(device), queue.identity, queue.id);
        self.push(entry.with(event as u32, 0));
    }

    fn port_event(&self, device: &Device, port: Option<u32>, event: Event) {
        let entry = Entry::new(
            Kind::PortEvent,
            Some(device),
            Identity::NONE,
            port.unwrap_or(0),
        );
        self.push(entry.with(event as u32, 0));
    }

    fn cm_event(&self, notice: &Notice<'_>) {
        let ends = [notice.endpoints.local, notice.endpoints.remote];
        let entry = Entry::new(
            Kind::Cm,
            notice.device,
            notice.identity,
            notice.qpn.unwrap_or(0),
        );
        let entry = entry.with_ports(ends.map(|end| end.map_or(0, |end| end.port())));
        self.push(entry.with(notice.event as u32, notice.status));
    }

    fn failing(&self, qp: &Qp, failure: &Failure) {
        if let Some(error) = failure.error {
            let entry = Entry::of_qp(Kind::WorkFailed, qp);
            self.push(entry.with(error.status as u32, error.hidden.into()));
        } else if failure.refusal.is_some() && !failure.entering {
            self.push(Entry::of_qp(Kind::Refused, qp));
        }
        if failure.entering {
            self.push(Entry::of_qp(Kind::Dropped, qp));
        }
    }

    fn overrun(&self, qp: &Qp, _: SharedQueue, _: bool) {
        self.push(Entry::of_qp(Kind::Overrun, qp));
    }
}
