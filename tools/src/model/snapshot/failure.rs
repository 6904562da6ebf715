// SPDX-License-Identifier: GPL-2.0

//! What went wrong, as the driver saw it.

use super::queues::Request;
use crate::model::{
    named::named,
    verbs::{Opcode, QpState, WcStatus},
};
use serde::Deserialize;

/// Something that a process did.
#[derive(Deserialize)]
pub struct Action {
    pub pid: u32,
    pub comm: String,
    pub ago_ns: u64,
    /// The state that it asked for, if that is what it did.
    pub state: Option<QpState>,
}

/// A completion with an error.
#[derive(Deserialize)]
pub struct WorkError {
    /// The number that `name` has in `enum ib_wc_status`.
    pub status: u32,
    pub name: WcStatus,
    /// Whether the owner saw at most a flush.
    #[serde(default)]
    pub hidden: bool,
    pub driver_status: Option<u32>,
    pub vendor_error: Option<u32>,
    /// Which of its queues it is of, if it was read from a CQ.
    pub side: Option<Site>,
    #[serde(flatten)]
    pub request: Request,
}

/// The retries of the oldest packet.
#[derive(Deserialize)]
pub struct Stall {
    pub for_ns: u64,
    pub resends: u64,
    pub rnr_naks: u64,
    pub peer_rnr_timer: Option<u8>,
    pub latest_rnr: bool,
}

named! {
    /// Where in the driver a failure was seen.
    #[strum(serialize_all = "snake_case")]
    Site { Requester, Responder, LinkDown, PeerTerminated, ConnectionLost, PostedAfterClose, Device, }
}

#[derive(Deserialize)]
pub struct Failure {
    pub site: Site,
    pub fatal: bool,
    pub socket_error: Option<i32>,
    /// The hardware's own reason, by the name in its driver's header and by its code.
    pub reason: Option<String>,
    pub reason_code: Option<u32>,
}

named! {
    /// The check that an incoming request failed. `Documentation/causes.rst` describes each.
    #[strum(serialize_all = "snake_case")]
    Check {
        MissingFirstPacket, MissingLastPacket, QpAccessDenied, NoResponderResources,
        NoReceivePosted, BadReceiveEntry, ReceiveTooSmall, PacketExceedsMtu, MtuMismatch,
        BadLastPacket, RequestTooLong, WriteLengthMismatch, AtomicWriteLength, MisalignedAtomic,
        Key, MemoryFault, BadDdpVersion, BadRdmapVersion, BadOpcode, BadQueueNumber,
        BadMessageSequence, BadMessageOffset, BadCrc, ShortFrame, BadReadResponse,
        ProtocolViolation,
    }
}

/// An incoming request that this end refused.
#[derive(Deserialize)]
pub struct Refusal {
    pub check: Check,
    pub posted_length: Option<u64>,
    pub operation: Option<Opcode>,
    pub wire_opcode: Option<u8>,
    pub psn: Option<u32>,
    pub payload: Option<u64>,
    pub length: Option<u64>,
    /// Whether `length` is only a lower bound.
    #[serde(default)]
    pub partial: bool,
    pub address: Option<u64>,
}

named! {
    /// What a key was used as.
    #[strum(serialize_all = "snake_case")]
    KeyRole { Rkey, Lkey, RecvLkey, Invalidate, }
}

named! {
    /// What was wrong with a key. `Documentation/causes.rst` describes each.
    #[strum(serialize_all = "snake_case")]
    KeyFault {
        Deregistered, Unknown, Stale, WrongPd, Invalidated, WrongQp, Unbound, NoAccess,
        OutOfBounds, NotAllowed, HasWindows,
    }
}

/// A key that was refused.
#[derive(Deserialize)]
pub struct Key {
    pub role: KeyRole,
    /// As the driver found it, which cannot tell a deregistered key from an unknown one.
    pub fault: KeyFault,
    /// Hardware does not tell these two.
    pub needs: Option<u32>,
    pub length: Option<u64>,
    pub offset: Option<i64>,
    pub window: Option<bool>,
    pub grants: Option<u32>,
    pub region_length: Option<u64>,
    pub deregistered: Option<Action>,
}

/// The codes of an iWARP Terminate message (RFC 5040).
#[derive(Deserialize)]
pub struct Terminate {
    pub layer: u8,
    #[serde(rename = "type")]
    pub kind: u8,
    pub code: u8,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum TerminateReason {
    InvalidKey,
    OutOfBounds,
    NoAccess,
    WrongPd,
    CannotInvalidate,
    NoReadResources,
    NoReceive,
    BadCrc,
    LocalError,
    Protocol,
}

impl Terminate {
    pub fn reason(&self) -> TerminateReason {
        use TerminateReason::*;
        match (self.layer, self.kind, self.code) {
            (0 | 1, 1, 0) => InvalidKey,
            (0 | 1, 1, 1) => OutOfBounds,
            (0, 1, 2) => NoAccess,
            (0, 1, 3) | (1, 1, 2) => WrongPd,
            (0, _, 9) => CannotInvalidate,
            (0, 2, 7) => NoReadResources,
            (1, 2, 2 | 5) => NoReceive,
            (2, _, 2) => BadCrc,
            (0 | 1, 0, _) => LocalError,
            _ => Protocol,
        }
    }
}
