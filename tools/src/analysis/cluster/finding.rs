// SPDX-License-Identifier: GPL-2.0

//! What every kind of finding has in common: a place, a time and a cause.

use super::{
    clock::Clocks,
    connection::Connection,
    ends::{Condition, OtherEnd},
    incidents::{ConnectFailure, Incident, Occurrence},
    timeline::{self, TimedEntry},
};
use crate::{
    analysis::snapshot::Cause,
    model::cluster::{End, Host, Moment, Ns, Span},
};

pub struct Finding<'a> {
    pub host: &'a Host,
    /// Empty for a connection that had no device yet.
    pub device: &'a str,
    pub qpn: Option<u32>,
    /// On its host's clock.
    pub when: Span,
    /// The latest that it can have been, on the reference's clock.
    pub time: Ns,
    pub count: u64,
    pub kind: Kind<'a>,
    pub timeline: Vec<TimedEntry<'a>>,
}

pub enum Kind<'a> {
    Connection(Box<Connection<'a>>),
    Incident(Incident<'a>),
}

/// Scripts depend on the names, which `Documentation/bundle.rst` lists.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum FindingCause<'a> {
    #[strum(to_string = "{0}")]
    Recorded(&'a Cause),
    /// A QP failed, and there is no snapshot of it.
    QpError,
    NeighbourUnresolved,
    ModifyFailed,
    ConnectRejected,
    ConnectUnreachable,
    ConnectError,
    AddressUnresolved,
    RouteUnresolved,
    PortDown,
    DeviceFatal,
}

impl<'a> FindingCause<'a> {
    /// Returns why an end failed or is stuck, if it is so.
    pub fn of_end(condition: &'a Condition) -> Option<Self> {
        match condition {
            Condition::Troubled(_, cause) => Some(Self::Recorded(cause)),
            Condition::RingError(_) => Some(Self::QpError),
            Condition::Closed(_) | Condition::Live(..) | Condition::Unrecorded => None,
        }
    }

    fn of_incident(incident: &Incident) -> Self {
        match incident {
            Incident::ModifyFailed {
                neighbour: Some(_), ..
            } => Self::NeighbourUnresolved,
            Incident::ModifyFailed { .. } => Self::ModifyFailed,
            Incident::ConnectFailed { failure, .. } => match failure {
                ConnectFailure::Rejected => Self::ConnectRejected,
                ConnectFailure::Unreachable => Self::ConnectUnreachable,
                ConnectFailure::SetUp => Self::ConnectError,
                ConnectFailure::Address => Self::AddressUnresolved,
                ConnectFailure::Route => Self::RouteUnresolved,
            },
            Incident::PortDown { .. } => Self::PortDown,
            Incident::DeviceFatal => Self::DeviceFatal,
        }
    }
}

impl<'a> Finding<'a> {
    pub(super) fn of_connection(clocks: &Clocks, connection: Connection<'a>) -> Self {
        let (ours, when) = (connection.ours.end, connection.failed);
        let mut ends = vec![(ours, when.high)];
        if let Some(OtherEnd::Seen(theirs, _)) = &connection.theirs {
            let time = clocks.translated(ours.host.id, theirs.end.host.id, when.high);
            ends.push((theirs.end, time));
        }
        Self {
            host: ours.host,
            device: ours.device(),
            qpn: Some(ours.life.qpn),
            when,
            time: clocks.corrected(ours.host.id, when.high),
            count: 1,
            kind: Kind::Connection(connection.into()),
            timeline: timeline::merge(clocks, ends),
        }
    }

    pub(super) fn of_incident(clocks: &Clocks, host: &'a Host, occurrence: Occurrence<'a>) -> Self {
        let Occurrence {
            incident,
            entry,
            life,
            count,
        } = occurrence;
        let time = host.time(entry.time_ns);
        Self {
            host,
            device: &entry.device,
            qpn: entry.qpn(),
            when: Span::at(time),
            time: clocks.corrected(host.id, time),
            count,
            kind: Kind::Incident(incident),
            timeline: timeline::merge(clocks, life.map(|life| (End { host, life }, time))),
        }
    }

    pub fn cause(&self) -> FindingCause {
        match &self.kind {
            Kind::Connection(connection) => {
                FindingCause::of_end(&connection.ours.condition).unwrap_or(FindingCause::QpError)
            }
            Kind::Incident(incident) => FindingCause::of_incident(incident),
        }
    }

    pub(super) fn moment(&self) -> Moment {
        self.host.at(self.when)
    }
}
