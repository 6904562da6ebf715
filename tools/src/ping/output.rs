// SPDX-License-Identifier: GPL-2.0

//! Reports as text. Names come from peers and files, so they are escaped here.

use super::{probe::Report, session::Event, tally::Summary, wire::UNSUPPORTED};
use crate::text::printable;
use std::io::{self, Write};

/// A flood shows only its losses, a dot for each.
pub fn event(out: &mut impl Write, host: &str, event: &Event, flood: bool) -> io::Result<()> {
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
        Event::Refused(sequence, UNSUPPORTED) => {
            writeln!(out, "From {host}: seq={sequence} alive, but no ib_pingd")
        }
        Event::Refused(sequence, status) => {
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
    if dotted && report.summary.received < report.summary.sent {
        writeln!(out)?;
    }
    let heading = match (&report.address, &report.source, &report.device, report.port) {
        (Some(address), Some(source), Some(device), Some(port)) => {
            format!("{address} from {source} on {device} port {port}")
        }
        _ => report.target.clone(),
    };
    writeln!(out, "--- {} ---", printable(&heading))?;
    statistics(out, &report.summary)?;
    let sizes = report.sizes.as_ref();
    if let Some((largest, mtu)) = sizes.and_then(|sizes| sizes.largest_ok.zip(sizes.port_mtu)) {
        writeln!(
            out,
            "largest payload that got through: {largest} bytes (port MTU {mtu})"
        )?;
    }
    if let Some(explanation) = &report.explanation {
        writeln!(out, "{}", printable(explanation))?;
    }
    let Some(like) = &report.like else {
        return Ok(());
    };
    let verdict = match like.works {
        Some(true) => "works now",
        Some(false) => "does not work now",
        None => "passes small packets now, and was not tried with full ones",
    };
    let mtu = like.mtu.map(|mtu| format!(" with its MTU of {mtu}"));
    let mtu = mtu.filter(|_| like.works.is_some()).unwrap_or_default();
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
    let row = |report: &Report| {
        let (summary, times) = (&report.summary, report.summary.rtt_us.as_ref());
        let largest = report.sizes.as_ref().and_then(|sizes| sizes.largest_ok);
        [
            Some(report.target.clone()),
            Some(summary.outcome.name().into()),
            Some(summary.sent.to_string()),
            Some(summary.received.to_string()),
            loss(summary),
            times.map(|times| millis(times.median)),
            times.map(|times| millis(times.max)),
            largest.map(|size| size.to_string()),
            report.device.clone(),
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
        .filter_map(|r| Some((&r.target, r.explanation.as_ref()?)));
    let mut gap = "\n";
    notes.try_for_each(|(target, why)| {
        let line = printable(&format!("{target}: {why}"));
        writeln!(out, "{}{line}", std::mem::take(&mut gap))
    })
}
