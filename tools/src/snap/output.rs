// SPDX-License-Identifier: GPL-2.0

//! Records with their diagnoses, as text and as JSON.
//!
//! Any string in a record may come from a process or a file, so every line of text is escaped here.

use super::{
    diagnosis::{self, Diagnosis},
    evidence,
    facts::{Facts, Record, Status},
    listing::Peers,
    peer::Answer,
    saved::{Versioned, RECORD, STATUS},
    timeline::Timeline,
    units,
};
use crate::{
    print::{json, say},
    text::printable,
};
use anyhow::Result;
use serde::{ser::Error as _, Serialize, Serializer};
use serde_json::{json, Value};
use std::io::{self, Write};

/// A record, and what the tool makes of it.
pub struct Report<'a> {
    record: &'a Record,
    peer: Option<&'a Facts>,
    diagnosis: Diagnosis,
    /// `None` if there was no ring to look into.
    events: Option<Vec<String>>,
    full: bool,
    /// Whether the record is the kernel's, and not from a file.
    live: bool,
    /// What the other end said, if it was asked.
    answer: Option<&'a Answer>,
}

impl<'a> Report<'a> {
    pub fn new(record: &'a Record, peers: &Peers<'a>) -> Self {
        let peer = peers.of(&record.facts);
        Self {
            record,
            peer,
            diagnosis: diagnosis::diagnose(&record.facts, peer),
            events: record.facts.events.clone(),
            full: false,
            live: false,
            answer: None,
        }
    }

    pub fn with_events(mut self, timeline: Option<&Timeline>) -> Self {
        self.events = timeline.map_or(self.events, |timeline| timeline.of(&self.record.facts));
        self
    }

    pub fn with_answer(self, answer: Option<&'a Answer>) -> Self {
        Self { answer, ..self }
    }

    /// Adds the evidence and the advice. Only a record of the kernel's has a `timeline`.
    pub fn in_full(mut self, timeline: Option<&Timeline>) -> Self {
        (self.full, self.live) = (true, timeline.is_some());
        self.with_events(timeline)
    }

    fn next(&self) -> Vec<String> {
        let (diagnosis, asked) = (&self.diagnosis, self.answer.is_some());
        let mut steps = diagnosis.next.clone();
        if self.live {
            steps.extend(diagnosis.steps_by_id(&self.record.facts, asked));
        }
        steps
    }
}

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (facts, diagnosis) = (&self.record.facts, &self.diagnosis);
        let mut fields = self.record.fields().map_err(S::Error::custom)?;
        // Scripts may count on these keys, whether the kernel knew their values or not.
        for key in ["port", "dest_qpn", "state", "pid", "first_error"] {
            fields.entry(key).or_insert(Value::Null);
        }
        if let Some(Value::Object(error)) = fields.get_mut("first_error") {
            for key in ["wr_id", "opcode"] {
                error.entry(key).or_insert(Value::Null);
            }
        }
        let millis = |ns: u64| ns as f64 / 1e6;
        let rnr_timer = facts.stall.as_ref().and_then(|stall| stall.peer_rnr_timer);
        for (key, value) in [
            ("time", json!(units::time(facts.wall_ns))),
            ("cause", json!(diagnosis.cause)),
            ("explanation", json!(diagnosis.verdict)),
            ("peer_id", json!(self.peer.map(|peer| peer.id))),
            (
                "retry_budget_ms",
                json!(units::retry_budget_ns(&facts.attributes).map(millis)),
            ),
            (
                "rnr_pause_ms",
                json!(rnr_timer.map(units::rnr_pause_ns).map(millis)),
            ),
        ] {
            fields.insert(key.into(), value);
        }
        for key in ["seen", "guessed", "next", "not_visible", "events", "peer"] {
            fields.shift_remove(key);
        }
        if self.full {
            fields.insert("seen".into(), json!(evidence::seen(facts, self.peer)));
            fields.insert("guessed".into(), json!(diagnosis.guesses));
            fields.insert("next".into(), json!(self.next()));
            fields.insert("not_visible".into(), json!(evidence::not_visible(facts)));
        }
        if self.full || self.events.is_some() {
            fields.insert("events".into(), json!(self.events));
        }
        if let Some(answer) = self.answer {
            fields.insert("peer".into(), json!(answer));
        }
        Versioned::new(RECORD, fields).serialize(serializer)
    }
}

fn columns(
    out: &mut impl Write,
    [id, time, device, qpn, owner, cause]: [&str; 6],
) -> io::Result<()> {
    say(
        out,
        &format!("{id:<5} {time:<24} {device:<8} {qpn:<7} {owner:<26} {cause}"),
    )
}

pub fn row(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let (facts, diagnosis) = (&report.record.facts, &report.diagnosis);
    let (id, qpn) = (facts.id.to_string(), facts.qpn.to_string());
    let (time, owner) = (units::time(facts.wall_ns), units::owner(facts));
    columns(
        out,
        [&id, &time, &facts.device, &qpn, &owner, &diagnosis.cause],
    )?;
    say(out, &format!("      {}", diagnosis.verdict))
}

pub fn table(out: &mut impl Write, reports: &[Report]) -> io::Result<()> {
    if reports.is_empty() {
        return writeln!(out, "No snapshots.");
    }
    columns(out, ["ID", "TIME", "DEVICE", "QP", "OWNER", "CAUSE"])?;
    reports.iter().try_for_each(|report| row(out, report))
}

fn section(out: &mut impl Write, title: &str, bullet: &str, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    lines
        .iter()
        .try_for_each(|line| say(out, &format!("  {bullet}{line}")))
}

/// Writes all that there is to say of one record.
pub fn account(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let (facts, diagnosis) = (&report.record.facts, &report.diagnosis);
    let (host, port) = (facts.host.as_ref(), facts.port);
    let heading = format!(
        "Snapshot {}: {} QP {} on {}{}{}, {}",
        facts.id,
        facts.kind,
        facts.qpn,
        facts.device,
        units::optional(" port ", port, ""),
        units::optional(" of ", host, ""),
        units::time(facts.wall_ns),
    );
    say(out, &heading)?;
    let title = format!("Verdict ({})", printable(&diagnosis.cause));
    section(out, &title, "", std::slice::from_ref(&diagnosis.verdict))?;
    if let Some(answer) = report.answer {
        section(out, "The peer, asked now", "- ", &answer.says)?;
    }
    section(out, "Seen", "- ", &evidence::seen(facts, report.peer))?;
    section(out, "Guessed, not seen", "- ", &diagnosis.guesses)?;
    section(out, "Check next", "- ", &report.next())?;
    section(out, "Not visible here", "- ", &evidence::not_visible(facts))?;
    for (title, lines) in evidence::queues(facts) {
        section(out, &title, "", &lines)?;
    }
    let lines = match &report.events {
        None => &["None: sdpprf was not loaded (modprobe sdpprf).".into()][..],
        Some(lines) if lines.is_empty() => &["None of this QP are in the ring.".into()],
        Some(lines) => lines,
    };
    section(out, "Last events", "", lines)
}

pub fn status(out: &mut impl Write, status: &Status, in_json: bool) -> Result<()> {
    if in_json {
        return json(out, &Versioned::new(STATUS, status));
    }
    let Status {
        level,
        capacity,
        missed_probes,
        ..
    } = status;
    writeln!(
        out,
        "Level {level}; room for {capacity} records a device; {missed_probes} probes missed"
    )?;
    for device in &status.devices {
        let line = format!(
            "{}{}: {}; driver {}, back end {}{}",
            device.device,
            if device.present { "" } else { " (gone)" },
            units::count(device.records, "record"),
            device.driver,
            device.backend,
            if device.polls_watched {
                ", kernel completions watched"
            } else {
                ""
            },
        );
        say(out, &line)?;
    }
    Ok(status.gaps().iter().try_for_each(|gap| say(out, gap))?)
}
