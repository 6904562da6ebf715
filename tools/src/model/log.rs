// SPDX-License-Identifier: GPL-2.0

//! The errors that applications' libraries, and the kernel's driver, write into logs.

use super::verbs::{AsyncEvent, Opcode, QpState, QpType, WcStatus};
use std::{net::IpAddr, sync::Arc};

/// Stands for the number of a QP that a log does not give. Real ones have 24 bits.
pub const NO_QPN: u32 = u32::MAX;

/// Scripts depend on the names.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Library {
    Nccl,
    Ucx,
    Libfabric,
    Libmlx5,
    Kernel,
}

/// How well a line is dated.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Dating {
    Exact,
    /// It names no zone, and is taken as UTC.
    NoZone,
    /// It has no time, and is no later than its file.
    Missing,
}

/// Where a message stands.
#[derive(Clone, Debug)]
pub struct Origin {
    pub library: Library,
    pub file: Arc<str>,
    pub line: u64,
    pub count: u64,
    /// The bounds of the event's time, by the wall clock.
    pub earliest_ns: u64,
    pub latest_ns: u64,
    pub dating: Dating,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Writer {
    pub host: Option<String>,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Symptom {
    /// By its number in `enum ibv_wc_status`.
    Status(u32),
    Event(AsyncEvent),
    ModifyFailed {
        state: QpState,
        errno: i32,
    },
}

/// The socket that NCCL set a connection up by, which need not be on the RDMA network.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Control {
    pub address: IpAddr,
    pub port: Option<u16>,
}

/// What a message says of the QP and its request. No library says all of it.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Details {
    pub device: Option<String>,
    pub port: Option<u32>,
    pub qpn: Option<u32>,
    pub kind: Option<QpType>,
    pub opcode: Option<Opcode>,
    pub length: Option<u64>,
    pub vendor_error: Option<u32>,
    pub source: Option<IpAddr>,
    pub destination: Option<IpAddr>,
    pub dlid: Option<u16>,
    pub dest_qpn: Option<u32>,
    pub traffic_class: Option<u8>,
    pub control: Option<Control>,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub origin: Origin,
    pub writer: Writer,
    pub symptom: Symptom,
    pub details: Details,
}

impl Message {
    pub fn status(&self) -> Option<WcStatus> {
        match self.symptom {
            Symptom::Status(number) => Some(WcStatus::of_number(number)),
            _ => None,
        }
    }
}

/// What a log has to do with a record.
pub struct Logged {
    pub origin: Origin,
    pub rank: Option<u32>,
    /// Whether the record was made from the message, and not by the kernel.
    pub alone: bool,
    /// Whether the destination is that of [`Control`], for want of the QP's own.
    pub by_control: bool,
}
