// SPDX-License-Identifier: GPL-2.0

//! The ring's events about devices, connections and QPs. Those of the data path are left out.

use crate::{
    prf::line,
    snap::{parse::unescape, timeline},
};
use foldhash::HashMap;
use std::sync::Arc;

/// The ring cuts a message off at this many bytes.
const MAX_MESSAGE: usize = 255;

pub struct Event {
    /// By `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// As far as the ring keeps the name; empty for a connection that has no device yet.
    pub device: Arc<str>,
    pub qpn: Option<u32>,
    /// The message after the device and the QP.
    pub text: Arc<str>,
    /// Local and remote.
    pub ports: Option<(u16, u16)>,
}

impl Event {
    pub fn message(&self) -> String {
        let qp = self.qpn.map_or(String::new(), |qpn| format!("qp {qpn} "));
        format!("{} {qp}{}", self.device, self.text)
            .trim_start()
            .into()
    }

    /// Returns the address of `port 1 gid 1 removed 192.0.2.1`, and what became of it.
    pub fn gid_change(&self) -> Option<(&str, &str)> {
        let mut words = self.text.strip_prefix("port ")?.split([' ', ',']).skip(1);
        let change = (words.next()? == "gid").then(|| words.nth(1))??;
        Some((words.next()?, change))
    }

    /// Whether it tells that a QP has failed, and not only that it was closed.
    pub fn is_qp_error(&self) -> bool {
        let fatal = ["event QP_FATAL", "event QP_REQ_ERR", "event QP_ACCESS_ERR"];
        (self.text.starts_with("error") && !self.text.starts_with("error WR_FLUSH_ERR"))
            || fatal.iter().any(|event| self.text.starts_with(event))
    }
}

/// Returns the device, the QP and the rest of a message.
fn split(message: &str) -> Option<(&str, Option<u32>, &str)> {
    if message.starts_with("cm ") && !message.starts_with("cm qp ") {
        return Some(("", None, message));
    }
    let (device, rest) = message.split_once(' ')?;
    let (subject, after) = rest.split_once(' ')?;
    match subject {
        "qp" => {
            let (qpn, text) = after.split_once(' ')?;
            let is_data = text.starts_with("post ") || text.starts_with("completion ");
            (!is_data).then_some((device, Some(qpn.parse().ok()?), text))
        }
        "port" | "event" | "cm" | "queue" => Some((device, None, rest)),
        _ => None,
    }
}

/// Returns the events, and about how many bytes they take; `None` if their times have no origin.
pub fn parse(ring: &str, stats: &str) -> Option<(Vec<Event>, usize)> {
    let origin = timeline::origin_ns(stats);
    // A few hundred texts serve a million events.
    let (mut texts, mut bytes) = (HashMap::<&str, Arc<str>>::default(), 0);
    let mut shared = |text| {
        let new = || {
            bytes += str::len(text) + size_of::<Event>();
            unescape(text).into()
        };
        texts.entry(text).or_insert_with(new).clone()
    };
    let event = |line| {
        let line = line::Event::parse(str::as_bytes(line))?;
        let message = std::str::from_utf8(line.message).ok();
        let (device, qpn, text) = split(message.filter(|m| m.len() <= MAX_MESSAGE)?)?;
        let ports = || {
            let (local, remote) = std::str::from_utf8(line.ports).ok()?.split_once(':')?;
            local.parse().ok().zip(remote.parse().ok())
        };
        Some(Event {
            time_ns: origin.checked_add(line.time.checked_mul(1000)?)?,
            device: shared(device),
            qpn,
            text: shared(text),
            ports: ports(),
        })
    };
    let events: Vec<_> = ring.lines().filter_map(event).collect();
    let bytes = bytes + size_of_val(&events[..]);
    (origin != 0 || events.is_empty()).then_some((events, bytes))
}
