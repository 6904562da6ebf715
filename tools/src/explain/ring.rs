// SPDX-License-Identifier: GPL-2.0

//! The ring's events about devices, connections and QPs. Those of the data path are left out.

use crate::{
    prf::entry::{entries, statistic, Entry},
    snap::parse::unescape,
};
use foldhash::HashMap;
use std::sync::Arc;

/// An [`Entry`] that outlasts its text.
pub struct Event {
    pub time_ns: u64,
    pub device: Arc<str>,
    pub qpn: Option<u32>,
    pub text: Arc<str>,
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

/// Returns the events, and about how many bytes they take; `None` if their times have no origin.
pub fn parse(ring: &str, stats: &str, damaged: &mut u64) -> Option<(Vec<Event>, usize)> {
    let origin = statistic(stats, "origin_ns");
    // A few hundred texts serve a million events.
    let (mut texts, mut bytes) = (HashMap::<&str, Arc<str>>::default(), 0);
    let mut shared = |text| {
        let new = || {
            bytes += str::len(text) + size_of::<Event>();
            unescape(text).into()
        };
        texts.entry(text).or_insert_with(new).clone()
    };
    let is_data = |text: &str| text.starts_with("post ") || text.starts_with("completion ");
    let wanted = entries(ring, origin, damaged).filter(|entry: &Entry| !is_data(entry.text));
    let events = Vec::from_iter(wanted.map(|entry| Event {
        time_ns: entry.time_ns,
        device: shared(entry.device),
        qpn: entry.qpn,
        text: shared(entry.text),
        ports: entry.ports,
    }));
    let bytes = bytes + size_of_val(&events[..]);
    (origin != 0 || events.is_empty()).then_some((events, bytes))
}
