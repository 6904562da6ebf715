// SPDX-License-Identifier: GPL-2.0

//! This host's set-up, as `rdmadiag doctor` finds it.

use super::{
    bundle::contents::{Gid, PortState},
    counters::PingdPort,
    network::Namespace,
    snapshot::Status,
};
use std::io::ErrorKind;

/// What could not be read is `None`.
#[derive(Default)]
pub struct Survey {
    /// Those of ours that are loaded.
    pub modules: Vec<&'static str>,
    /// Whether the loaded `ib_core` was built apart from the kernel.
    pub foreign_core: bool,
    pub recorder: Option<Status>,
    pub pingd: Vec<PingdPort>,
    pub adapters: Vec<Adapter>,
    /// The devices that did not answer in time.
    pub silent: Vec<String>,
    pub network: Namespace,
    pub memlock: Vec<Memlock>,
    pub gpus: Gpus,
}

pub struct Adapter {
    pub name: String,
    /// Its model, if it is on a bus.
    pub board: Option<String>,
    pub iwarp: bool,
    /// Its file in `/dev`, and why this user cannot open it.
    pub node: Option<(String, Option<ErrorKind>)>,
    pub ports: Vec<PortSetup>,
    pub pci: Option<Pci>,
}

pub struct PortSetup {
    pub number: u32,
    pub state: Option<PortState>,
    pub infiniband: bool,
    /// As sysfs words it.
    pub rate: Option<String>,
    /// How often the link has gone down.
    pub downed: u64,
    pub gids: Vec<Gid>,
}

pub struct Pci {
    pub address: String,
    /// In lanes and in GT/s, each as it is and as the adapter could do.
    pub width: Option<[f32; 2]>,
    pub speed: Option<[f32; 2]>,
    /// The ports of the switches above it, and whether each redirects peer-to-peer traffic.
    pub switches: Vec<(String, Option<bool>)>,
}

/// The limit on locked memory of this process, or of a daemon whose children inherit it.
pub struct Memlock {
    /// `None` for this process.
    pub daemon: Option<String>,
    /// In bytes; `None` if there is none, or `CAP_IPC_LOCK` lifts it.
    pub limit: Option<u64>,
}

#[derive(Default)]
pub struct Gpus {
    /// Whether a driver for computing on GPUs is loaded.
    pub present: bool,
    pub peer_memory: bool,
    pub dma_buf: bool,
}
