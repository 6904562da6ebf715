// SPDX-License-Identifier: GPL-2.0

//! The RDMA activity that is logged, but for work requests.

use crate::{
    event::{Event, Extra, Kind, NONE, NO_GRH, NO_NUMBER},
    log::Log,
};
use core::net::Ipv6Addr;
use kernel::prelude::*;
use observe::event::{Failure, Mad, MadEvents, Mr, MrEvents, PortEvents, QpEvents, Relayed};
use prf::{Ports, Token};
use rdma::{
    attr::{Attributes, Change},
    cm::Notice,
    device::Device,
    driver::Quirk,
    names::Event as Async,
    qp::{Qp, SharedQueue},
};
use support::{identity::Identity, text::Name};

impl Log {
    /// Logs an async event, which may be a failure.
    fn raised(&self, event: Event, which: Async) {
        self.push(event.with(which as u32, 0, 0));
        if which.is_fatal() {
            self.failed();
        }
    }

    fn mad(&self, kind: Kind, mad: &Mad<'_>) {
        let header = mad.header;
        let value = (u32::from(header.status) << 16) | u32::from(header.attribute);
        let event = Event::of_port(kind, mad.device, mad.port);
        // A request and its response share a token.
        let event = event.about(Token::new(header.tid ^ (header.tid >> 48)));
        self.push(event.with(header.class.into(), header.method.into(), value));
    }
}

#[vtable]
impl QpEvents for Log {
    fn created(&self, qp: &Qp) {
        self.push(Event::of_qp(Kind::Created, qp).with(qp.kind() as u32, qp.is_user().into(), 0));
    }

    fn modified(&self, qp: &Qp, change: &Change<'_>, result: Result) {
        let state = change.state().map(|state| state as u32);
        let Err(error) = result else {
            if let Some(state) = state {
                self.push(Event::of_qp(Kind::Modified, qp).with(state, 0, 0));
            }
            return;
        };
        let mut asked = Attributes::default();
        change.apply(&mut asked);
        let route = asked.path.and_then(|path| path.route);
        let empty = route.filter(|route| route.source.is_none());
        let no_index = if change.lacks_grh() {
            NO_GRH
        } else {
            NO_NUMBER
        };
        let extra = Extra {
            bytes: route.map_or([0; 16], |route| route.destination.octets()),
            numbers: [
                change.mask().0,
                empty.map_or(no_index, |route| route.source_index.into()),
            ],
        };
        let (state, errno) = (state.unwrap_or(NONE), error.to_errno() as u32);
        let event = Event::of_qp(Kind::NotModified, qp);
        self.push_with(event.with(state, qp.kind() as u32, errno), extra);
    }

    fn destroyed(&self, device: &Device, qp: Identity, number: u32) {
        self.push(Event::new(Kind::Destroyed, Some(device), qp, number));
    }

    fn qp_event(&self, qp: &Qp, event: Async) {
        // It would make a failure of every close. Only the back end can tell the true ones.
        if !(event == Async::QpFatal && qp.device().has_quirk(Quirk::FatalOnClose)) {
            self.raised(Event::of_qp(Kind::QpEvent, qp), event);
        }
    }

    fn queue_event(&self, device: &Device, queue: SharedQueue, event: Async) {
        self.raised(
            Event::new(Kind::QueueEvent, Some(device), queue.identity, queue.id),
            event,
        );
    }

    fn port_event(&self, device: &Device, port: Option<u32>, event: Async) {
        self.raised(
            Event::of_port(Kind::PortEvent, device, port.unwrap_or(0)),
            event,
        );
    }

    fn cm_event(&self, notice: &Notice<'_>) {
        let qpn = notice.qpn.unwrap_or(0);
        let mut event = Event::new(Kind::Cm, notice.device, notice.identity, qpn);
        let ends = [notice.endpoints.local, notice.endpoints.remote];
        event.ports = match ends.map(|end| end.map_or(0, |end| end.port())) {
            [0, 0] => Ports::NONE,
            [local, remote] => Ports::new(local, remote),
        };
        self.push(event.with(notice.event as u32, 0, notice.status as u32));
    }

    fn failing(&self, qp: &Qp, failure: &Failure) {
        if let Some(error) = failure.error {
            let event = Event::of_qp(Kind::WorkFailed, qp);
            self.push(event.with(error.status as u32, error.hidden.into(), 0));
        } else if failure.refusal.is_some() && !failure.entering {
            self.push(Event::of_qp(Kind::Refused, qp));
        }
        if failure.entering {
            self.push(Event::of_qp(Kind::Dropped, qp));
        }
        self.failed();
    }

    fn relayed(&self, device: &Device, qp: Identity, number: u32, what: Relayed) {
        let event = |kind| Event::new(kind, Some(device), qp, number);
        match what {
            Relayed::Created(kind) => self.push(event(Kind::Created).with(kind as u32, 1, 0)),
            Relayed::Entered(state) => self.push(event(Kind::Modified).with(state as u32, 0, 0)),
            Relayed::Event(which) => self.raised(event(Kind::QpEvent), which),
            Relayed::Error(status) => {
                self.push(event(Kind::WorkFailed).with(status as u32, 0, 1));
                self.failed();
            }
            Relayed::Destroyed => self.push(event(Kind::Destroyed)),
        }
    }

    fn overrun(&self, qp: &Qp, _: SharedQueue, _: bool) {
        self.push(Event::of_qp(Kind::Overrun, qp));
        self.failed();
    }
}

impl MrEvents for Log {
    fn mr(&self, device: &Device, mr: &Mr, registered: bool) {
        let kind = if registered {
            Kind::Registered
        } else {
            Kind::Deregistered
        };
        self.push(Event::new(kind, Some(device), mr.identity, mr.id).with_wide(mr.length));
    }
}

impl PortEvents for Log {
    fn gid(&self, device: &Device, port: u32, index: u32, address: Ipv6Addr, added: bool) {
        let kind = if added {
            Kind::GidAdded
        } else {
            Kind::GidRemoved
        };
        let (bytes, numbers) = (address.octets(), [0; 2]);
        let event = Event::of_port(kind, device, port).with(0, 0, index);
        self.push_with(event, Extra { bytes, numbers });
    }

    fn mtu_changed(&self, device: &Device, port: u32, netdev: Name<16>, before: u32, after: u32) {
        let (bytes, numbers) = (netdev.0, [before, after]);
        self.push_with(
            Event::of_port(Kind::Mtu, device, port),
            Extra { bytes, numbers },
        );
    }
}

#[vtable]
impl MadEvents for Log {
    fn sent(&self, mad: &Mad<'_>) {
        self.mad(Kind::MadSent, mad);
    }

    fn received(&self, mad: &Mad<'_>) {
        self.mad(Kind::MadReceived, mad);
    }

    fn timed_out(&self, mad: &Mad<'_>) {
        self.mad(Kind::MadTimedOut, mad);
    }
}
