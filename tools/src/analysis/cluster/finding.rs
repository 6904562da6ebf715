// SPDX-License-Identifier: GPL-2.0

//! What every kind of finding has in common: a place, a time and a cause.

use super::{
    clock::Clocks,
    connection::Connection,
    ends::{Condition, OtherEnd, SeenEnd},
    exits::Departure,
    incidents::{ConnectFailure, Incident, Occurrence},
    refused::Refused,
    root_cause::RootCause,
    timeline::{self, TimedEntry},
};
use crate::{
    analysis::{
        history::{ExitCause, Holding, PortLoss, RefusalCause},
        snapshot::{is_still_stuck, Cause},
    },
    model::{
        cluster::{End, Host, Moment, Ns, Span},
        history::MadTimeout,
        log::Logged,
    },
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
    Refusal(Box<Refused<'a>>),
    Exit(Departure<'a>),
    /// A process that is connected, and cannot run.
    Stopped(Holding<'a>),
    Counters(PortLoss<'a>),
    MadTimeout(&'a MadTimeout),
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
    #[strum(to_string = "{0}")]
    Refusal(RefusalCause),
    #[strum(to_string = "{0}")]
    Exit(ExitCause),
    #[strum(to_string = "{0}")]
    Loss(&'static str),
    MadTimeout,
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
            qpn: ours.life.number(),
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

    /// `time` is on the host's clock.
    pub(super) fn of_host(
        clocks: &Clocks,
        host: &'a Host,
        device: &'a str,
        time: Ns,
        count: u64,
        kind: Kind<'a>,
    ) -> Self {
        Self {
            host,
            device,
            qpn: None,
            when: Span::at(time),
            time: clocks.corrected(host.id, time),
            count,
            kind,
            timeline: Vec::new(),
        }
    }

    /// The line of a log that is all there is of its first end.
    pub fn only_logged(&self) -> Option<&Logged> {
        match &self.kind {
            Kind::Connection(connection) => connection.ours.end.life.facts()?.only_logged(),
            _ => None,
        }
    }

    pub fn cause(&self) -> FindingCause {
        match &self.kind {
            Kind::Connection(connection) => {
                FindingCause::of_end(&connection.ours.condition).unwrap_or(FindingCause::QpError)
            }
            Kind::Incident(incident) => FindingCause::of_incident(incident),
            Kind::Refusal(refused) => FindingCause::Refusal(refused.cause),
            Kind::Exit(departure) => FindingCause::Exit(ExitCause::of(&departure.exit().ended)),
            Kind::Stopped(_) => FindingCause::Recorded(&Cause::ProcessStopped),
            Kind::Counters(loss) => FindingCause::Loss(loss.cause()),
            Kind::MadTimeout(_) => FindingCause::MadTimeout,
        }
    }

    fn connection(&self) -> Option<&Connection<'a>> {
        match &self.kind {
            Kind::Connection(connection) => Some(connection),
            _ => None,
        }
    }

    /// Returns the ends of its connection that a record or the ring tells of.
    pub(super) fn ends(&self) -> impl Iterator<Item = &SeenEnd<'a>> {
        self.connection().into_iter().flat_map(|connection| {
            let theirs = match &connection.theirs {
                Some(OtherEnd::Seen(theirs, _)) => Some(theirs),
                _ => None,
            };
            [&connection.ours].into_iter().chain(theirs)
        })
    }

    pub fn root_causes(&self) -> &[RootCause<'a>] {
        self.connection().map_or(&[], |one| &one.root_causes)
    }

    /// Returns the cgroups of the processes that it is about, its own first.
    pub fn cgroups(&self) -> impl Iterator<Item = &'a str> + '_ {
        let process = match &self.kind {
            Kind::Refusal(refused) => Some(&refused.refusal.process),
            Kind::Exit(departure) => Some(&departure.exit().process),
            Kind::Stopped(holding) => Some(&holding.owner.process),
            _ => None,
        };
        let owners = self.ends().filter_map(|seen| seen.end.life.facts());
        let cgroups = owners.map(|facts| &facts.owner.cgroup);
        (cgroups.chain(process.map(|process| &process.cgroup))).filter_map(Option::as_deref)
    }

    /// From its first time to its last, on its host's clock.
    pub(super) fn span(&self) -> Span {
        let mut records = self.ends().filter_map(|seen| seen.end.life.trouble());
        let high = match &self.kind {
            Kind::Refusal(refused) => self.host.time(refused.refusal.last_ns),
            Kind::Counters(loss) => self.host.time(loss.rise.last_ns),
            Kind::MadTimeout(timeout) => self.host.time(timeout.last_ns),
            _ if records.any(|facts| facts.id == 0 || is_still_stuck(facts)) => self.host.now,
            _ => self.when.high,
        };
        let (low, high) = (self.when.low, high.max(self.when.high));
        Span { low, high }
    }

    pub(super) fn moment(&self) -> Moment {
        self.host.at(self.when)
    }
}
