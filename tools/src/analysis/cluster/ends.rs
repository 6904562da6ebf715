// SPDX-License-Identifier: GPL-2.0

//! What is known of each end of a connection.

use super::{clock::Certainty, pairing::Cluster};
use crate::{
    analysis::snapshot::{cause, Cause},
    model::{
        bundle::contents::Bundle,
        cluster::{Closure, End, Host, Life, Span},
        ring::{ring_name, Entry},
        snapshot::Facts,
        verbs::{QpState, QpType},
    },
};

/// Scripts depend on the names.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum EndState {
    Failed,
    Stuck,
    Live,
    Gone,
    Unknown,
}

/// What the records and the ring say of an end.
pub enum Condition<'a> {
    /// A record shows that it failed or is stuck.
    Troubled(&'a Facts, Cause),
    /// Only the ring shows that it failed.
    RingError(&'a Entry),
    Closed(Closure),
    /// Its last record shows no trouble.
    Live(&'a Facts, Cause),
    /// It has no record, and the ring shows neither a failure nor its end.
    Unrecorded,
}

impl<'a> Condition<'a> {
    fn of(life: &'a Life) -> Self {
        match (
            life.trouble(),
            life.ring_error(),
            life.closed(),
            life.facts(),
        ) {
            (Some(facts), ..) => Self::Troubled(facts, cause(facts)),
            (_, Some(entry), ..) => Self::RingError(entry),
            (.., Some((_, how)), _) => Self::Closed(how),
            (.., Some(facts)) => Self::Live(facts, cause(facts)),
            _ => Self::Unrecorded,
        }
    }

    pub fn state(&self) -> EndState {
        match self {
            Self::Troubled(_, cause) if cause.is_stuck() => EndState::Stuck,
            Self::Troubled(..) | Self::RingError(_) => EndState::Failed,
            Self::Closed(_) => EndState::Gone,
            Self::Live(..) | Self::Unrecorded => EndState::Live,
        }
    }

    /// Whether it means, or may mean, that its peer was silent.
    pub(super) fn is_unanswered(&self) -> bool {
        matches!(self, Self::Troubled(_, cause) if cause.is_unanswered())
    }
}

/// An end that a record or the ring tells of.
pub struct SeenEnd<'a> {
    pub end: End<'a>,
    pub condition: Condition<'a>,
}

impl<'a> SeenEnd<'a> {
    pub(super) fn of(end: End<'a>) -> Self {
        let condition = Condition::of(end.life);
        Self { end, condition }
    }
}

/// What the bundles show of a QP that neither a record nor the ring tells of.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Trace<'a> {
    /// No bundle is from a host with its address.
    NoBundle,
    /// Several hosts have its address.
    AmbiguousAddress,
    /// Its host's bundle seems older than the connection.
    BundleTooOld,
    /// Its host has booted since the connection was made.
    Rebooted,
    /// Its host lists it, but has no snapshots.
    Listed(Option<&'a QpState>),
    /// Its number now belongs to another QP.
    NumberReused,
    /// Its host lists every QP, and not this one.
    Absent,
    /// Its host's bundle has no whole list of QPs.
    NoList,
    /// Our end is known only from a log, which does not say enough to find it.
    Unidentified,
}

pub struct UnseenEnd<'a> {
    pub qpn: Option<u32>,
    pub host: Option<&'a Host>,
    pub device: Option<String>,
    pub trace: Trace<'a>,
}

impl<'a> UnseenEnd<'a> {
    /// Looks for the peer of an end for which no life was found.
    pub(super) fn peer_of(cluster: &Cluster<'a>, ours: End<'a>) -> Option<Self> {
        let facts = ours.life.facts()?;
        facts.destination().filter(|_| facts.kind != QpType::Ud)?;
        let mut owners = (cluster.owners(ours).into_iter())
            .filter_map(|(host, device)| Some((host, device, host.latest.as_ref()?)));
        let (host, device, trace) = match owners.next() {
            None => match cluster.owners(ours)[..] {
                [(host, _)] if host.is_only_logged() => (Some(host), None, Trace::NoBundle),
                _ => (None, None, Trace::NoBundle),
            },
            Some((host, ..)) if owners.any(|other| other.0.id != host.id) => {
                (None, None, Trace::AmbiguousAddress)
            }
            Some((host, device, _)) if ours.life.is_only_logged() => {
                (Some(host), device, Trace::Unidentified)
            }
            // The peer was on this host, in the boot of which there are only records.
            Some((host, device, _))
                if host.name == ours.host.name && ours.host.is_earlier_boot() =>
            {
                (Some(ours.host), device, Trace::NoList)
            }
            Some((host, device, _))
                if cluster.booted_since(host, ours) == Some(Certainty::Certain) =>
            {
                (Some(host), device, Trace::Rebooted)
            }
            Some((host, device, _)) if predates(cluster, host, ours, facts) => {
                (Some(host), device, Trace::BundleTooOld)
            }
            Some((host, device, bundle)) => (Some(host), device, in_list(bundle, device, facts)),
        };
        Some(Self {
            qpn: facts.dest_qpn,
            host,
            device: device.filter(|name| !name.is_empty()).map(Into::into),
            trace,
        })
    }
}

/// Whether a host's bundle seems to have been made before our end was connected.
fn predates(cluster: &Cluster, host: &Host, ours: End, facts: &Facts) -> bool {
    let connected = ours.host.at(Span::at(ours.life.connected_by(facts.iwarp)));
    let (gap, _) = cluster.clocks.later(connected, host.at(Span::at(host.now)));
    gap.high < 0 || (gap.low < 0 && host.now < ours.life.known_by())
}

/// Looks for the peer of `ours` among the QPs that a bundle lists.
fn in_list<'a>(bundle: &'a Bundle, device: Option<&str>, ours: &Facts) -> Trace<'a> {
    let listed = (bundle.listed.iter().flatten())
        .find(|qp| Some(qp.lqpn) == ours.dest_qpn && Some(&*ring_name(&qp.ifname)) == device);
    match listed {
        Some(qp) if qp.rqpn == Some(ours.qpn) && !bundle.all_live => {
            Trace::Listed(qp.state.as_ref())
        }
        Some(_) => Trace::NumberReused,
        // Its peer is likely to be of its kind, which is seen only if ib_qpsnap saw it being made.
        None if ours.unlisted || !ours.kind.is_one_to_one() => Trace::NoList,
        None if bundle.all_live || (bundle.listed.is_some() && !ours.iwarp) => Trace::Absent,
        None => Trace::NoList,
    }
}

pub enum OtherEnd<'a> {
    Seen(SeenEnd<'a>, Certainty),
    Unseen(UnseenEnd<'a>),
}

impl OtherEnd<'_> {
    pub fn state(&self) -> EndState {
        match self {
            Self::Seen(seen, _) => seen.condition.state(),
            Self::Unseen(unseen) => match unseen.trace {
                Trace::Listed(Some(QpState::Error)) => EndState::Failed,
                Trace::Listed(_) => EndState::Live,
                Trace::Rebooted | Trace::NumberReused | Trace::Absent => EndState::Gone,
                Trace::Unidentified => EndState::Unknown,
                Trace::NoBundle | Trace::AmbiguousAddress | Trace::BundleTooOld | Trace::NoList => {
                    EndState::Unknown
                }
            },
        }
    }

    /// How sure it is that the QP that was found, if any, is the other end.
    pub fn paired(&self) -> Option<Certainty> {
        match self {
            Self::Seen(_, certainty) => Some(*certainty),
            Self::Unseen(unseen) => {
                matches!(unseen.trace, Trace::Listed(_)).then_some(Certainty::Likely)
            }
        }
    }
}
