// SPDX-License-Identifier: GPL-2.0

//! What the kernel recorded, as far as the tool reasons about it.
//!
//! `Documentation/snapshot-format.rst` gives the meaning of each field.

use anyhow::{ensure, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The kernel nests fields four deep. Readers of JSON, ours among them, give up at about 128.
const MAX_DEPTH: usize = 32;

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(values) => values.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    1 + deepest.unwrap_or(0)
}

/// One record: all of its fields, known to this version or not, and a typed view of them.
pub struct Record {
    /// Kept as text, which takes a tenth of the room.
    json: Box<str>,
    pub facts: Facts,
}

impl Record {
    pub fn new(fields: Map<String, Value>) -> Result<Self> {
        let fields = Value::Object(fields);
        ensure!(
            depth(&fields) <= MAX_DEPTH,
            "its fields are nested more than {MAX_DEPTH} deep"
        );
        Ok(Self {
            facts: Facts::deserialize(&fields)?,
            json: fields.to_string().into(),
        })
    }

    pub fn fields(&self) -> serde_json::Result<Map<String, Value>> {
        serde_json::from_str(&self.json)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Failure,
    Routine,
    Manual,
}

#[derive(Deserialize)]
pub struct Facts {
    pub id: u64,
    pub host: Option<String>,
    pub boot_id: Option<String>,
    pub device: String,
    pub port: Option<u32>,
    pub qpn: u32,
    pub dest_qpn: Option<u32>,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: Option<String>,
    pub user: bool,
    pub pid: Option<u32>,
    pub comm: String,
    pub class: Class,
    pub trigger: String,
    pub time_ns: u64,
    pub wall_ns: u64,
    pub driver: String,
    pub backend: String,
    pub polls_watched: bool,
    pub iwarp: bool,
    #[serde(default)]
    pub owner: Owner,
    #[serde(default)]
    pub attributes: Attributes,
    #[serde(default)]
    pub path: Path,
    #[serde(default)]
    pub outcome: Outcome,
    pub asked: Option<Act>,
    pub stall: Option<Stall>,
    pub port_event: Option<PortEvent>,
    pub failure: Option<Failure>,
    pub refusal: Option<Refusal>,
    pub key: Option<Key>,
    pub terminate: Option<Terminate>,
    pub first_error: Option<Error>,
    pub send_cq: Option<SharedQueue>,
    pub recv_cq: Option<SharedQueue>,
    pub srq: Option<SharedQueue>,
    pub sq: Option<WorkQueue>,
    pub rq: Option<WorkQueue>,
    /// The ring's lines, in a record that was saved with them.
    pub events: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub struct Owner {
    pub created_ns: Option<u64>,
    pub cgroup: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attributes {
    pub queried: bool,
    pub mtu: Option<u32>,
    pub sq_psn: Option<u32>,
    pub rq_psn: Option<u32>,
    pub timeout: Option<u8>,
    pub retry_cnt: Option<u8>,
    pub rnr_retry: Option<u8>,
    pub min_rnr_timer: Option<u8>,
    pub max_rd_atomic: Option<u8>,
    pub max_dest_rd_atomic: Option<u8>,
    pub access_flags: Option<u32>,
    pub context: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Path {
    pub source: Option<String>,
    pub source_port: Option<u16>,
    pub destination: Option<String>,
    pub destination_port: Option<u16>,
    pub dlid: Option<u16>,
    pub gid_index: Option<u8>,
    pub gid_type: Option<String>,
    pub netdev: Option<String>,
    pub source_gone: bool,
    pub traffic_class: Option<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub event: Option<String>,
    pub flushed: u64,
    pub lost_completions: u64,
}

/// Something that a process did.
#[derive(Deserialize)]
pub struct Act {
    pub pid: u32,
    pub comm: String,
    pub ago_ns: u64,
    pub state: Option<String>,
}

#[derive(Deserialize)]
pub struct Stall {
    pub for_ns: u64,
    pub resends: u64,
    pub rnr_naks: u64,
    pub peer_rnr_timer: Option<u8>,
    pub latest_rnr: bool,
}

#[derive(Deserialize)]
pub struct PortEvent {
    pub event: String,
    pub port: Option<u32>,
    pub ago_ns: u64,
}

#[derive(Deserialize)]
pub struct Failure {
    pub site: String,
    pub fatal: bool,
    pub socket_error: Option<i32>,
}

#[derive(Deserialize)]
pub struct Refusal {
    pub check: String,
    pub posted_length: Option<u64>,
    pub operation: Option<String>,
    pub wire_opcode: Option<u8>,
    pub psn: Option<u32>,
    pub payload: Option<u64>,
    pub length: Option<u64>,
    #[serde(default)]
    pub partial: bool,
    pub address: Option<u64>,
}

#[derive(Deserialize)]
pub struct Key {
    pub role: String,
    pub fault: String,
    pub needs: u32,
    pub length: u64,
    pub offset: Option<i64>,
    pub window: Option<bool>,
    pub grants: Option<u32>,
    pub region_length: Option<u64>,
    pub deregistered: Option<Act>,
}

#[derive(Deserialize)]
pub struct Terminate {
    pub layer: u8,
    #[serde(rename = "type")]
    pub kind: u8,
    pub code: u8,
}

#[derive(Deserialize)]
pub struct Request {
    pub wr_id: Option<u64>,
    pub opcode: Option<String>,
    pub length: Option<u64>,
    pub remote_addr: Option<u64>,
    pub psn: Option<u32>,
    pub progress: Option<String>,
}

#[derive(Deserialize)]
pub struct Error {
    pub status: u32,
    pub name: String,
    #[serde(default)]
    pub hidden: bool,
    pub driver_status: Option<u32>,
    pub vendor_error: Option<u32>,
    #[serde(flatten)]
    pub request: Request,
}

#[derive(Deserialize)]
pub struct Completion {
    pub wr_id: u64,
    pub status: Option<String>,
    pub opcode: Option<String>,
    pub length: Option<u64>,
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

#[derive(Deserialize)]
pub struct WorkQueue {
    pub outstanding: u64,
    pub waiting: Option<String>,
    pub unacked_psn: Option<u32>,
    #[serde(default)]
    pub entries: Vec<Request>,
}

impl Facts {
    pub fn site(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| failure.site.as_str())
    }

    /// The peer's address: a GID, an IP address, or `LID n`.
    pub fn destination(&self) -> Option<String> {
        let by_lid = || self.path.dlid.map(|lid| format!("LID {lid}"));
        self.path.destination.clone().or_else(by_lid)
    }

    pub fn has_backend(&self) -> bool {
        matches!(self.backend.as_str(), "rxe" | "siw")
    }

    pub fn oldest_send(&self) -> Option<&Request> {
        self.sq.as_ref()?.entries.first()
    }

    pub fn failed_cq(&self) -> Option<&SharedQueue> {
        [&self.send_cq, &self.recv_cq]
            .into_iter()
            .flatten()
            .find(|cq| cq.failed)
    }
}

/// The first lines of the kernel's text.
#[derive(Deserialize, Serialize)]
pub struct Status {
    pub host: Option<String>,
    pub level: u32,
    pub capacity: u64,
    pub last_id: u64,
    pub changes: u64,
    pub missed_probes: u64,
    pub lost_with_devices: u64,
    #[serde(default)]
    pub devices: Vec<DeviceStatus>,
}

#[derive(Deserialize, Serialize)]
pub struct DeviceStatus {
    pub device: String,
    pub present: bool,
    pub driver: String,
    pub backend: String,
    pub polls_watched: bool,
    pub records: u64,
    pub lost_overwritten: u64,
    pub lost_in_burst: u64,
    pub lost_unrecorded: u64,
    pub unchecked: u64,
    pub lost_routine: u64,
    pub lost_manual: u64,
}

impl Status {
    /// Says, a sentence each, what the records leave out.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        for device in &self.devices {
            for (count, what) in [
                (
                    device.lost_in_burst,
                    "failures that came after their burst had filled the ring",
                ),
                (
                    device.lost_overwritten,
                    "older failures that gave way to newer ones",
                ),
                (
                    device.lost_unrecorded,
                    "records for which there was no memory or no room to wait",
                ),
                (
                    device.unchecked,
                    "QPs that were destroyed before their state could be checked",
                ),
                (device.lost_routine, "level 2 records that had to give way"),
                (
                    device.lost_manual,
                    "snapshots on request that gave way to newer ones",
                ),
            ] {
                if count != 0 {
                    gaps.push(format!("{} lost {count}: {what}", device.device));
                }
            }
        }
        if self.lost_with_devices != 0 {
            gaps.push(format!(
                "lost {}: records of devices long gone",
                self.lost_with_devices
            ));
        }
        if self.level == 0 {
            gaps.push("nothing is being recorded: run rdmadiag snap level 1".into());
        }
        gaps
    }
}
