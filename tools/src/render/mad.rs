// SPDX-License-Identifier: GPL-2.0

//! The counts of MADs and their rates.

use super::{terminal::printable, words};
use crate::{
    analysis::mad::{Gap, Rated, RatedRow, RatedWriter},
    model::mad::{class, Sample},
};
use serde_json::{json, Value};
use std::io::{self, Write};

pub const RESET: &str = "The counts are reset.";

fn class_column(class: u8) -> String {
    format!("{class:#04x} {}", class::name(class))
}

pub fn row_table(out: &mut impl Write, rows: &[RatedRow]) -> io::Result<()> {
    let Some(first) = rows.first() else {
        return writeln!(out, "No MADs.");
    };
    let names: Vec<_> = rows
        .iter()
        .map(|row| printable(&row.totals.device))
        .collect();
    let width = names
        .iter()
        .map(|name| name.chars().count())
        .fold(6, usize::max);
    let mut line = |device: &str, port: &str, class: &str, counts: [String; 5]| {
        write!(out, "{device:<width$} {port:>4}  {class:<20}")?;
        counts
            .iter()
            .try_for_each(|count| write!(out, " {count:>13}"))?;
        writeln!(out)
    };
    let unit = first.per_second.map_or("", |_| "/s");
    let titles = ["UMAD_READS", "UMAD_WRITES", "RECEIVED", "SENT", "TIMEOUTS"];
    line(
        "DEVICE",
        "PORT",
        "CLASS",
        titles.map(|title| format!("{title}{unit}")),
    )?;
    for (Rated { totals, per_second }, name) in rows.iter().zip(names) {
        let counts = match per_second {
            Some(rates) => rates.into_array().map(|rate| format!("{rate:.1}")),
            None => totals.counts.into_array().map(|count| count.to_string()),
        };
        line(
            &name,
            &totals.port.to_string(),
            &class_column(totals.class),
            counts,
        )?;
    }
    Ok(())
}

pub fn writer_table(out: &mut impl Write, writers: &[RatedWriter]) -> io::Result<()> {
    let Some(first) = writers.first() else {
        return writeln!(out, "No process has written a MAD.");
    };
    let mut line = |[writes, pid, class, comm]: [&str; 4]| {
        writeln!(out, "{writes:>16} {pid:>8}  {class:<20} {comm}")
    };
    let title = first.per_second.map_or("WRITES", |_| "WRITES/s");
    line([title, "PID", "LAST_CLASS", "COMMAND"])?;
    for Rated { totals, per_second } in writers {
        let writes = match (per_second, totals.uncounted) {
            (Some(rate), _) => format!("{rate:.1}"),
            (None, 0) => totals.writes.to_string(),
            (None, more) => format!("{}..{}", totals.writes, totals.writes.saturating_add(more)),
        };
        let pid = totals.pid.map_or("-".into(), |pid| pid.to_string());
        line([
            &writes,
            &pid,
            &class_column(totals.class),
            &printable(&totals.comm),
        ])?;
    }
    Ok(())
}

/// Writes the totals over all ports as the kernel's `samples/bpf/ibumad` does.
pub fn ibumad(out: &mut impl Write, rows: &[RatedRow]) -> io::Result<()> {
    let mut totals = [[0u128; 256]; 2];
    for row in rows.iter().map(|row| row.totals) {
        totals[0][usize::from(row.class)] += u128::from(row.counts.umad_reads);
        totals[1][usize::from(row.class)] += u128::from(row.counts.umad_writes);
    }
    for (title, counts) in ["Read", "Write"].into_iter().zip(totals) {
        writeln!(out, "{title} 'Class : count'")?;
        for (class, count) in counts.into_iter().enumerate().filter(|row| row.1 != 0) {
            writeln!(out, "{class:#04x} : {count}")?;
        }
    }
    Ok(())
}

pub fn status(out: &mut impl Write, sample: &Sample) -> io::Result<()> {
    let status = &sample.status;
    writeln!(
        out,
        "Counting on {} for {}; ib_umad is {}watched; {} missed, {} on no known port",
        words::count(sample.ports.len() as u64, "port"),
        words::duration(status.now_ns.saturating_sub(status.since_ns)),
        if status.umad { "" } else { "not " },
        words::count(status.missed, "probe"),
        words::count(status.unplaced, "event"),
    )?;
    let mut ports = sample.ports.iter();
    ports.try_for_each(|port| writeln!(out, "{} port {}", printable(&port.device), port.port))
}

pub fn status_json(sample: &Sample) -> Value {
    let mut status = json!(sample.status);
    status["ports"] = json!(sample.ports);
    status
}

pub fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Core => {
            "only umad is counted: build ib_madstat against the kernel's full source".into()
        }
        Gap::Timeouts => "timeouts are not counted: dmesg says why".into(),
        Gap::Umad => "umad is not counted: ib_umad's tracepoints are out of reach".into(),
        Gap::MissedProbes(count) => {
            format!("the kernel skipped the probe for timeouts {count} times")
        }
        Gap::Unplaced(count) => format!(
            "{count} events are left out: their device was coming or going, or is past max_ports"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        analysis::mad::rows,
        source::mad::{parse, tests::SAMPLE},
    };

    #[test]
    fn the_total_of_all_ports_may_exceed_a_counter() {
        let (mut sample, mut out) = (parse(SAMPLE).unwrap(), Vec::new());
        sample.rows.truncate(2);
        for row in &mut sample.rows {
            (row.class, row.counts.umad_reads) = (class::CM, u64::MAX);
        }
        ibumad(&mut out, &rows(&sample, None)).unwrap();
        let text = String::from_utf8(out).unwrap();
        assert!(text.contains("0x07 : 36893488147419103230\n"), "{text}");
    }
}
