// SPDX-License-Identifier: GPL-2.0

//! Records on a terminal: a table of many, or an account of one.

use super::{evidence, phrases, report::Report, visibility};
use crate::render::{
    terminal::{printable, say},
    words::{self, optional},
};
use std::io::{self, Write};

/// A host's name, and the width of that column.
type HostCell<'a> = Option<(&'a str, usize)>;

fn columns(
    out: &mut impl Write,
    host: HostCell,
    [id, time, device, qpn, owner, cause]: [&str; 6],
) -> io::Result<()> {
    let host = host.map_or(String::new(), |(host, width)| format!("{host:<width$} "));
    let line = format!("{id:<5} {time:<24} {host}{device:<8} {qpn:<7} {owner:<26} {cause}");
    say(out, &line)
}

fn row_of(out: &mut impl Write, host: HostCell, report: &Report) -> io::Result<()> {
    let (facts, cause) = (&report.record.facts, report.diagnosis.cause.to_string());
    let (id, qpn) = (facts.id.to_string(), facts.qpn.to_string());
    let (time, owner) = (words::time(facts.time()), phrases::owner(facts));
    columns(out, host, [&id, &time, &facts.device, &qpn, &owner, &cause])?;
    say(out, &format!("      {}", report.explanation()))
}

pub fn row(out: &mut impl Write, report: &Report) -> io::Result<()> {
    row_of(out, None, report)
}

/// A table that is written row by row.
pub struct Table {
    host_width: Option<usize>,
    begun: bool,
}

impl Table {
    /// It has a column for the host if there are several.
    pub fn new(hosts: &[String]) -> Self {
        let widths = hosts.iter().map(|host| host.chars().count().clamp(4, 32));
        Self {
            host_width: widths.max().filter(|_| hosts.len() > 1),
            begun: false,
        }
    }

    pub fn add(&mut self, out: &mut impl Write, host: &str, report: &Report) -> io::Result<()> {
        let cell = |text| self.host_width.map(|width| (text, width));
        if !self.begun {
            let heads = ["ID", "TIME", "DEVICE", "QP", "OWNER", "CAUSE"];
            columns(out, cell("HOST"), heads)?;
        }
        row_of(out, cell(host), report)?;
        self.begun = true;
        Ok(())
    }

    pub fn end(self, out: &mut impl Write) -> io::Result<()> {
        match self.begun {
            true => Ok(()),
            false => writeln!(out, "No snapshots."),
        }
    }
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
