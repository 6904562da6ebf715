// SPDX-License-Identifier: GPL-2.0

//! One origin of failures, and how sure it is.

use crate::model::{
    cluster::{HostId, Ns},
    snapshot::Facts,
};
use std::{fmt, net::IpAddr};

pub struct Verdict {
    pub reason: Reason,
    pub confidence: Confidence,
    /// Never empty.
    pub culprits: Vec<Culprit>,
    /// When it began, on the reference's clock.
    pub time: Ns,
    /// Indices of the findings that show it. Never empty; the most telling comes first.
    pub findings: Vec<usize>,
    /// Indices of the findings that it led to.
    pub followers: Vec<(usize, Sequel)>,
    pub witnesses: Witnesses,
    pub doubts: Vec<Doubt>,
    /// Whether it is only another reading of the failure that an earlier verdict is about.
    pub alternative: bool,
}

/// Scripts depend on the names.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Confidence {
    /// The evidence does not decide.
    Low,
    Medium,
    High,
}

/// Scripts depend on the names, which `Documentation/culprit.rst` lists.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// The first finding is its exit.
    ProcessDied,
    ProcessStopped,
    /// It stopped answering, and no bundle is from there.
    HostSilent,
    Rebooted,
    /// Its QPs went while they were in use, and no failure there came before.
    QpsClosed,
    PortDown,
    /// Its QPs were there, but its peers did not reach them, or the other way round.
    Unreachable,
    /// The device of one name, on many hosts.
    Rail,
    CutOff,
    /// With two culprits, the direction is the first one's.
    OneWay(Direction),
    /// With two culprits, the values are the first one's and the second one's.
    Setting {
        setting: Setting,
        own: String,
        others: String,
    },
    /// Paths fail that have no host in common.
    Path,
    /// The first finding has a cause of its own.
    Finding,
}

/// Which packets of a host are lost.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Direction {
    Inbound,
    Outbound,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Setting {
    GidType,
    PathMtu,
    InterfaceMtu,
    TrafficClass,
    ServiceLevel,
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Address {
    Ip(IpAddr),
    Lid(u16),
}

impl Address {
    /// Returns where a QP sends to.
    pub fn of_peer(facts: &Facts) -> Option<Self> {
        match &facts.path.destination {
            Some(address) => address.parse().ok().map(Self::Ip),
            None => facts.path.dlid.map(Self::Lid),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Lid(lid) => write!(f, "LID {lid}"),
        }
    }
}

/// A rail has only a device.
#[derive(Clone, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Culprit {
    pub host: Option<HostId>,
    pub address: Option<Address>,
    pub device: Option<String>,
}

/// The hosts that lost connections to the culprits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Witnesses {
    pub hosts: usize,
    /// Those for which it was the first failure.
    pub first: usize,
    /// So many of them failed within `spread`.
    pub together: usize,
    pub spread: Ns,
    /// The connections of which it is certain what had become of the other end.
    pub proven: usize,
}

/// How a finding followed from a verdict's. Scripts depend on the names.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Sequel {
    /// The peer had given up by then.
    PeerAborted,
    /// The peer stopped answering later, and there is no bundle of that boot.
    PeerUnseen,
    /// The launcher ended it, or it gave up waiting.
    Ended,
    Later,
}

/// What keeps a verdict from high confidence.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Doubt {
    /// Only one host tells of it.
    OneWitness,
    /// It may have given up on a peer that the few witnesses were not connected to.
    FewWitnesses,
    /// No peer has a bundle, so they may all have ended.
    PeersUnseen,
    /// Nothing dates the end of the other ends' QPs beyond doubt.
    Undated,
    /// Something else may have come first.
    Order,
    /// A clock that is ahead would look the same.
    BootOrClock,
    /// The fault may be at either end, or between them.
    EitherEnd,
    /// So few answers were lost that they may have been under way as both directions failed.
    InFlight,
    /// Other paths failed too.
    Pattern,
    /// Hosts may differ in this setting without harm.
    Harmless,
    /// The witnesses lost records, which may have shown an earlier failure.
    LostRecords,
    /// Other hosts of the job sent no bundle, and one of those may have failed earlier.
    MissingBundles,
    /// The process was asked to end.
    Requested,
    /// Many processes ended alike and at once.
    Crowd,
    /// Another QP may be the true other end.
    Unpaired,
    /// Only the ring tells of it.
    Unrecorded,
    /// It rests on lines of a log that have no time.
    NoTimes,
}

#[cfg(test)]
mod tests {
    use super::Reason;
    use strum::VariantNames;

    #[test]
    fn the_manual_lists_every_reason() {
        let manual = include_str!("../../../../../Documentation/culprit.rst");
        let is_unlisted = |name: &&&str| !manual.contains(&format!("\n``{name}``"));
        // That one stands for other names.
        assert!(Reason::VARIANTS.iter().filter(is_unlisted).eq(&["finding"]));
    }
}
