// SPDX-License-Identifier: GPL-2.0

//! Work queues, completion queues and what they held.

use crate::model::{
    named::named,
    verbs::{Opcode, WcStatus},
};
use serde::Deserialize;

named! {
    /// How far the driver has got with a work request.
    #[strum(serialize_all = "snake_case")]
    Progress { Posted, Sending, Sent, Done, Failed, }
}

named! {
    /// What a send queue waits for.
    #[strum(serialize_all = "snake_case")]
    Wait { RnrTimer, Fence, ReadDepth, Window, Transmit, }
}

/// A work request.
#[derive(Deserialize)]
pub struct Request {
    pub wr_id: Option<u64>,
    pub opcode: Option<Opcode>,
    pub length: Option<u64>,
    pub remote_addr: Option<u64>,
    pub psn: Option<u32>,
    pub progress: Option<Progress>,
}

#[derive(Deserialize)]
pub struct WorkQueue {
    pub outstanding: u64,
    pub waiting: Option<Wait>,
    pub unacked_psn: Option<u32>,
    /// The oldest first.
    #[serde(default)]
    pub entries: Vec<Request>,
}

#[derive(Deserialize)]
pub struct Completion {
    pub wr_id: u64,
    pub status: Option<WcStatus>,
    pub opcode: Option<Opcode>,
    pub length: Option<u64>,
    /// Whether it is of the record's own queue pair.
    pub own: bool,
    pub polled: bool,
}

/// A CQ or an SRQ.
#[derive(Deserialize)]
pub struct SharedQueue {
    pub id: u32,
    pub size: Option<u64>,
    pub failed: bool,
    pub qpns: Vec<u32>,
    pub more_qpns: bool,
    pub unpolled: Option<u64>,
    #[serde(default)]
    pub latest: Vec<Completion>,
}
