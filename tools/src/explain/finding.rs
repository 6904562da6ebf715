// SPDX-License-Identifier: GPL-2.0

//! The result. Its JSON is these types as they are; `Documentation/bundle-format.rst` describes it.

use super::{
    clock::{Ns, Span},
    connection, incidents,
    order::{self, Certainty, Order},
    pairing::{End, Fabric},
    ring::Event,
};
use crate::{model::bundle::format::Item, snap::units};
use serde::Serialize;

const FORMAT: &str = "rdmadiag-explanation";
const VERSION: u64 = 1;
/// The events that are shown of each end: its QP's, and its device's before and after the failure.
const OWN_EVENTS: usize = 6;
const DEVICE_EVENTS: (usize, usize) = (6, 2);

#[derive(Serialize)]
pub struct Explanation<'a> {
    format: &'static str,
    version: u64,
    pub hosts: Vec<HostSummary<'a>>,
    /// How sure it is that the first finding is the earliest.
    pub first: Option<First>,
    pub findings: Vec<Finding<'a>>,
    refused: &'a [String],
}

#[derive(Serialize)]
pub struct HostSummary<'a> {
    pub host: &'a str,
    pub files: &'a [String],
    pub kernel: Option<&'a str>,
    pub time: String,
    pub clock: Option<Clock<'a>>,
    pub gaps: Vec<&'a Item>,
    pub losses: &'a [String],
    pub notes: Vec<String>,
}

/// How far a host's clock is ahead of the one that times are given in.
#[derive(Serialize)]
pub struct Clock<'a> {
    pub reference: &'a str,
    pub ahead_ms: f64,
    pub low_ms: f64,
    pub high_ms: f64,
    pub certainty: Certainty,
}

#[derive(Serialize)]
pub struct First {
    pub certainty: Certainty,
    /// The other findings that may be earlier.
    pub rivals: usize,
}

#[derive(Default, Serialize)]
pub struct Finding<'a> {
    pub time: String,
    pub host: &'a str,
    pub device: &'a str,
    pub qpn: Option<u32>,
    pub cause: String,
    pub explanation: String,
    pub count: u64,
    pub ends: Vec<EndSummary<'a>>,
    pub order: Option<Order>,
    pub disagreements: Vec<Remark>,
    pub suggestions: Vec<Remark>,
    pub next: Vec<String>,
    pub timeline: Vec<Line<'a>>,
    /// The host, and the time on its clock.
    #[serde(skip)]
    pub when: Option<(usize, Span)>,
}

#[derive(Default, Serialize)]
pub struct EndSummary<'a> {
    pub host: Option<&'a str>,
    pub device: Option<&'a str>,
    pub qpn: Option<u32>,
    pub address: Option<String>,
    pub state: &'static str,
    /// How sure it is that this is the other end.
    pub paired: Option<Certainty>,
    pub id: Option<u64>,
    pub user: Option<bool>,
    pub owner: Option<String>,
    pub first_error: Option<FirstError<'a>>,
    pub cause: Option<String>,
    pub explanation: String,
}

#[derive(Serialize)]
pub struct FirstError<'a> {
    pub status: u32,
    pub name: &'a str,
    pub wr_id: Option<u64>,
    pub opcode: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Remark {
    /// A stable short name.
    pub what: &'static str,
    pub text: String,
    /// A command that would settle it, and where to run that.
    pub command: Option<String>,
    pub host: Option<String>,
}

impl Remark {
    pub fn new(what: &'static str, text: impl Into<String>) -> Self {
        let (text, command, host) = (text.into(), None, None);
        Self {
            what,
            text,
            command,
            host,
        }
    }

    pub fn run(self, host: &str, command: String) -> Self {
        let (command, host) = (Some(command), Some(host.into()));
        Self {
            command,
            host,
            ..self
        }
    }
}

#[derive(Serialize)]
pub struct Line<'a> {
    pub time: String,
    pub host: &'a str,
    pub message: String,
}

pub fn time(wall: Ns) -> String {
    units::time(wall.clamp(0, u64::MAX.into()) as u64)
}

/// Merges the last events of some ends and of their devices. Each comes with the time of interest.
pub fn timeline<'a>(fabric: &Fabric<'a>, ends: &[(End<'a>, Ns)]) -> Vec<Line<'a>> {
    let mut events = Vec::<(Ns, usize, &Event)>::new();
    for &(End { host: index, life }, moment) in ends {
        let host = &fabric.hosts[index];
        let until = |events: &[Event], end| events.partition_point(|e| host.time(e.time_ns) <= end);
        let own = &life.events[..life
            .events
            .len()
            .min(until(&life.events, moment) + OWN_EVENTS / 2)];
        let own = &own[own.len().saturating_sub(OWN_EVENTS)..];

        let device = host.events.get(&life.device).map_or(&[][..], Vec::as_slice);
        let born = life.created().map_or(0, |created| until(device, created));
        let split = until(device, moment).max(born);
        let of_port = |event: &&Event| !event.text.starts_with("cm ");
        // Those of connections being set up can be very many.
        let before = device[born..split].iter().rev().take(1024).filter(of_port);
        let after = device[split..until(device, moment + super::clock::SECOND).max(split)].iter();
        let after = after.take(1024).filter(of_port).take(DEVICE_EVENTS.1);
        let mut before: Vec<_> = before.take(DEVICE_EVENTS.0).collect();
        before.reverse();

        for event in own.iter().chain(before).chain(after) {
            if !events.iter().any(|known| std::ptr::eq(known.2, event)) {
                events.push((
                    fabric.clocks.corrected(index, host.time(event.time_ns)),
                    index,
                    event,
                ));
            }
        }
    }
    events.sort_by_key(|event| event.0);
    let line = |(wall, host, event): (Ns, usize, &Event)| Line {
        time: time(wall),
        host: &fabric.hosts[host].name,
        message: event.message(),
    };
    events.into_iter().map(line).collect()
}

fn summary<'a>(fabric: &Fabric<'a>, index: usize) -> HostSummary<'a> {
    let host = &fabric.hosts[index];
    let (reference, skew) = fabric.clocks.reference(index, host.now);
    let (ahead, millis) = (-skew.ahead, |ns: Ns| (ns / 1000) as f64 / 1e3);
    let bundle = host.latest.as_ref();
    HostSummary {
        host: &host.name,
        files: &host.files,
        kernel: bundle.map(|bundle| bundle.manifest.kernel.as_str()),
        time: time(host.now),
        clock: (reference != index && ahead.is_bounded()).then(|| Clock {
            reference: &fabric.hosts[reference].name,
            ahead_ms: millis(ahead.guess()),
            low_ms: millis(ahead.low),
            high_ms: millis(ahead.high),
            certainty: Certainty::of(skew.firm),
        }),
        gaps: bundle
            .iter()
            .flat_map(|bundle| bundle.manifest.gaps())
            .collect(),
        losses: bundle.map_or(&[], |bundle| &bundle.losses),
        notes: host.notes(),
    }
}

fn first(fabric: &Fabric, findings: &[Finding]) -> Option<First> {
    let mut times = findings.iter().filter_map(|finding| finding.when);
    let earliest = times.next()?;
    let (mut certainty, mut rivals) = (Certainty::Certain, 0);
    for (gap, sure) in times.map(|other| order::later(fabric, earliest, other)) {
        rivals += usize::from(gap.low < 0);
        certainty = certainty.min(if gap.low < 0 {
            Certainty::Unknown
        } else {
            sure
        });
    }
    Some(First { certainty, rivals })
}

pub fn explain<'a>(fabric: &'a Fabric<'a>, refused: &'a [String]) -> Explanation<'a> {
    let mut findings = connection::findings(fabric);
    findings.extend(incidents::findings(fabric));
    let corrected = |finding: &Finding| {
        (finding.when).map_or(0, |(host, time)| fabric.clocks.corrected(host, time.high))
    };
    findings.sort_by_cached_key(|finding| (corrected(finding), finding.host, finding.qpn));
    for finding in &mut findings {
        finding.time = time(corrected(finding));
    }
    Explanation {
        format: FORMAT,
        version: VERSION,
        hosts: (0..fabric.hosts.len())
            .map(|index| summary(fabric, index))
            .collect(),
        first: first(fabric, &findings),
        findings,
        refused,
    }
}
