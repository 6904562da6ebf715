// SPDX-License-Identifier: GPL-2.0

//! Seeded logs against a naive model, which searches lists and sorts.

use crate::*;
use fastrand::Rng;
use serde_json::json;
use std::collections::BTreeMap;

const FIGURES: &str = "count min_us median_us mean_us p99_us max_us";

fn figures(mut times: Vec<u64>) -> Value {
    times.sort();
    let count = times.len();
    if count == 0 {
        return json!([0, null, null, null, null, null]);
    }
    let mean = |of: &[u64]| {
        let ns = (of.iter().sum::<u64>() as f64 * 1000.0 / of.len() as f64).round();
        match ns % 1000.0 {
            0.0 => json!(ns as u64 / 1000),
            _ => json!(ns / 1000.0),
        }
    };
    let p99 = (1..).find(|rank| rank * 100 >= count * 99).unwrap();
    let middle = &times[(count - 1) / 2..=count / 2];
    json!([
        count,
        times[0],
        mean(middle),
        mean(&times),
        times[p99 - 1],
        times[count - 1]
    ])
}

fn random_message(rng: &mut Rng) -> String {
    let qp = format!("rxe{} qp {}", rng.u8(..2), rng.u8(17..19));
    match rng.u8(..100) {
        0..15 => "Created".into(),
        15..30 => DATA.into(),
        30..33 => "post_send mid = SDP_MID_CHRCVBUF".into(),
        33..45 => "tx completion. mseq:7".into(),
        45..48 => "not Created - [1 2:3] skb: 1 f:2".into(),
        48..68 => format!("{qp} post SEND 1 bytes"),
        68..73 => format!("{qp} post SEND 1 bytes unsignalled"),
        73..99 => format!("{qp} completion SEND SUCCESS 1 bytes"),
        _ => format!("{qp} state -> RESET"),
    }
}

/// Adds the times of one dump to those of each measure.
fn model(events: &[Event<'_>], times: &mut BTreeMap<String, Vec<u64>>) {
    let mut in_flight: Vec<(&str, u64, u64)> = Vec::new();
    for (at, &(time, message, buffer)) in events.iter().enumerate() {
        let mut add = |name: &str, start: Option<u64>| {
            times
                .entry(name.into())
                .or_default()
                .extend(start.map(|start| time - start));
        };
        let earlier = || events[..at].iter().rev();
        // The time of the buffer's latest event of either kind, if that is of the first kind.
        let opened = |opens: &str, closes: &str| {
            let either = |text: &str| text.starts_with(opens) || text.starts_with(closes);
            let latest = earlier().find(|event| event.2 == buffer && either(event.1));
            latest
                .filter(|event| event.1.starts_with(opens))
                .map(|event| event.0)
        };
        let previous = || {
            earlier()
                .find(|event| event.1 == message)
                .map(|event| event.0)
        };
        if message == "Created" {
            add("send_interval", previous());
        } else if message == DATA {
            add("post_interval", previous());
            add("send_to_posted", opened("Created", "post_send"));
        } else if message.starts_with("tx completion") {
            add("socket_latency", opened("post_send", "tx completion"));
            add("pair", opened("Created", "tx completion"));
        } else if let Some(qp) = message.strip_suffix(" post SEND 1 bytes") {
            in_flight.push((qp, buffer, time));
        } else if let Some(qp) = message.strip_suffix(" state -> RESET") {
            in_flight.retain(|post| post.0 != qp);
        } else if let Some((qp, _)) = message.split_once(" completion ") {
            let oldest = in_flight
                .iter()
                .position(|post| (post.0, post.1) == (qp, buffer));
            let start = oldest.map(|at| in_flight.remove(at).2);
            add(qp, start);
            add("qp_send_latency", start);
        }
    }
}

#[test]
fn the_measures_are_those_of_the_model() {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let (mut text, mut times, dumps) = (String::new(), BTreeMap::new(), rng.u64(1..4));
        for _ in 0..dumps {
            // The longer logs span several reads.
            let length = 2 << rng.u8(..11);
            let messages: Vec<_> = (0..length).map(|_| random_message(&mut rng)).collect();
            let (mut time, buffers) = (0, rng.u64(1..20));
            let events = messages.iter().map(|message| {
                let bits = rng.u8(..28);
                time += rng.u64(..1 << bits);
                (time, message.as_str(), rng.u64(1..=buffers))
            });
            let events: Vec<_> = events.collect();
            model(&events, &mut times);
            text += &log(&events);
        }

        let arguments = [
            "analyze", "-", "--json", "--from", "Created", "--to", "mseq",
        ];
        // The model's pair starts only at a message that begins with the word.
        let report = prf(&arguments, text.replace("not Created", "not made")).json();
        assert_eq!(pick(&report, "dumps skipped_lines"), json!([dumps, 0]));
        let plain = analyze(text);
        let rows = plain["latency"].as_array().unwrap();
        for (name, times) in times {
            let row = rows.iter().find(|row| row["name"] == *name);
            let Some(stats) = plain.get(&name).or(report.get(&name)).or(row) else {
                assert!(times.is_empty(), "seed {seed}: no {name}");
                continue;
            };
            let mut counted = 0;
            for bucket in stats["histogram"].as_array().unwrap() {
                let range = bucket["from_us"].as_u64().unwrap()..=bucket["to_us"].as_u64().unwrap();
                let count = times.iter().filter(|time| range.contains(time)).count();
                assert_eq!(bucket["count"], count, "seed {seed}: {name}");
                counted += count;
            }
            assert_eq!(counted, times.len(), "seed {seed}: {name}");
            assert_eq!(pick(stats, FIGURES), figures(times), "seed {seed}: {name}");
        }
    }
}
