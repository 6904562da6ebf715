// SPDX-License-Identifier: GPL-2.0

//! Failures that only the ring tells of: connections that were never made, and ports that went down.

use super::{
    clock::Span,
    finding::{self, Finding},
    pairing::{End, Fabric},
    ring::Event,
};
use crate::snap::units::optional;
use foldhash::HashMap;
use std::{io, net::IpAddr};

/// The cause, the explanation, and what to check next.
type Verdict = (&'static str, String, String);

/// Splits `-110, neighbour 192.0.2.9 did not resolve` into the number and the reason.
fn reason(text: &str) -> (i32, String) {
    let (number, words) = text.split_once(", ").unwrap_or((text, ""));
    let number: i32 = number.parse().unwrap_or(0);
    let words = match number.checked_neg() {
        _ if !words.is_empty() => words.into(),
        Some(errno @ 1..) => io::Error::from_raw_os_error(errno).to_string(),
        _ => "the ring gives no reason".into(),
    };
    (number, words)
}

fn modify_failed(text: &str) -> Option<Verdict> {
    let (step, rest) = text.strip_prefix("modify")?.split_once(" failed: ")?;
    let verb = if step.is_empty() {
        "Changing"
    } else {
        "Moving"
    };
    let (number, words) = reason(rest);
    let explanation = format!("{verb} the QP{step} failed with {number}: {words}.");
    let neighbour = words
        .strip_prefix("neighbour ")
        .and_then(|rest| rest.split(' ').next());
    Some(match neighbour.and_then(|address| address.parse::<IpAddr>().ok()) {
        Some(address) => (
            "neighbour_unresolved",
            explanation,
            format!("See whether any host has that address, and the way to it: ip route get {address}"),
        ),
        None => (
            "modify_failed",
            explanation,
            "Compare the attributes that the application gives with what that step needs.".into(),
        ),
    })
}

fn connect_failed(event: &Event) -> Option<Verdict> {
    const LISTENER: &str = "On the other host, see who listens: rdma resource show cm_id";
    const PATH: &str = "See whether the other host can be reached: ip route get, and rdmadiag ping";
    let (name, rest) = event.text.strip_prefix("cm ")?.split_once(" status ")?;
    let (cause, what, next) = match name {
        "REJECTED" => ("connect_rejected", "was rejected", LISTENER),
        "UNREACHABLE" => ("connect_unreachable", "got no answer", PATH),
        "CONNECT_ERROR" => ("connect_error", "could not be set up", PATH),
        "ADDR_ERROR" => (
            "address_unresolved",
            "failed at resolving the address",
            PATH,
        ),
        "ROUTE_ERROR" => ("route_unresolved", "failed at resolving the route", PATH),
        _ => return None,
    };
    let (status, words) = reason(rest);
    let port = event.ports.map(|ports| ports.1).filter(|&port| port != 0);
    let to = optional(" with remote port ", port, "");
    let explanation = format!("A connection{to} {what}: {words} ({name}, status {status}).");
    Some((cause, explanation, next.into()))
}

fn device_failed(text: &str) -> Option<Verdict> {
    let (subject, name) = text.split_once("event ")?;
    let (cause, explanation, next) = match name {
        "PORT_ERR" => (
            "port_down",
            format!("The link of {subject}went down."),
            "Look at the cable, the switch's log, and who took the interface down.",
        ),
        "DEVICE_FATAL" => (
            "device_fatal",
            "The device reported a fatal error.".into(),
            "Read the driver's message in the bundle's sos_commands/rdmadiag/dmesg.",
        ),
        _ => return None,
    };
    Some((cause, explanation, next.into()))
}

/// The same failure again and again, as when a client keeps trying, is one finding.
pub fn findings<'a>(fabric: &Fabric<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::<Finding>::new();
    for (index, host) in fabric.hosts.iter().enumerate() {
        let of_qps = host
            .lives
            .iter()
            .flat_map(|life| life.events.iter().map(move |e| (e, Some(life))));
        let events = of_qps.chain(host.events.values().flatten().map(|event| (event, None)));
        let mut failures: Vec<_> = events
            .filter_map(|(event, life)| {
                let verdict = modify_failed(&event.text).or_else(|| connect_failed(event));
                Some((event, life, verdict.or_else(|| device_failed(&event.text))?))
            })
            .collect();
        failures.sort_by_key(|(event, ..)| (event.time_ns, &event.device));

        let mut places = HashMap::default();
        for (event, life, (cause, explanation, next)) in failures {
            let key = (&event.device, explanation.clone());
            let place = *places.entry(key).or_insert(findings.len());
            if let Some(known) = findings.get_mut(place) {
                known.count += 1;
                continue;
            }
            let time = host.time(event.time_ns);
            let end = life.map(|life| (End { host: index, life }, time));
            findings.push(Finding {
                host: &host.name,
                device: &event.device,
                qpn: event.qpn,
                cause: cause.into(),
                explanation,
                count: 1,
                next: vec![next],
                timeline: finding::timeline(fabric, end.as_slice()),
                when: Some((index, Span::at(time))),
                ..Finding::default()
            });
        }
    }
    findings
}
