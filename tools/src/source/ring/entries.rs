// SPDX-License-Identifier: GPL-2.0

//! The ring's events about devices, connections and QPs, on the clock that the snapshots use.

use super::{
    line::{self, ANSWER, EMPTY, MAX_LINE},
    message,
};
use crate::{
    model::ring::{Entry, Event, Line, Ports, RingStats, Subject},
    source::fields::unescape,
};
use foldhash::HashMap;
use std::{
    collections::hash_map,
    mem::{self, Discriminant},
    str::Lines,
    sync::Arc,
};

pub const RING: &str = "/proc/net/sdpprf";
pub const STATS: &str = "/proc/net/sdpprf_stats";

/// Reads the text of [`STATS`].
pub fn stats(text: &str) -> RingStats {
    let number = |name| {
        let mut words = text.split_whitespace();
        let value = words.find_map(|word| word.strip_prefix(name));
        value.and_then(|value| value.parse().ok()).unwrap_or(0)
    };
    RingStats {
        origin_ns: number("origin_ns="),
        lost: number("lost="),
    }
}

/// A text and its meaning, which many entries have in common.
type Shared = (Arc<str>, Arc<Event>);

/// Gives each entry with its line.
///
/// Memory regions, MADs, completions with no QP and other modules' messages are left out.
pub struct Entries<'a> {
    lines: Lines<'a>,
    origin_ns: u64,
    data_path: bool,
    damaged: u64,
    devices: HashMap<&'a str, Arc<str>>,
    /// A few hundred texts serve a million events.
    texts: HashMap<(Discriminant<Subject>, &'a str), Shared>,
}

impl<'a> Entries<'a> {
    /// Reads a ring whose time 0 was at `origin_ns`.
    pub fn new(ring: &'a str, origin_ns: u64) -> Self {
        Self {
            lines: ring.lines(),
            origin_ns,
            data_path: true,
            damaged: 0,
            devices: HashMap::default(),
            texts: HashMap::default(),
        }
    }

    /// Leaves out posts and completions too.
    pub fn without_data_path(mut self) -> Self {
        self.data_path = false;
        self
    }

    /// The lines so far that are no events.
    pub fn damaged(&self) -> u64 {
        self.damaged
    }

    /// About how much memory the entries so far share.
    pub fn shared_bytes(&self) -> usize {
        let texts = self.texts.keys().map(|(_, text)| text);
        let all = texts.chain(self.devices.keys());
        all.map(|text| text.len() + size_of::<Event>()).sum()
    }

    fn entry(&mut self, line: &Line<'a>) -> Option<Entry> {
        let (device, subject, text) = message::split(line.message);
        if let Subject::None | Subject::Mr(_) = subject {
            return None;
        }
        let time_ns = self.origin_ns.checked_add(line.time)?;
        let (text, event) = match self.texts.entry((mem::discriminant(&subject), text)) {
            hash_map::Entry::Occupied(known) => known.get().clone(),
            hash_map::Entry::Vacant(new) => {
                let event = message::event(subject, text);
                let is_wanted = self.data_path && subject != Subject::Device;
                if event == Event::Mad || (event.is_data_path() && !is_wanted) {
                    return None;
                }
                new.insert((unescape(text).into(), event.into())).clone()
            }
        };
        let known = self.devices.entry(device);
        let device = known.or_insert_with(|| unescape(device).into()).clone();
        let Ports { local, remote } = line.ports;
        Some(Entry {
            time_ns,
            device,
            subject,
            event,
            text,
            ports: local.try_into().ok().zip(remote.try_into().ok()),
        })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = (&'a str, Entry);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let whole = self.lines.next()?;
            let text = whole.trim();
            let line = Some(text).filter(|text| text.len() <= MAX_LINE);
            let Some(line) = line.and_then(line::parse) else {
                let is_frame = text.is_empty() || text == EMPTY || text.starts_with(ANSWER);
                self.damaged += u64::from(!is_frame);
                continue;
            };
            if let Some(entry) = self.entry(&line) {
                return Some((whole, entry));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_does_not_fit_is_passed_over() {
        let line = "0 : [18446744073.000000] rxe0 qp 17 destroyed - [1 -1:-1] skb: 0 f:1";
        assert_eq!(Entries::new(line, 1 << 30).count(), 0);
    }

    #[test]
    fn entries_have_the_snapshots_clock_and_no_escapes() {
        let ring = [
            r"a\x22b qp 17 cm ESTABLISHED status 0 - [1 7:8]",
            "rxe0 mr 3 registered, 1 bytes - [1 -1:-1]",
            "rxe0 qp 17 post SEND 1 bytes - [1 -1:-1]",
            "rxe0 completion SEND SUCCESS 1 bytes - [1 -1:-1]",
            "cut off",
        ]
        .map(|middle| format!("0 : [2.000003] {middle} skb: 0 f:1\n"))
        .concat();
        let mut entries = Entries::new(&ring, stats("lost=1 origin_ns=5").origin_ns);
        assert_eq!((entries.by_ref().count(), entries.damaged()), (2, 1));

        let kept = Vec::from_iter(Entries::new(&ring, 5).without_data_path());
        let [(_, entry)] = &kept[..] else {
            panic!("{kept:?}");
        };
        assert_eq!(
            (entry.time_ns, &*entry.device, entry.qpn(), entry.ports),
            (2_000_003_005, "a\"b", Some(17), Some((7, 8)))
        );
    }
}
