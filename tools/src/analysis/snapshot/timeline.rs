// SPDX-License-Identifier: GPL-2.0

//! The lines of sdpprf's ring that concern one queue pair.

use crate::model::{
    ring::{ring_name, Entry, Event, Subject, SLACK_NS},
    snapshot::Facts,
};
use std::{collections::HashMap, sync::Arc};

const MOST_LINES: usize = 12;

struct Line {
    time_ns: u64,
    created: bool,
    text: String,
}

/// A device, and a QP number or `None` for its ports and itself.
type Key = (Arc<str>, Option<u32>);

/// The ring's lines, by what they are about.
pub struct Timeline(HashMap<Key, Vec<Line>>);

impl Timeline {
    pub fn new<'a>(entries: impl Iterator<Item = (&'a str, Entry)>) -> Self {
        let mut events = HashMap::<_, Vec<_>>::new();
        for (text, entry) in entries {
            if let Subject::Qp(_) | Subject::Port(_) | Subject::Device = entry.subject {
                let key = (entry.device.clone(), entry.qpn());
                events.entry(key).or_default().push(Line {
                    time_ns: entry.time_ns,
                    created: *entry.event == Event::QpCreated,
                    text: text.into(),
                });
            }
        }
        Self(events)
    }

    /// Returns the last lines of this queue pair, and of its device meanwhile.
    pub fn of(&self, facts: &Facts) -> Vec<String> {
        let name = Arc::<str>::from(ring_name(&facts.device));
        let of = |qpn| {
            self.0
                .get(&(name.clone(), qpn))
                .map_or(&[][..], Vec::as_slice)
        };

        // Numbers are used again, so take the life that the snapshot falls into.
        let own = of(Some(facts.qpn));
        let next = own
            .iter()
            .position(|e| e.created && e.time_ns > facts.time_ns);
        let own = &own[..next.unwrap_or(own.len())];
        let own = &own[own.iter().rposition(|event| event.created).unwrap_or(0)..];

        let during = facts.owner.created_ns.unwrap_or(0)..facts.time_ns.saturating_add(SLACK_NS);
        let device = of(None)
            .iter()
            .filter(|event| during.contains(&event.time_ns));
        let mut all: Vec<_> = own.iter().chain(device).collect();
        all.sort_by_key(|event| event.time_ns);
        // What led up to the snapshot matters more than what came of it.
        let after = all.partition_point(|event| event.time_ns <= facts.time_ns);
        all.truncate(after + MOST_LINES / 3);
        let last = &all[all.len().saturating_sub(MOST_LINES)..];
        last.iter().map(|event| event.text.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::ring::Entries;
    use serde_json::json;

    #[test]
    fn a_number_that_was_used_again_gives_the_right_life() {
        let messages = [
            "rxe0 qp 17 created, RC user",
            "rxe0 qp 17 destroyed",
            "rxe0 qp 17 created, UD user",
            "rxe0 qp 170 created, RC user",
            "rxe1 qp 17 state -> RTS",
            "rxe0 port 1 event PORT_ERR",
            "rxe0 qp 17 destroyed",
            "rxe0 qp 17 created, UC user",
        ];
        let lines: Vec<_> = (0..)
            .zip(messages)
            .map(|(i, m)| format!("{i:<6}: [{i:5}.000000] {m} - [1 -1:-1] skb: 0 f:1"))
            .collect();
        let facts = serde_json::from_value(json!({
            "id": 1, "device": "rxe0", "qpn": 17, "type": "UD", "user": true, "comm": "a",
            "class": "failure", "trigger": "driver", "time_ns": 105_500_000_000u64, "wall_ns": 0,
            "driver": "", "backend": "rxe", "polls_watched": false, "iwarp": false,
        }));
        let timeline = Timeline::new(Entries::new(&lines.join("\n"), 100_000_000_000));
        assert_eq!(
            timeline.of(&facts.unwrap()),
            [2, 5, 6].map(|i| lines[i].clone())
        );
    }
}
