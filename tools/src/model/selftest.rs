// SPDX-License-Identifier: GPL-2.0

//! The cases of `rdmadiag selftest`, and what libibverbs returned in each.

use super::{
    snapshot::Facts,
    verbs::{AsyncEvent, Opcode, QpType, WcStatus},
};
use serde::Serialize;
use std::{ops::RangeInclusive, time::Duration};
use strum::IntoEnumIterator;

/// The name that the process takes, which marks its records.
pub const PROCESS_NAME: &str = "rdmadiag-test";

/// How soon a failed QP that is left alone must have a record: a second, and half as much for a
/// busy host.
pub const RECORD_WITHIN: Duration = Duration::from_millis(1500);

/// Whether a record is of a QP that the selftest made.
///
/// A process can take any name, so a QP that names another host's address does not pass for one.
pub fn owns(facts: &Facts) -> bool {
    let path = &facts.path;
    let loopback = path.destination.is_none() || path.destination == path.source;
    facts.user && facts.comm == PROCESS_NAME && loopback
}

/// What is wrong with a connection. Which error that gives is up to the device.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    Healthy,
    PeerGone,
    NoReceive,
    WriteBadRkey,
    WriteImmBadRkey,
    ReadBadRkey,
    AtomicBadRkey,
    WriteOutOfBounds,
    WriteNotEnabled,
    ReadNotEnabled,
    AtomicNotEnabled,
    SendBadLkey,
    ReadBadLkey,
    RecvTooSmall,
    RecvBadLkey,
    UdSendBadLkey,
    UdRecvBadLkey,
}

/// What the process does once it has seen the completions. Each ends with a destroy.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Reaction {
    /// Nothing, for [`RECORD_WITHIN`].
    Stay,
    #[strum(serialize = "err")]
    MoveToError,
    Reset,
    Destroy,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Case {
    pub fault: Fault,
    pub reaction: Reaction,
}

impl Case {
    /// Every fault is left alone once. The other reactions follow one fault for each way in which a
    /// responder can learn of it: not at all, by an event, and by a completion.
    pub fn all() -> Vec<Self> {
        use {Fault::*, Reaction::*};
        let of_fault = |fault| {
            let reactions: &[_] = match fault {
                Healthy | PeerGone | WriteBadRkey | RecvTooSmall => {
                    &[Stay, MoveToError, Reset, Destroy]
                }
                _ => &[Stay],
            };
            reactions
                .iter()
                .map(move |&reaction| Self { fault, reaction })
        };
        Fault::iter().flat_map(of_fault).collect()
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Side {
    Requester,
    Responder,
}

/// A work request, as it was posted.
#[derive(Clone, Debug, Serialize)]
pub struct Posted {
    pub wr_id: u64,
    pub opcode: Opcode,
    pub length: u32,
    pub remote_addr: Option<u64>,
}

impl Posted {
    pub fn is_receive(&self) -> bool {
        self.opcode == Opcode::Recv
    }
}

/// A completion with an error other than a flush.
#[derive(Clone, Debug, Serialize)]
pub struct ErrorCompletion {
    pub status: u32,
    pub name: WcStatus,
    pub vendor_err: u32,
    #[serde(flatten)]
    pub request: Posted,
}

/// What libibverbs returned for one QP before the process reacted.
#[derive(Clone, Debug)]
pub struct Observed {
    pub kind: QpType,
    pub qpn: u32,
    pub dest_qpn: Option<u32>,
    /// When the number was this QP's, by `CLOCK_MONOTONIC`.
    pub lifetime_ns: RangeInclusive<u64>,
    pub first_error: Option<ErrorCompletion>,
    /// In the order of their completions.
    pub flushed: Vec<Posted>,
    /// The first that was fatal to it.
    pub event: Option<AsyncEvent>,
}

impl Observed {
    pub fn has_failed(&self) -> bool {
        self.first_error.is_some() || self.event.is_some() || !self.flushed.is_empty()
    }
}

/// A case that has been run.
pub struct Trial {
    pub case: Case,
    /// When the requester had polled its last completion, by `CLOCK_MONOTONIC`.
    pub completed_ns: u64,
    /// The requester and the responder; `None` if the device lacks the operation.
    pub ends: Option<[Observed; 2]>,
}

/// What the cases ran on. It holds no name or address of the host.
#[derive(Serialize)]
pub struct Adapter {
    pub device: String,
    pub port: u8,
    pub infiniband: bool,
    /// `None` where the QPs were addressed by LID alone.
    pub gid_index: Option<u8>,
    pub vendor_id: u32,
    pub part_id: u32,
    pub firmware: Option<String>,
}
