// SPDX-License-Identifier: GPL-2.0

//! Failures that only the ring tells of: connections that were never made, and ports that went down.

use crate::model::{
    cluster::{Host, Life},
    ring::{Entry, Event, Subject},
    verbs::{AsyncEvent, CmEvent, QpState},
};
use foldhash::HashMap;
use std::net::IpAddr;

/// The events of `rdma_cm` that end an attempt to connect.
const CONNECT_FAILURES: [(CmEvent, ConnectFailure); 5] = [
    (CmEvent::Rejected, ConnectFailure::Rejected),
    (CmEvent::Unreachable, ConnectFailure::Unreachable),
    (CmEvent::ConnectError, ConnectFailure::SetUp),
    (CmEvent::AddrError, ConnectFailure::Address),
    (CmEvent::RouteError, ConnectFailure::Route),
];

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum ConnectFailure {
    Rejected,
    Unreachable,
    SetUp,
    /// The address did not resolve.
    Address,
    /// The route did not resolve.
    Route,
}

/// A `reason` is the kernel's own wording, which is only to be shown.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Incident<'a> {
    ModifyFailed {
        /// `None` if the call was to leave the state as it is.
        state: Option<&'a QpState>,
        errno: i32,
        reason: Option<&'a str>,
        /// The address that did not resolve, if that is the reason.
        neighbour: Option<IpAddr>,
    },
    ConnectFailed {
        failure: ConnectFailure,
        event: &'a CmEvent,
        status: i32,
        reason: Option<&'a str>,
        remote_port: Option<u16>,
    },
    PortDown {
        port: Option<u32>,
    },
    DeviceFatal,
}

/// What to check after an incident.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Remedy {
    FindRoute(IpAddr),
    CompareAttributes,
    FindListener,
    ProbePath,
    InspectLink,
    ReadKernelLog,
}

impl<'a> Incident<'a> {
    fn of(entry: &'a Entry) -> Option<Self> {
        Some(match &*entry.event {
            Event::ModifyFailed {
                state,
                errno,
                reason,
                neighbour,
            } => Self::ModifyFailed {
                state: state.as_ref(),
                errno: *errno,
                reason: reason.as_deref(),
                neighbour: *neighbour,
            },
            Event::Cm {
                event,
                status,
                reason,
            } => Self::ConnectFailed {
                failure: CONNECT_FAILURES.iter().find(|known| known.0 == *event)?.1,
                event,
                status: *status,
                reason: reason.as_deref(),
                remote_port: entry.ports.map(|ports| ports.1).filter(|&port| port != 0),
            },
            Event::Async(AsyncEvent::PortErr) => Self::PortDown {
                port: match entry.subject {
                    Subject::Port(port) => Some(port),
                    _ => None,
                },
            },
            Event::Async(AsyncEvent::DeviceFatal) => Self::DeviceFatal,
            _ => return None,
        })
    }

    pub fn remedy(&self) -> Remedy {
        match *self {
            Self::ModifyFailed { neighbour, .. } => {
                neighbour.map_or(Remedy::CompareAttributes, Remedy::FindRoute)
            }
            Self::ConnectFailed {
                failure: ConnectFailure::Rejected,
                ..
            } => Remedy::FindListener,
            Self::ConnectFailed { .. } => Remedy::ProbePath,
            Self::PortDown { .. } => Remedy::InspectLink,
            Self::DeviceFatal => Remedy::ReadKernelLog,
        }
    }
}

/// An incident on one device, where it was first seen, and how often.
pub struct Occurrence<'a> {
    pub incident: Incident<'a>,
    pub entry: &'a Entry,
    pub life: Option<&'a Life>,
    pub count: u64,
}

/// The same failure again and again, as when a client keeps trying, is given once.
pub fn of_host(host: &Host) -> Vec<Occurrence> {
    let of_qps = (host.lives.iter())
        .flat_map(|life| life.entries.iter().map(move |entry| (entry, Some(life))));
    let of_devices = host.entries.values().flatten().map(|entry| (entry, None));
    let mut all = Vec::from_iter(of_qps.chain(of_devices).filter_map(|(entry, life)| {
        Some(Occurrence {
            incident: Incident::of(entry)?,
            entry,
            life,
            count: 1,
        })
    }));
    all.sort_by_key(|one| (one.entry.time_ns, &one.entry.device));

    let (mut distinct, mut places) = (Vec::<Occurrence>::new(), HashMap::default());
    for one in all {
        let place = places.entry((&one.entry.device, one.incident));
        let place = *place.or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some(first) => first.count += 1,
            None => distinct.push(one),
        }
    }
    distinct
}
