// SPDX-License-Identifier: GPL-2.0

//! The module's settings, and what it has lost.

use super::backend::Backend;
use serde::{Deserialize, Serialize};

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
    #[serde(default)]
    pub owners: Vec<OwnerLoss>,
}

/// The failures and hangs that one job, or one kernel module, has lost on one device.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct OwnerLoss {
    pub device: String,
    pub lost: u64,
    pub uid: Option<u32>,
    pub cgroup: Option<String>,
    /// These two are of the process that lost the last.
    pub pid: Option<u32>,
    pub comm: String,
}

#[derive(Deserialize, Serialize)]
pub struct DeviceStatus {
    pub device: String,
    pub present: bool,
    pub driver: String,
    pub backend: Backend,
    /// These two are only passed on, so they keep the words that this version does not know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quirks: Option<String>,
    pub polls_watched: bool,
    pub records: u64,
    pub lost_overwritten: u64,
    pub lost_in_burst: u64,
    pub lost_unrecorded: u64,
    pub unchecked: u64,
    pub lost_routine: u64,
    pub lost_manual: u64,
    #[serde(default)]
    pub lost_stall: u64,
}

/// Why a snapshot was not taken, or not kept. The names are those of the metrics' `reason`.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Loss {
    Overwritten,
    InBurst,
    Unrecorded,
    Unchecked,
    Routine,
    Manual,
    Stall,
}

impl DeviceStatus {
    pub fn lost(&self, loss: Loss) -> u64 {
        match loss {
            Loss::Overwritten => self.lost_overwritten,
            Loss::InBurst => self.lost_in_burst,
            Loss::Unrecorded => self.lost_unrecorded,
            Loss::Unchecked => self.unchecked,
            Loss::Routine => self.lost_routine,
            Loss::Manual => self.lost_manual,
            Loss::Stall => self.lost_stall,
        }
    }
}
