// SPDX-License-Identifier: GPL-2.0

//! The lines of a log, and what is known of it as a whole.

use super::event::{Event, Subject};
use serde::{Serialize, Serializer};
use std::{fmt, sync::Arc};

/// sdpprf and ib_qpsnap see the same moment, one a little after the other.
pub const SLACK_NS: u64 = 1_000_000_000;
/// The ring keeps this many bytes of a device's name.
const NAME_BYTES: usize = 20;

/// Returns as much of a device's name as the ring keeps.
pub fn ring_name(device: &str) -> String {
    String::from_utf8_lossy(&device.as_bytes()[..device.len().min(NAME_BYTES)]).into_owned()
}

/// The ports of a socket or a connection. They are as wide as SDP's format allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ports {
    pub local: i64,
    pub remote: i64,
}

impl Ports {
    pub const NONE: Self = Self {
        local: -1,
        remote: -1,
    };
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.local, self.remote)
    }
}

/// A time in nanoseconds, which is shown in microseconds with the decimals that it needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Micros(pub u128);

impl From<u64> for Micros {
    fn from(ns: u64) -> Self {
        Self(ns.into())
    }
}

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (whole, 0) => write!(f, "{whole}"),
            (whole, part) if part % 100 == 0 => write!(f, "{whole}.{}", part / 100),
            (whole, part) if part % 10 == 0 => write!(f, "{whole}.{:02}", part / 10),
            (whole, part) => write!(f, "{whole}.{part:03}"),
        }
    }
}

impl Serialize for Micros {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % 1000 {
            0 => serializer.serialize_u128(self.0 / 1000),
            _ => serializer.serialize_f64(self.0 as f64 / 1000.0),
        }
    }
}

/// The columns of one line.
#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub index: u64,
    /// In nanoseconds.
    pub time: u64,
    pub message: &'a str,
    pub pid: u64,
    pub cpu: Option<u64>,
    pub ports: Ports,
    /// 0 if there is none.
    pub buffer: u64,
    /// The number of digits that the buffer was written with.
    pub width: usize,
    /// `FUNCTION:LINE`.
    pub site: &'a str,
}

impl Line<'_> {
    pub fn has_ports(&self) -> bool {
        self.ports != Ports::NONE
    }
}

/// An event of a device, a connection or a QP, on the clock that the snapshots use.
///
/// Entries with the same text share it, and their event.
#[derive(Clone, Debug)]
pub struct Entry {
    /// By `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// As far as the ring keeps the name; empty for a connection that has no device yet.
    pub device: Arc<str>,
    pub subject: Subject,
    pub event: Arc<Event>,
    /// The message after the device and the QP, which is only to be shown.
    pub text: Arc<str>,
    /// Local and remote.
    pub ports: Option<(u16, u16)>,
}

impl Entry {
    pub fn qpn(&self) -> Option<u32> {
        match self.subject {
            Subject::Qp(qpn) => Some(qpn),
            _ => None,
        }
    }
}

/// From the ring's statistics. What they lack is 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct RingStats {
    /// The ring's time 0, by `CLOCK_MONOTONIC`.
    pub origin_ns: u64,
    pub lost: u64,
}

/// What was read of a log, and what is amiss with it.
#[derive(Default, Serialize)]
pub struct Summary {
    pub events: u64,
    pub skipped_lines: u64,
    pub first_skipped_line: Option<u64>,
    pub dumps: u64,
    pub wrapped: bool,
    /// The events before each dump's first, by its index.
    pub lost_before: u64,
    /// The events that are absent between each dump's first and last.
    pub lost_within: u64,
    /// The events that are earlier than the one above them.
    pub out_of_order: u64,
}
