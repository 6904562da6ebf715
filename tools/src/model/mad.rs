// SPDX-License-Identifier: GPL-2.0

//! The counts of ib_madstat. `Documentation/madstat.rst` gives the meaning of each field.

pub mod class;

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Status {
    pub now_ns: u64,
    /// Changes with each load and each reset.
    pub since_ns: u64,
    pub core: bool,
    pub timeouts: bool,
    pub umad: bool,
    pub missed: u64,
    pub unplaced: u64,
    pub evicted: u64,
}

#[derive(Deserialize, Serialize, PartialEq)]
pub struct Port {
    pub device: String,
    pub port: u32,
    pub added_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq)]
pub struct Counts<T = u64> {
    pub umad_reads: T,
    pub umad_writes: T,
    pub received: T,
    pub sent: T,
    pub timeouts: T,
}

impl<T> Counts<T> {
    pub fn into_array(self) -> [T; 5] {
        [
            self.umad_reads,
            self.umad_writes,
            self.received,
            self.sent,
            self.timeouts,
        ]
    }

    pub fn from_array([umad_reads, umad_writes, received, sent, timeouts]: [T; 5]) -> Self {
        Self {
            umad_reads,
            umad_writes,
            received,
            sent,
            timeouts,
        }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Row {
    pub device: String,
    pub port: u32,
    pub class: u8,
    #[serde(skip_deserializing)]
    pub name: &'static str,
    #[serde(flatten)]
    pub counts: Counts,
    /// That of its [`Port`], which tells a device from an earlier one of its name.
    #[serde(skip)]
    pub added_ns: u64,
}

/// A process, or with no `pid` all processes of one name.
#[derive(Deserialize, Serialize)]
pub struct Writer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing)]
    pub start_ns: Option<u64>,
    pub comm: String,
    pub class: u8,
    pub writes: u64,
    pub uncounted: u64,
}

/// All that the module shows.
pub struct Sample {
    pub status: Status,
    pub ports: Vec<Port>,
    pub rows: Vec<Row>,
    pub processes: Vec<Writer>,
    pub commands: Vec<Writer>,
    /// Whether the host had ib_umad when the sample was taken.
    pub umad_loaded: bool,
}

impl Sample {
    /// Whether ib_umad is there, and yet is not watched.
    pub fn umad_unseen(&self) -> bool {
        self.umad_loaded && !self.status.umad
    }
}
