// SPDX-License-Identifier: GPL-2.0

//! Records on a terminal: a table of many, or an account of one.

use super::{evidence, phrases, report::Report, visibility};
use crate::render::{
    terminal::{printable, say},
    words::{self, optional},
};
use std::io::{self, Write};

fn columns(
    out: &mut impl Write,
    [id, time, device, qpn, owner, cause]: [&str; 6],
) -> io::Result<()> {
    let line = format!("{id:<5} {time:<24} {device:<8} {qpn:<7} {owner:<26} {cause}");
    say(out, &line)
}

pub fn row(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let (facts, cause) = (&report.record.facts, report.diagnosis.cause.to_string());
    let (id, qpn) = (facts.id.to_string(), facts.qpn.to_string());
    let (time, owner) = (words::time(facts.time()), phrases::owner(facts));
    columns(out, [&id, &time, &facts.device, &qpn, &owner, &cause])?;
    say(out, &format!("      {}", report.explanation()))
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
        writeln!(out, "\n{}", printable(title))?;
    }
    lines
        .iter()
        .try_for_each(|line| say(out, &format!("  {bullet}{line}")))
}

/// Writes all that there is to say of one record.
pub fn account(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let facts = &report.record.facts;
    let heading = format!(
        "Snapshot {}: {} QP {} on {}{}{}, {}",
        facts.id,
        facts.kind,
        facts.qpn,
        facts.device,
        optional(" port ", facts.port, ""),
        optional(" of ", facts.host.as_ref(), ""),
        words::time(facts.time()),
    );
    say(out, &heading)?;
    let title = format!("Verdict ({})", report.diagnosis.cause);
    section(out, &title, "", &[report.explanation()])?;
    if let Some(reply) = report.reply {
        section(out, "The peer, asked now", "- ", &reply.sentences(facts))?;
    }
    section(out, "Seen", "- ", &evidence::seen(facts, report.peer))?;
    section(out, "Guessed, not seen", "- ", &report.guesses())?;
    section(out, "Check next", "- ", &report.next())?;
    section(out, "Not visible here", "- ", &visibility::notes(facts))?;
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
