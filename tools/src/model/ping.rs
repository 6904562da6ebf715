// SPDX-License-Identifier: GPL-2.0

//! What a ping measures, and what can be found about a path.

use super::verbs::QpState;
use serde::Serialize;
use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};
use strum::IntoStaticStr;

/// One end of a path. A GID is an IPv6 address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Address {
    Ip(IpAddr),
    Lid(u16),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Lid(lid) => write!(f, "LID {lid}"),
        }
    }
}

/// What a fabric may choose a path or a queue by, besides the addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flow {
    pub traffic_class: u8,
    pub flow_label: u32,
    pub service_level: u8,
}

/// What a global route header is made from.
#[derive(Clone, Copy)]
pub struct Global {
    /// That of our own GID.
    pub gid_index: u8,
    pub destination: Ipv6Addr,
}

/// The way from a local port to a peer.
#[derive(Clone)]
pub struct Path {
    pub device: String,
    pub port: u8,
    pub source: Address,
    pub destination: Address,
    /// The peer's, on InfiniBand.
    pub lid: Option<u16>,
    /// InfiniBand needs this only to leave the subnet.
    pub global: Option<Global>,
    pub flow: Flow,
    pub hop_limit: u8,
    pub pkey_index: u16,
    /// What the port has at that index, if that has been looked up.
    pub pkey: Option<u16>,
}

/// Round-trip times, in microseconds.
#[derive(Debug, PartialEq, Serialize)]
pub struct Times {
    pub min: f64,
    pub median: f64,
    pub p99: f64,
    pub max: f64,
}

/// The status of a MAD that refuses a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Refusal {
    pub status: u16,
    /// Whether it shows that no ib_pingd serves the request there.
    pub no_agent: bool,
}

/// What became of a run of pings.
#[derive(Debug, Default)]
pub struct Summary {
    /// The name in the last reply.
    pub name: Option<String>,
    pub sent: u64,
    pub received: u64,
    pub rtt_us: Option<Times>,
    pub refused: u64,
    pub last_refusal: Option<Refusal>,
    pub refused_rtt_us: Option<Times>,
    pub late: u64,
    pub duplicates: u64,
    /// Datagrams that answered no request of ours.
    pub ignored: u64,
}

impl Summary {
    /// Whether no request got a reply in time, or a refusal.
    pub fn is_silent(&self) -> bool {
        self.received == 0 && self.refused == 0
    }
}

/// What became of the request with a sequence number.
#[derive(Debug, PartialEq)]
pub enum Event {
    Pong(u64, String, Duration),
    Refused(u64, Refusal),
    Overdue(u64),
}

impl Event {
    pub fn sequence(&self) -> u64 {
        let (Self::Pong(sequence, ..) | Self::Refused(sequence, _) | Self::Overdue(sequence)) =
            self;
        *sequence
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// On the way there, and perhaps on the way back too.
    Request,
    Reply,
}

/// The result of a sweep, in bytes of payload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    pub largest_ok: usize,
    pub port_mtu: usize,
    pub peer_mtu: usize,
    /// Where the next size up is lost; `None` if all that was tried gets through.
    pub lost_on: Option<Direction>,
}

impl Sizes {
    /// Returns the largest path MTU that a QP can use.
    pub fn largest_mtu(&self) -> Option<usize> {
        let mut mtus = [4096, 2048, 1024, 512, 256].into_iter();
        mtus.find(|&mtu| mtu <= self.largest_ok)
    }
}

/// The QP whose path is probed.
pub struct Like {
    pub snapshot: u64,
    pub mtu: Option<u32>,
    /// After silence: whether pings pass with no class, flow label or service level.
    pub default_passes: Option<bool>,
}

/// All that was measured of one target.
#[derive(Default)]
pub struct Probe {
    pub target: String,
    /// What was asked for. The path has what was used.
    pub flow: Flow,
    pub path: Option<Path>,
    pub summary: Summary,
    pub sizes: Option<Sizes>,
    pub like: Option<Like>,
    /// Each traffic class that was tried, and whether it got an answer.
    pub classes: Vec<(u8, bool)>,
    /// What ended it early.
    pub cut_short: Option<Finding>,
}

/// Why a peer that answers pings could not be swept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EchoFault {
    QueryUnanswered,
    NoQp,
    SmallProbesLost,
}

/// Something that is amiss with a path, or that kept it from being tried.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    NoRoute {
        to: Address,
    },
    PortInactive {
        device: String,
        port: u8,
    },
    /// The subnet administrator knows no path.
    NoPathRecord {
        administrator: Address,
        to: Address,
    },
    AdministratorSilent {
        administrator: Address,
        to: Address,
    },
    /// The port is not in the partition that was asked for, or that the path is in.
    NotInPartition {
        device: String,
        port: u8,
        pkey: u16,
    },
    /// The port no longer has the address that a recorded QP sent from.
    SourceGone {
        address: Option<String>,
        device: String,
        port: u8,
    },
    NoNeighbour {
        host: Address,
    },
    NoReply {
        host: Address,
        infiniband: bool,
    },
    LateReplies {
        host: Address,
    },
    /// Pings pass, but not with this flow.
    FlowLost {
        host: Address,
        flow: Flow,
    },
    /// Pings pass in some traffic classes, and not in others.
    ClassesLost {
        host: Address,
        passing: Vec<u8>,
        lost: Vec<u8>,
    },
    /// The target is a port of this host, which rxe has left without a QP1.
    Qp1Failed {
        device: String,
        netdev: Option<String>,
    },
    Refused {
        host: Address,
        refusal: Refusal,
    },
    NoEcho {
        host: Address,
        fault: EchoFault,
    },
    /// A hop takes less than both ports do.
    LargePayloadsLost {
        host: Address,
        direction: Direction,
        sizes: Sizes,
    },
    PortMtusDiffer {
        host: Address,
        ours: usize,
        theirs: usize,
    },
    /// A port takes less than a recorded QP used.
    MtuShrank,
    Interrupted,
    /// Pings pass, and this error of the set-up kept larger probes from being sent.
    SweepNotTried(String),
    /// This error of the call or the set-up befell one of several targets.
    NotTried(String),
}

/// The kind of a result, as scripts see it.
#[derive(Clone, Copy, Debug, IntoStaticStr, PartialEq)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Replied,
    Silence,
    NoRoute,
    /// The next hop has no link-layer address, so nothing was sent.
    NoNeighbour,
    /// The host's MAD core answered, for want of an agent.
    NoPingd,
    /// The host answered with another error status.
    Refused,
    /// Pings pass, but there is no echo QP that answers.
    NoEcho,
    /// Pings pass, but not all sizes.
    SizeLimited,
    Interrupted,
    /// One of several targets could not be tried.
    Error,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Finding {
    /// The finding for requests along `path` that got no answer at all.
    pub fn no_reply(path: &Path) -> Self {
        Self::NoReply {
            host: path.destination,
            infiniband: path.lid.is_some(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self::NoRoute { .. }
            | Self::PortInactive { .. }
            | Self::NoPathRecord { .. }
            | Self::AdministratorSilent { .. }
            | Self::NotInPartition { .. }
            | Self::SourceGone { .. } => Outcome::NoRoute,
            Self::NoNeighbour { .. } => Outcome::NoNeighbour,
            Self::NoReply { .. }
            | Self::LateReplies { .. }
            | Self::FlowLost { .. }
            | Self::ClassesLost { .. }
            | Self::Qp1Failed { .. } => Outcome::Silence,
            Self::Refused { refusal, .. } if refusal.no_agent => Outcome::NoPingd,
            Self::Refused { .. } => Outcome::Refused,
            Self::NoEcho { .. } => Outcome::NoEcho,
            Self::LargePayloadsLost { .. } | Self::MtuShrank => Outcome::SizeLimited,
            Self::PortMtusDiffer { .. } | Self::SweepNotTried(_) => Outcome::Replied,
            Self::Interrupted => Outcome::Interrupted,
            Self::NotTried(_) => Outcome::Error,
        }
    }
}

/// A queue pair that exists.
#[derive(Debug, PartialEq)]
pub struct LiveQp {
    /// `None` if its driver cannot be asked.
    pub state: Option<QpState>,
    /// 0 if it has none yet.
    pub mtu: u32,
    pub dest_qpn: u32,
}

/// What a peer says of its end of a connection.
#[derive(Debug, PartialEq)]
pub struct QpInfo {
    /// Whether it takes such questions, and whether it has records to look into.
    pub enabled: bool,
    pub recording: bool,
    /// `None` if it cannot tell whether the QP is there.
    pub live: Option<Option<LiveQp>>,
    /// `key=value` words from its record; none if it has no record.
    pub facts: String,
}
