// SPDX-License-Identifier: GPL-2.0

//! The ring's entries as text, for the modules that are outside the layers.

use crate::source::ring::{parse_line, parse_message, stats, Entries};
pub use crate::{
    model::ring::{ring_name, SLACK_NS},
    source::{
        ring::{RING, STATS},
        text::clean as tidy,
    },
};

/// Its texts still have the kernel's escapes.
pub struct Entry<'a> {
    pub line: &'a str,
    pub time_ns: u64,
    pub device: &'a str,
    pub qpn: Option<u32>,
    pub text: &'a str,
    pub ports: Option<(u16, u16)>,
}

pub fn statistic(text: &str, name: &str) -> u64 {
    match name {
        "lost" => stats(text).lost,
        _ => stats(text).origin_ns,
    }
}

pub fn entries<'a>(
    ring: &'a str,
    origin_ns: u64,
    damaged: &mut u64,
) -> impl Iterator<Item = Entry<'a>> {
    let mut entries = Entries::new(ring, origin_ns);
    let all = Vec::from_iter(entries.by_ref().filter_map(|(line, entry)| {
        let message = parse_message(parse_line(line.trim())?.message);
        Some(Entry {
            line,
            time_ns: entry.time_ns,
            device: message.device,
            qpn: entry.qpn(),
            text: message.text,
            ports: entry.ports,
        })
    }));
    *damaged += entries.damaged();
    all.into_iter()
}
