// SPDX-License-Identifier: GPL-2.0

//! A verb that a process was refused.

use super::process::{Ending, Process};
use crate::model::{
    named::named,
    snapshot::Destination,
    verbs::{GidType, QpState, QpType},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, net::IpAddr};

named! {
    /// A verb, named as in libibverbs.
    #[strum(serialize_all = "snake_case")]
    Verb {
        OpenDevice, AllocPd, RegMr, RegDmabufMr, CreateCq, ModifyCq, CreateQp, ModifyQp, CreateSrq,
        ModifySrq, CreateAh, CreateObject, ModifyObject,
    }
}

/// Sizes, counts and flags, by their names in libibverbs.
pub type Amounts = BTreeMap<String, u64>;

#[derive(Default, Deserialize, Serialize)]
pub struct Arguments {
    #[serde(rename = "type")]
    pub kind: Option<QpType>,
    pub state: Option<QpState>,
    #[serde(flatten)]
    pub amounts: Amounts,
}

/// An address vector, and what its port and its GID were at the time.
#[derive(Deserialize, Serialize)]
pub struct Route {
    pub port: u32,
    pub dlid: Option<u16>,
    /// These two are `None` if `is_global` was 0.
    pub gid_index: Option<u32>,
    pub destination: Option<IpAddr>,
    pub roce: Option<bool>,
    pub needs_grh: Option<bool>,
    pub source: Option<IpAddr>,
    pub gid_type: Option<GidType>,
    pub netdev: Option<String>,
}

impl Route {
    pub fn peer(&self) -> Option<Destination> {
        let address = self
            .destination
            .map(|ip| Destination::Address(ip.to_string()));
        address.or(self.dlid.map(Destination::Lid))
    }
}

/// The queue pair of a `modify_qp`.
#[derive(Deserialize, Serialize)]
pub struct Modified {
    pub qpn: u32,
    #[serde(rename = "type")]
    pub kind: QpType,
    pub state: Option<QpState>,
    /// Whether the attributes are those that the change of state takes.
    pub mask_fits: Option<bool>,
    /// If not, the one or two that are missing or too many.
    pub wrong_mask: Option<u32>,
}

#[derive(Deserialize, Serialize)]
pub struct Limits {
    /// Whether `CAP_IPC_LOCK` lifted `memlock`.
    pub ipc_lock: bool,
    /// One that was not set is absent.
    #[serde(flatten)]
    pub amounts: Amounts,
}

#[derive(Deserialize, Serialize)]
pub struct Refusal {
    /// Empty if it is not known.
    pub device: String,
    pub time_ns: u64,
    pub last_ns: u64,
    pub count: u64,
    pub verb: Verb,
    pub errno: i32,
    #[serde(flatten)]
    pub process: Process,
    /// The bytes that could not be pinned, if that is how it failed.
    pub not_pinned: Option<u64>,
    #[serde(default)]
    pub arguments: Arguments,
    pub path: Option<Route>,
    pub qp: Option<Modified>,
    pub limits: Limits,
    pub in_use: Amounts,
    /// After the last time: when any verb first succeeded, when this one did, and the process's end.
    pub went_on_ns: Option<u64>,
    pub granted_ns: Option<u64>,
    pub ended: Option<Ending>,
}

impl Refusal {
    pub fn argument(&self, name: &str) -> Option<u64> {
        self.arguments.amounts.get(name).copied()
    }

    pub fn limit(&self, name: &str) -> Option<u64> {
        self.limits.amounts.get(name).copied()
    }

    pub fn used(&self, name: &str) -> u64 {
        self.in_use.get(name).copied().unwrap_or(0)
    }
}
