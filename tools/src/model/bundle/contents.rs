// SPDX-License-Identifier: GPL-2.0

//! What `explain` keeps of one bundle.

use super::format::Manifest;
use crate::model::{
    history::History,
    named::named,
    network::{is_link_local, Interface, Namespace},
    panic::Panic,
    ring::Entry,
    snapshot::{Facts, Status},
    verbs::QpState,
};
use foldhash::HashSet;
use serde::Deserialize;
use std::net::IpAddr;

pub struct Bundle {
    pub file: String,
    pub manifest: Manifest,
    /// The kernel's records, and those of the live QPs, which have the ID 0.
    pub records: Vec<Facts>,
    /// The records from disk, which may be of earlier boots.
    pub saved: Vec<Facts>,
    /// Those that ended earlier boots.
    pub panics: Vec<Panic>,
    /// The ID and the time of each record that the kernel still held.
    pub held: HashSet<(u64, u64)>,
    /// Whether every live QP has a record.
    pub all_live: bool,
    pub listed: Option<Vec<ListedQp>>,
    /// The ring, less the data path.
    pub entries: Vec<Entry>,
    pub ports: Vec<Port>,
    pub interfaces: Vec<Interface>,
    pub namespaces: Vec<Namespace>,
    pub history: History,
    pub losses: Vec<Loss>,
}

impl Bundle {
    /// Whether ib_qpsnap was loaded, and recording failures.
    pub fn was_recording(&self) -> bool {
        (self.losses.iter()).any(|loss| matches!(loss, Loss::Records(status) if status.level != 0))
    }
}

/// What the modules lost, or what could not be read of a bundle.
pub enum Loss {
    /// The manifest names a file that is not there.
    Removed {
        path: String,
    },
    Empty {
        path: String,
    },
    Unreadable {
        path: &'static str,
        error: String,
    },
    /// The rest of the file has been read.
    Partial {
        path: String,
        error: String,
    },
    DamagedRecords {
        path: String,
        count: u64,
        first_error: String,
    },
    /// The status of ib_qpsnap, which counts the records that it lost, if any.
    Records(Status),
    /// The count is as the file has it.
    LiveOmitted {
        count: String,
    },
    /// The ring's times cannot be related to those of the records.
    RingWithoutOrigin,
    DamagedRingLines(u64),
    RingOverwritten(u64),
}

/// A line of `rdma -j resource show qp`.
#[derive(Deserialize)]
pub struct ListedQp {
    pub ifname: String,
    pub lqpn: u32,
    pub rqpn: Option<u32>,
    pub state: Option<QpState>,
}

named! {
    /// `enum ib_port_state`.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    PortState { Nop, Down, Init, Armed, Active, ActiveDefer, }
}

/// An entry of a RoCE port's GID table.
#[derive(Clone, Debug, PartialEq)]
pub struct Gid {
    pub index: u32,
    pub address: IpAddr,
    pub roce_v2: bool,
    pub netdev: Option<String>,
}

impl Gid {
    /// Whether its packets can cross a router.
    pub fn is_routable(&self) -> bool {
        self.roce_v2 && !is_link_local(self.address)
    }

    /// Returns the one to choose: the first that routes, and of those IPv4 before IPv6.
    pub fn best<'a>(gids: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        let routable = gids.into_iter().filter(|gid| gid.is_routable());
        routable.min_by_key(|gid| (gid.address.is_ipv6(), gid.index))
    }
}

/// A device's port, as sysfs showed it.
#[derive(Default)]
pub struct Port {
    pub device: String,
    pub number: u32,
    pub state: Option<PortState>,
    pub gids: Vec<IpAddr>,
    /// On RoCE, the entries that those are of.
    pub gid_table: Vec<Gid>,
    /// 0 if it has none.
    pub lid: u16,
    /// The LID mask count.
    pub lmc: Option<u32>,
    /// Those that are not 0, by name.
    pub counters: Vec<(String, u64)>,
}

impl Port {
    /// Returns its own LID, and those after it that it answers to as well.
    pub fn lids(&self) -> impl Iterator<Item = u16> {
        let lmc = self.lmc.filter(|_| self.lid != 0);
        (self.lid..=u16::MAX).take(lmc.map_or(0, |lmc| 1 << lmc.min(7)))
    }
}
