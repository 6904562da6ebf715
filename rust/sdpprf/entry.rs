// SPDX-License-Identifier: GPL-2.0

//! The binary form of an event, and the message that it reads as.

use core::{fmt, panic::Location};
use kernel::prelude::*;
use rdma::{
    device::Device,
    names::{CmEvent, Event, QpState, QpType, Status},
    owner::current_tid,
    qp::Qp,
    secret::Identity,
    text::Name,
};

/// What happened. This gives [`Entry::number`], [`Entry::code`] and [`Entry::value`] their meaning.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Code: the QP's type. Value: 1 if a process owns it.
    Created,
    /// Code: the new state. Value: the result.
    Modified,
    Destroyed,
    /// Code: the event.
    QpEvent,
    /// Code: the event. The number is the queue's ID.
    QueueEvent,
    /// Code: the event. The number is the port, or 0.
    PortEvent,
    /// Code: the status. Value: 1 if the owner sees only a flush.
    WorkFailed,
    Refused,
    Dropped,
    Overrun,
    /// Code: the event. Value: its status. The number is 0 if there is no QP yet.
    Cm,
}

impl Kind {
    /// Each kind, at its own index, with the function in `sources.rs` that logs it.
    const ALL: [(Self, &'static str); 11] = [
        (Self::Created, "created"),
        (Self::Modified, "modified"),
        (Self::Destroyed, "destroyed"),
        (Self::QpEvent, "qp_event"),
        (Self::QueueEvent, "queue_event"),
        (Self::PortEvent, "port_event"),
        (Self::WorkFailed, "failing"),
        (Self::Refused, "failing"),
        (Self::Dropped, "failing"),
        (Self::Overrun, "overrun"),
        (Self::Cm, "cm_event"),
    ];
}

/// One event. It holds no pointer to follow, since it outlives what it speaks of.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Entry {
    pub(crate) object: Identity,
    device: [u8; 20],
    pub(crate) pid: i32,
    number: u32,
    value: i32,
    /// The local and remote IP port; both 0 if there are none.
    ports: [u16; 2],
    line: u16,
    kind: u8,
    code: u8,
}

impl Entry {
    #[inline]
    #[track_caller]
    pub(crate) fn new(kind: Kind, device: Option<&Device>, object: Identity, number: u32) -> Self {
        Self {
            object,
            device: device.map_or(Name::EMPTY, Device::name).0,
            pid: current_tid(),
            number,
            value: 0,
            ports: [0; 2],
            line: Location::caller().line() as u16,
            kind: kind as u8,
            code: 0,
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn of_qp(kind: Kind, qp: &Qp) -> Self {
        Self::new(kind, Some(qp.device()), qp.identity(), qp.number())
    }

    #[inline]
    pub(crate) fn with(self, code: u32, value: i32) -> Self {
        let code = code as u8;
        Self {
            code,
            value,
            ..self
        }
    }

    #[inline]
    pub(crate) fn with_ports(self, ports: [u16; 2]) -> Self {
        Self { ports, ..self }
    }

    #[inline]
    pub(crate) fn into_words(self) -> [u64; ring::WORDS] {
        zerocopy::transmute!(self)
    }

    pub(crate) fn from_words(words: [u64; ring::WORDS]) -> Self {
        zerocopy::transmute!(words)
    }

    /// Returns the ports as SDP printed them, with -1 for none.
    pub(crate) fn ports(&self) -> (i32, i32) {
        match self.ports {
            [0, 0] => (-1, -1),
            [local, remote] => (local.into(), remote.into()),
        }
    }

    /// Returns the function and the line that logged it.
    pub(crate) fn site(&self) -> (&'static str, u16) {
        let kind = Kind::ALL.get(usize::from(self.kind));
        (kind.map_or("unknown", |kind| kind.1), self.line)
    }

    fn code<T: TryFrom<u32>>(&self, name: fn(T) -> &'static str) -> &'static str {
        T::try_from(self.code.into()).map_or("UNKNOWN", name)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, _) = Kind::ALL.get(usize::from(self.kind)).ok_or(fmt::Error)?;
        let (device, number, value) = (Name(self.device), self.number, self.value);
        if !device.as_bytes().is_empty() {
            write!(f, "{device} ")?;
        }
        match kind {
            Kind::QueueEvent => write!(f, "queue {number} ")?,
            Kind::PortEvent | Kind::Cm if number == 0 => {}
            Kind::PortEvent => write!(f, "port {number} ")?,
            _ => write!(f, "qp {number} ")?,
        }
        match kind {
            Kind::Created => {
                let owner = if value != 0 { "user" } else { "kernel" };
                write!(f, "created, {} {owner}", self.code(QpType::name))
            }
            Kind::Modified if value == 0 => write!(f, "state -> {}", self.code(QpState::name)),
            Kind::Modified => write!(f, "modify to {} failed: {value}", self.code(QpState::name)),
            Kind::Destroyed => f.write_str("destroyed"),
            Kind::QpEvent | Kind::QueueEvent | Kind::PortEvent => {
                write!(f, "event {}", self.code(Event::name))
            }
            Kind::WorkFailed => {
                let hidden = if value != 0 { ", shown as a flush" } else { "" };
                write!(
                    f,
                    "error {} ({}){hidden}",
                    self.code(Status::name),
                    self.code
                )
            }
            Kind::Refused => f.write_str("error: refused the peer's request"),
            Kind::Dropped => f.write_str("state -> ERR, by the driver"),
            Kind::Overrun => f.write_str("error: completion lost to a full CQ"),
            Kind::Cm => write!(f, "cm {} status {value}", self.code(CmEvent::name)),
        }
    }
}
