// SPDX-License-Identifier: GPL-2.0

//! The processes that own queue pairs, and how they end.

use crate::model::{
    job::Job,
    snapshot::{Destination, RunState},
};
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

#[derive(Deserialize, Serialize)]
pub struct Process {
    pub pid: u32,
    pub comm: String,
    pub cgroup: Option<String>,
}

impl Process {
    pub fn job(&self) -> Option<Job> {
        Job::of_cgroup(self.cgroup.as_deref()?)
    }
}

/// When and how a process ended: with a code, or else by a signal.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Ending {
    pub time_ns: u64,
    pub code: Option<u8>,
    pub signal: Option<i32>,
    /// Whether the OOM killer sent the signal.
    #[serde(default)]
    pub oom: bool,
}

impl Ending {
    pub fn is_clean(&self) -> bool {
        self.code == Some(0)
    }

    /// Whether the process itself gave up.
    pub fn is_own_failure(&self) -> bool {
        self.code > Some(0) || self.signal == Some(libc::SIGABRT)
    }

    /// Whether it is how people and schedulers ask a process to end.
    pub fn is_on_request(&self) -> bool {
        matches!(
            self.signal,
            Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP)
        )
    }
}

/// A connection that ended with its process.
#[derive(Deserialize, Serialize)]
pub struct Severed {
    pub qpn: u32,
    pub dest_qpn: Option<u32>,
    pub destination: Option<IpAddr>,
    pub dlid: Option<u16>,
}

impl Severed {
    pub fn destination(&self) -> Option<Destination> {
        let address = self
            .destination
            .map(|ip| Destination::Address(ip.to_string()));
        address.or(self.dlid.map(Destination::Lid))
    }
}

/// The end of a process, once for each device on which it had connected queue pairs.
#[derive(Deserialize, Serialize)]
pub struct Exit {
    pub device: String,
    #[serde(flatten)]
    pub process: Process,
    pub start_ns: u64,
    pub connected: u64,
    pub ended: Ending,
    /// The first of those.
    #[serde(default)]
    pub qps: Vec<Severed>,
}

/// A process, once for each device on which it has queue pairs.
#[derive(Deserialize, Serialize)]
pub struct Owner {
    pub device: String,
    #[serde(flatten)]
    pub process: Process,
    pub qps: u64,
    pub connected: u64,
    /// These three are `None` if it has ended, and another process keeps its files open.
    pub state: Option<RunState>,
    pub start_ns: Option<u64>,
    /// In bytes, on all devices together.
    pub pinned: Option<u64>,
}
