// SPDX-License-Identifier: GPL-2.0

//! What `report` writes and `explain` reads. `Documentation/bundle-format.rst` describes it.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const NAME: &str = "rdmadiag-bundle";
/// Keys and files may be added without a new version.
pub const VERSION: u64 = 1;

pub const MANIFEST: &str = "manifest.json";
pub const DEVICES: &str = "rdmadiag/devices.json";
pub const GID_TABLE: &str = "rdmadiag/gids";
pub const PARAMETERS: &str = "rdmadiag/parameters.json";
pub const LIVE: &str = "rdmadiag/live_qps";
pub const PANICS: &str = "rdmadiag/panics/";
pub const SNAPSHOTS: &str = "proc/driver/ib_qpsnap";
pub const HISTORY: &str = "proc/driver/ib_qpsnap_history";
pub const NETWORK: &str = "rdmadiag/network.json";
pub const RISES: &str = "rdmadiag/rises.json";
pub const RING: &str = "proc/net/sdpprf";
pub const RING_STATS: &str = "proc/net/sdpprf_stats";
pub const SAVED: &str = "var/lib/rdmadiag/";
pub const QPS: &str = "sos_commands/rdmadiag/rdma_-j_resource_show_qp";
pub const ADDRESSES: &str = "sos_commands/rdmadiag/ip_-j_address_show";

/// The limits of a bundle, compressed or not. `report` stays within half of each total.
pub const MAX_BYTES: u64 = 512 << 20;
pub const MAX_ENTRIES: usize = 8192;
pub const MAX_ENTRY_BYTES: u64 = 64 << 20;

/// The members of a bundle, by their paths below its folder.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Each device's attributes, by their paths below its folder in sysfs.
pub type Devices = BTreeMap<String, Attributes>;
pub type Attributes = BTreeMap<String, String>;

#[derive(Deserialize, Serialize)]
pub struct Manifest {
    pub format: String,
    pub version: u64,
    pub tool: String,
    pub host: String,
    pub kernel: String,
    pub boot_id: Option<String>,
    /// The start of the collection, by both clocks.
    pub time: String,
    pub wall_ns: u64,
    pub monotonic_ns: u64,
    pub keys_masked: bool,
    pub timeout_s: u64,
    /// The job that the bundle was made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub items: Vec<Item>,
}

impl Manifest {
    pub fn gaps(&self) -> impl Iterator<Item = &Item> {
        let whole = [Outcome::Ok, Outcome::Absent];
        (self.items.iter()).filter(move |item| !whole.contains(&item.status))
    }
}

/// One thing that was tried.
#[derive(Clone, Deserialize, Serialize)]
pub struct Item {
    /// The command, or the file on the host.
    pub source: String,
    pub status: Outcome,
    /// Where it is in the bundle, if any of it is.
    pub path: Option<String>,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// A file that a sound host need not have.
    Absent,
    NotInstalled,
    NotLoaded,
    Failed,
    Unreadable,
    TimedOut,
    Truncated,
    Skipped,
    #[serde(other)]
    Unknown,
}

/// Returns the port and the rest of a path such as `ports/1/state`.
pub fn port_attribute(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix("ports/")?.split_once('/')
}
