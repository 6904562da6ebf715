// SPDX-License-Identifier: GPL-2.0

//! What a message of the ring means.

use crate::model::verbs::{AsyncEvent, CmEvent, QpState, WcStatus};
use serde::Serialize;
use std::net::IpAddr;

/// A work queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Queue {
    Send,
    Recv,
}

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A message of SDP or of another module.
    None,
    /// The device as a whole. MADs, and completions whose QP is not known, count as its own.
    Device,
    Port(u32),
    /// An ID of the connection manager that has no QP yet.
    Connection,
    Qp(u32),
    /// A CQ or an SRQ, by its ID.
    Queue(u32),
    /// A memory region, by its ID.
    Mr(u32),
}

/// What happened. A `reason` is the kernel's own wording, which is only to be shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    QpCreated,
    QpState {
        state: QpState,
        by_driver: bool,
    },
    ModifyFailed {
        /// `None` if the call was to leave the state as it is.
        state: Option<QpState>,
        /// Negative.
        errno: i32,
        reason: Option<String>,
        /// The address that did not resolve, if that is the reason.
        neighbour: Option<IpAddr>,
    },
    QpDestroyed,
    WorkFailed(WcStatus),
    /// As `WorkFailed`, but logged up to a second later.
    ErrorFound(WcStatus),
    RequestRefused,
    CqOverrun,
    /// An error of a QP that this release does not know.
    OtherError,
    Cm {
        event: CmEvent,
        status: i32,
        reason: Option<String>,
    },
    Async(AsyncEvent),
    MrRegistered,
    MrDeregistered,
    GidAdded(IpAddr),
    GidRemoved(IpAddr),
    MtuChanged,
    Post {
        queue: Queue,
        signalled: bool,
    },
    Completion(WcStatus),
    Mad,
    /// SDP made a buffer to send.
    SdpCreated,
    /// SDP posted a buffer, with data or with a message of its protocol.
    SdpPosted {
        data: bool,
    },
    /// SDP saw a send complete.
    SdpCompleted,
    Other,
}

impl Event {
    /// Whether it tells that a QP has failed, and not only that it was closed.
    pub fn is_qp_error(&self) -> bool {
        match self {
            Self::WorkFailed(status) | Self::ErrorFound(status) => *status != WcStatus::WrFlushErr,
            Self::RequestRefused | Self::CqOverrun | Self::OtherError => true,
            Self::Async(event) => event.is_fatal_to_qp(),
            _ => false,
        }
    }

    pub fn is_data_path(&self) -> bool {
        matches!(self, Self::Post { .. } | Self::Completion(_))
    }
}

/// A message, with its meaning. Its texts still have the kernel's escapes.
#[derive(Debug, PartialEq)]
pub struct Message<'a> {
    /// As far as the ring keeps the name. Empty if there is none.
    pub device: &'a str,
    pub subject: Subject,
    pub event: Event,
    /// What follows the device and the QP, which is only to be shown.
    pub text: &'a str,
}

/// How a post describes its request, which is only to be shown.
pub struct Request<'a> {
    /// The opcode, or the type of SDP's message.
    pub name: &'a str,
    /// From that name on.
    pub text: &'a str,
}
