// SPDX-License-Identifier: GPL-2.0

//! `snap history` and `snap owners`, as text and as JSON.

use super::{counters::rise, refusal::refusal};
use crate::{
    analysis::history::{self, diagnose, is_failure},
    model::history::{History, Process},
    render::{
        process,
        terminal::{self, say},
        words::{self, bytes, count, optional},
    },
};
use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{json, Value};
use std::io::Write;

const FORMAT: &str = "rdmadiag-history";
/// Keys may be added without a new version.
const VERSION: u64 = 1;

struct Note {
    time_ns: u64,
    kind: &'static str,
    explanation: String,
    fields: Value,
}

fn note(time_ns: u64, kind: &'static str, explanation: String, of: impl Serialize) -> Note {
    Note {
        time_ns,
        kind,
        explanation,
        fields: json!(of),
    }
}

fn notes(history: &History) -> Vec<Note> {
    let of = |process: &Process, mut note: Note| {
        note.fields["job"] = json!(process.job());
        note
    };
    let refusals = history.refusals.iter().map(|one| {
        let cause = diagnose(one);
        let failure = is_failure(one, cause);
        let times = optional(" That was ", Some(one.count).filter(|&n| n > 1), " times.");
        let probe = if failure { "" } else { " It is no finding." };
        let words = format!("{}{times}{probe}", refusal(one, cause));
        let mut note = of(&one.process, note(one.time_ns, "refusal", words, one));
        note.fields["cause"] = json!(cause.to_string());
        note.fields["finding"] = json!(failure);
        note
    });
    let exits = history.exits.iter().map(|one| {
        let (who, how) = (process::process(&one.process), process::ended(&one.ended));
        let words = format!(
            "{who} {how}, with {}.",
            count(one.connected, "connected QP")
        );
        of(&one.process, note(one.ended.time_ns, "exit", words, one))
    });
    let rises = (history.rises.iter()).map(|one| {
        note(
            one.since_ns,
            "rise",
            format!("On port {}, {}.", one.port, rise(one)),
            one,
        )
    });
    let timeouts = (history.timeouts.iter())
        .map(|one| note(one.time_ns, "mad_timeout", process::timeout(one), one));
    let links = (history.links.iter()).map(|one| {
        note(
            one.time_ns,
            "link",
            format!("Port {}: {}.", one.port, one.event),
            one,
        )
    });
    let mut all = Vec::from_iter(
        refusals
            .chain(exits)
            .chain(rises)
            .chain(timeouts)
            .chain(links),
    );
    all.sort_by_key(|note| note.time_ns);
    all
}

pub fn list(out: &mut impl Write, history: &History, in_json: bool) -> Result<()> {
    let status = history.status.as_ref().context("there is no history")?;
    let (notes, time) = (notes(history), |ns| words::time(status.wall(ns)));
    if in_json {
        let notes = Vec::from_iter(notes.into_iter().map(|mut note| {
            note.fields["kind"] = json!(note.kind);
            note.fields["time"] = json!(time(note.time_ns));
            note.fields["explanation"] = json!(note.explanation);
            note.fields
        }));
        let all = json!({"format": FORMAT, "version": VERSION, "status": status, "notes": notes});
        return terminal::json(out, &all);
    }
    for note in &notes {
        let device = note.fields["device"].as_str().unwrap_or_default();
        let (time, kind) = (time(note.time_ns), note.kind);
        say(
            out,
            &format!("{time} {device:<8} {kind:<11} {}", note.explanation),
        )?;
    }
    if notes.is_empty() {
        writeln!(out, "The history is empty.")?;
    }
    for (what, lost) in status.losses().into_iter().filter(|loss| loss.1 != 0) {
        writeln!(out, "Lost {lost}: {what} for which there was no room")?;
    }
    Ok(())
}

pub fn owners(out: &mut impl Write, history: &History, in_json: bool) -> Result<()> {
    let all = history::owners(history);
    if in_json {
        let rows = all.iter().map(|one| {
            let process = &one.owner.process;
            json!({
                "pid": process.pid, "comm": process.comm, "cgroup": process.cgroup,
                "job": process.job(), "state": one.owner.state, "devices": one.devices,
                "qps": one.qps, "connected": one.connected, "pinned": one.owner.pinned,
            })
        });
        return terminal::json(out, &Vec::from_iter(rows));
    }
    if all.is_empty() {
        return Ok(writeln!(out, "No process owns a QP.")?);
    }
    let mut row = |[qps, connected, pinned, state, rest]: [&str; 5]| {
        say(
            out,
            &format!("{qps:>7} {connected:>9} {pinned:>10}  {state:<8} {rest}"),
        )
    };
    row(["QPS", "CONNECTED", "PINNED", "STATE", "OWNER"])?;
    for one in &all {
        let who = process::process(&one.owner.process);
        row([
            &one.qps.to_string(),
            &one.connected.to_string(),
            &one.owner.pinned.map_or("-".into(), bytes),
            &(one.owner.state.as_ref()).map_or("ended".into(), ToString::to_string),
            &format!("{who} on {}", one.devices.join(", ")),
        ])?;
    }
    Ok(())
}
