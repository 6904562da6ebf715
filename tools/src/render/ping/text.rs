// SPDX-License-Identifier: GPL-2.0

//! Reports as text. Names come from peers and files, so they are escaped here.

use super::finding::finding;
use crate::{
    analysis::ping::Report,
    model::ping::{Address, Event, Summary},
    render::terminal::printable,
};
use std::io::{self, Write};

/// A flood shows only its losses, a dot for each.
pub fn event(out: &mut impl Write, host: Address, event: &Event, flood: bool) -> io::Result<()> {
    match event {
        Event::Overdue(_) if flood => write!(out, ".").and_then(|()| out.flush()),
        _ if flood => Ok(()),
        Event::Pong(sequence, name, time) => {
            let (name, millis) = (printable(name), time.as_secs_f64() * 1e3);
            writeln!(
                out,
                "Pong from {name} ({host}): seq={sequence} time={millis:.3} ms"
            )
        }
        Event::Refused(sequence, refusal) if refusal.no_agent => {
            writeln!(out, "From {host}: seq={sequence} alive, but no ib_pingd")
        }
        Event::Refused(sequence, refusal) => {
            let status = refusal.status;
            writeln!(out, "From {host}: seq={sequence} MAD status {status:#06x}")
        }
        Event::Overdue(sequence) => writeln!(out, "No reply from {host}: seq={sequence}"),
    }
}

/// Returns the share of requests that got no answer in time, rounded up so that any loss shows.
fn loss(summary: &Summary) -> Option<String> {
    let lost = summary.sent - summary.received - summary.refused;
    (summary.sent > 0).then(|| format!("{}%", (100 * lost).div_ceil(summary.sent)))
}

fn millis(micros: f64) -> String {
    format!("{:.3}", micros / 1e3)
}

fn statistics(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    write!(out, "{} sent, {} received", summary.sent, summary.received)?;
    let oddities = [
        (summary.refused, "refused"),
        (summary.late, "late"),
        (summary.duplicates, "duplicated"),
        (summary.ignored, "ignored"),
    ];
    for (count, what) in oddities.into_iter().filter(|&(count, _)| count > 0) {
        write!(out, ", {count} {what}")?;
    }
    match loss(summary).filter(|loss| loss != "0%") {
        Some(loss) => writeln!(out, ", {loss} lost")?,
        None => writeln!(out)?,
    }
    if let Some(times) = &summary.rtt_us {
        let times = [times.min, times.median, times.p99, times.max].map(millis);
        writeln!(out, "rtt min/median/p99/max = {} ms", times.join("/"))?;
    }
    Ok(())
}

/// `dotted` says that the line of a flood's losses may be open.
pub fn summary(out: &mut impl Write, report: &Report, dotted: bool) -> io::Result<()> {
    let probe = &report.probe;
    if dotted && probe.summary.received < probe.summary.sent {
        writeln!(out)?;
    }
    let heading = probe.path.as_ref().map_or(probe.target.clone(), |path| {
        format!(
            "{} from {} on {} port {}",
            path.destination, path.source, path.device, path.port
        )
    });
    writeln!(out, "--- {} ---", printable(&heading))?;
    statistics(out, &probe.summary)?;
    if let Some(sizes) = probe.sizes {
        let (largest, mtu) = (sizes.largest_ok, sizes.port_mtu);
        writeln!(
            out,
            "largest payload that got through: {largest} bytes (port MTU {mtu})"
        )?;
    }
    if !probe.classes.is_empty() && probe.classes.iter().all(|class| class.1) {
        writeln!(
            out,
            "each of {} traffic classes got through",
            probe.classes.len()
        )?;
    }
    if let Some(found) = &report.finding {
        writeln!(out, "{}", printable(&finding(found)))?;
    }
    let Some(like) = &probe.like else {
        return Ok(());
    };
    let verdict = match report.qp_path_works {
        Some(true) => "works now",
        Some(false) => "does not work now",
        None => "passes small packets now, and was not tried with full ones",
    };
    let mtu = like.mtu.map(|mtu| format!(" with its MTU of {mtu}"));
    let mtu = mtu
        .filter(|_| report.qp_path_works.is_some())
        .unwrap_or_default();
    writeln!(
        out,
        "The path of snapshot {}{mtu} {verdict}.",
        like.snapshot
    )
}

/// Writes a row for each target, and below them what is wrong.
pub fn table(out: &mut impl Write, reports: &[Report], sweep: bool) -> io::Result<()> {
    const TITLES: [&str; 10] = [
        "TARGET",
        "OUTCOME",
        "SENT",
        "RECEIVED",
        "LOSS",
        "MEDIAN_MS",
        "MAX_MS",
        "LARGEST",
        "DEVICE",
        "NAME",
    ];
    let row = |Report { probe, outcome, .. }: &Report| {
        let (summary, times) = (&probe.summary, probe.summary.rtt_us.as_ref());
        [
            Some(probe.target.clone()),
            Some(outcome.name().into()),
            Some(summary.sent.to_string()),
            Some(summary.received.to_string()),
            loss(summary),
            times.map(|times| millis(times.median)),
            times.map(|times| millis(times.max)),
            probe.sizes.map(|sizes| sizes.largest_ok.to_string()),
            probe.path.as_ref().map(|path| path.device.clone()),
            summary.name.clone(),
        ]
        .map(|cell| cell.map_or("-".into(), |text| printable(&text)))
    };
    let mut rows = vec![TITLES.map(String::from)];
    rows.extend(reports.iter().map(row));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let shown = (0..TITLES.len()).filter(|&column| sweep || TITLES[column] != "LARGEST");
    let columns: Vec<_> = shown
        .map(|column| (column, width(column).unwrap_or(0)))
        .collect();
    for row in &rows {
        let cells = columns
            .iter()
            .map(|&(column, width)| format!("{:width$}", row[column]));
        writeln!(out, "{}", Vec::from_iter(cells).join("  ").trim_end())?;
    }

    let mut notes = reports
        .iter()
        .filter_map(|r| Some((&r.probe.target, finding(r.finding.as_ref()?))));
    let mut gap = "\n";
    notes.try_for_each(|(target, why)| {
        let line = printable(&format!("{target}: {why}"));
        writeln!(out, "{}{line}", std::mem::take(&mut gap))
    })
}

pub fn interrupted(done: usize, targets: usize) -> String {
    format!("interrupted after {done} of {targets} targets")
}

/// Says that a line of a list of targets was passed over.
pub fn title(file: &str, line: usize) -> String {
    format!("{file}: line {line} is taken for a title")
}
