// SPDX-License-Identifier: GPL-2.0

//! A queue pair's settings, and where it sends.

use crate::model::{
    network::is_link_local,
    verbs::{ack_timeout_ns, GidType},
};
use serde::Deserialize;
use std::fmt;

/// Fields of `struct ib_qp_attr`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attributes {
    /// Whether the driver was asked. If not, these are as the modify calls gave them.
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
    pub pkey_index: Option<u16>,
    pub context: Option<String>,
}

impl Attributes {
    /// Returns how long the sender tries in all before it gives up.
    pub fn retry_budget_ns(&self) -> Option<u64> {
        Some(ack_timeout_ns(self.timeout?)? * (u64::from(self.retry_cnt?) + 1))
    }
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
    pub gid_type: Option<GidType>,
    pub netdev: Option<String>,
    /// Whether the source address has left the GID table.
    pub source_gone: bool,
    pub traffic_class: Option<u8>,
    pub flow_label: Option<u32>,
    pub hop_limit: Option<u8>,
    pub service_level: Option<u8>,
}

impl Path {
    /// Returns the destination as commands take it: a link-local one with its interface.
    pub fn target(&self) -> Option<String> {
        let address = self.destination.as_ref()?;
        let scoped = address.parse().is_ok_and(is_link_local);
        Some(match self.netdev.as_ref().filter(|_| scoped) {
            Some(netdev) => format!("{address}%{netdev}"),
            None => address.clone(),
        })
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Destination {
    /// A GID or an IP address, as the record has it.
    Address(String),
    Lid(u16),
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Address(address) => f.write_str(address),
            Self::Lid(lid) => write!(f, "LID {lid}"),
        }
    }
}

/// A connection's other end, as far as this end knows it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Peer {
    pub destination: Option<Destination>,
    /// The TCP port, on iWARP.
    pub port: Option<u16>,
    pub qpn: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_one_try_more_than_the_retries() {
        let with = |timeout| Attributes {
            timeout: Some(timeout),
            retry_cnt: Some(2),
            ..Attributes::default()
        };
        assert_eq!(with(14).retry_budget_ns(), Some(201_326_592));
        assert_eq!(with(0).retry_budget_ns(), None);
    }
}
