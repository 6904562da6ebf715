// SPDX-License-Identifier: GPL-2.0

//! The binary form of the module's own events.

use crate::groups::Group;
use core::panic::Location;
use kernel::prelude::*;
use prf::{Ports, Token, Words, INLINE_ARGUMENTS};
use rdma::{device::Device, qp::Qp};
use support::{identity::Identity, text::Name};

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $name:literal in $group:ident,)+) => {
        /// What happened. This gives the fields of a [`Body`] their meaning.
        ///
        /// Its number is its ID in the ring. Those from [`Kind::END`] on are other modules' sites.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Kind {
            $($(#[$doc])* $kind,)+
        }

        impl Kind {
            pub(crate) const ALL: &[Self] = &[$(Self::$kind),+];
            pub(crate) const END: u16 = Self::ALL.len() as u16;

            /// Returns its name in `/proc/net/sdpstats`, which stands for the function in a line.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)+
                }
            }

            #[inline]
            pub(crate) fn group(self) -> Group {
                match self {
                    $(Self::$kind => Group::$group,)+
                }
            }
        }
    };
}

kinds! {
    /// A message from a site that the table had no room for.
    Unknown = "unknown_site" in Modules,
    /// Code: the QP's type. Detail: 1 if a process owns it.
    Created = "qp_created" in Qp,
    /// Code: the new state.
    Modified = "qp_modified" in Qp,
    /// Code: the state, or [`NONE`]. Detail: the QP's type. Value: the errno. Has an [`Extra`]: the
    /// peer's GID or zeroes, the mask, and the index of the source GID if that is empty.
    NotModified = "qp_modify_failed" in Qp,
    Destroyed = "qp_destroyed" in Qp,
    /// Code: the status. Detail: 1 if the owner sees only a flush. Value: 1 if it was found later.
    WorkFailed = "work_failed" in Qp,
    Refused = "request_refused" in Qp,
    Dropped = "qp_failed" in Qp,
    Overrun = "cq_overrun" in Qp,
    /// Code: the event. Value: its status. The number is 0 if there is no QP yet.
    Cm = "cm_event" in Cm,
    /// Code: the event.
    QpEvent = "qp_event" in Async,
    /// Code: the event. The number is the queue's ID.
    QueueEvent = "queue_event" in Async,
    /// The number is the region's ID. Its length is in [`Body::wide`].
    Registered = "mr_registered" in Mr,
    Deregistered = "mr_deregistered" in Mr,
    /// Code: the event. The number is the port, or 0.
    PortEvent = "port_event" in Ports,
    /// Value: the index. Has an [`Extra`] with the GID.
    GidAdded = "gid_added" in Ports,
    GidRemoved = "gid_removed" in Ports,
    /// Has an [`Extra`]: the interface's name, and its MTU before and after.
    Mtu = "mtu_changed" in Ports,
    /// Code: the opcode, or [`NONE`]. Detail: 1 if it is signalled. Value: the length.
    SendPosted = "send_posted" in Posts,
    ReceivePosted = "receive_posted" in Posts,
    /// Code: the opcode, or [`NONE`]. Detail: the status. Value: the length. The number may be
    /// [`NO_NUMBER`].
    SendCompleted = "send_completed" in Completions,
    ReceiveCompleted = "receive_completed" in Completions,
    /// Code: the class. Detail: the method. Value: the status above the attribute. The number is
    /// the port.
    MadSent = "mad_sent" in Mads,
    MadReceived = "mad_received" in Mads,
    MadTimedOut = "mad_timed_out" in Mads,
}

impl Kind {
    /// Returns the kind with this ID, unless that is a site's.
    #[inline]
    pub(crate) fn of(id: u16) -> Option<Self> {
        Self::ALL.get(usize::from(id)).copied()
    }
}

/// A code that no enum has.
pub(crate) const NONE: u32 = 0xff;
/// A number that no QP and no GID has.
pub(crate) const NO_NUMBER: u32 = u32::MAX;
/// In place of the index of a GID: the port needs a global route, and none was given.
pub(crate) const NO_GRH: u32 = NO_NUMBER - 1;

/// What fits into a short record. It holds no pointer, since it outlives what it speaks of.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Body {
    pub(crate) device: [u8; 20],
    /// Of the QP, unless the kind says otherwise.
    pub(crate) number: u32,
    pub(crate) value: u32,
    pub(crate) code: u8,
    pub(crate) detail: u8,
    pub(crate) line: u16,
}

impl Body {
    /// Returns the detail, the code and the value as one number.
    pub(crate) fn wide(&self) -> u64 {
        (u64::from(self.detail) << 40) | (u64::from(self.code) << 32) | u64::from(self.value)
    }

    pub(crate) fn from_words(words: [u64; INLINE_ARGUMENTS]) -> Self {
        zerocopy::transmute!(words)
    }
}

/// What a few rare events need besides, in a long record.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct Extra {
    pub(crate) bytes: [u8; 16],
    pub(crate) numbers: [u32; 2],
}

impl Extra {
    pub(crate) fn from_words(words: [u64; 3]) -> Self {
        zerocopy::transmute!(words)
    }

    pub(crate) fn into_words(self) -> [u64; 3] {
        zerocopy::transmute!(self)
    }
}

/// An event on its way into the ring.
pub(crate) struct Event {
    pub(crate) kind: Kind,
    pub(crate) token: Token,
    pub(crate) ports: Ports,
    /// Unlike its name, this never changes.
    pub(crate) device: Identity,
    pub(crate) body: Body,
}

/// Returns an object's address as a number, which only ever prints hashed.
#[inline]
pub(crate) fn bits(object: Identity) -> u64 {
    zerocopy::transmute!(object)
}

/// Spreads the bits of two numbers over one.
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    let stir = |x: u64| (x ^ (x >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    stir(stir(stir(a) ^ b))
}

impl Event {
    #[inline]
    #[track_caller]
    pub(crate) fn new(kind: Kind, device: Option<&Device>, object: Identity, number: u32) -> Self {
        Self {
            kind,
            token: Token::new(bits(object)),
            ports: Ports::NONE,
            device: device.map_or(Identity::NONE, Device::identity),
            body: Body {
                device: device.map_or(Name::EMPTY, Device::name).0,
                number,
                value: 0,
                code: 0,
                detail: 0,
                line: Location::caller().line() as u16,
            },
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn of_qp(kind: Kind, qp: &Qp) -> Self {
        Self::new(kind, Some(qp.device()), qp.identity(), qp.number())
    }

    #[inline]
    #[track_caller]
    pub(crate) fn of_port(kind: Kind, device: &Device, port: u32) -> Self {
        Self::new(kind, Some(device), Identity::NONE, port)
    }

    #[inline]
    pub(crate) fn with(mut self, code: u32, detail: u32, value: u32) -> Self {
        (self.body.code, self.body.detail, self.body.value) = (code as u8, detail as u8, value);
        self
    }

    /// Is the inverse of [`Body::wide`].
    pub(crate) fn with_wide(self, number: u64) -> Self {
        self.with((number >> 32) as u32, (number >> 40) as u32, number as u32)
    }

    #[inline]
    pub(crate) fn about(mut self, token: Token) -> Self {
        self.token = token;
        self
    }

    #[inline]
    pub(crate) fn into_words(self) -> Words {
        let [a, b, c, d]: [u64; INLINE_ARGUMENTS] = zerocopy::transmute!(self.body);
        let subject = self.token.subject(self.kind as u16);
        [subject, self.ports.0, a, b, c, d]
    }
}
