// SPDX-License-Identifier: GPL-2.0

//! The counts and their rates, as text and as JSON.

use super::{
    class,
    kernel::{Counts, Row, Sample, Writer},
};
use crate::{snap::units, text::printable};
use serde::Serialize;
use std::{
    collections::HashMap,
    io::{self, Write},
};

/// A row or a writer; under `--watch`, with its rate.
#[derive(Serialize)]
pub struct Rated<'a, T, R> {
    #[serde(flatten)]
    pub totals: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_second: Option<R>,
}

pub type RatedRow<'a> = Rated<'a, Row, Counts<f64>>;
pub type RatedWriter<'a> = Rated<'a, Writer, f64>;

/// What has happened between two samples.
struct Span<'a> {
    /// `None` if the counts have started again meanwhile.
    before: Option<&'a Sample>,
    seconds: f64,
}

impl<'a> Span<'a> {
    fn new(before: &'a Sample, now: &Sample) -> Self {
        let start_ns = before.status.now_ns.max(now.status.since_ns);
        Self {
            before: Some(before).filter(|before| before.status.since_ns == now.status.since_ns),
            seconds: now.status.now_ns.saturating_sub(start_ns).max(1) as f64 / 1e9,
        }
    }

    fn rate(&self, before: u64, now: u64) -> f64 {
        now.checked_sub(before).unwrap_or(now) as f64 / self.seconds
    }
}

pub fn rows<'a>(now: &'a Sample, before: Option<&Sample>) -> Vec<RatedRow<'a>> {
    let span = before.map(|before| Span::new(before, now));
    // A device keeps this key when it is renamed.
    let key = |row: &Row| (row.added_ns, row.port, row.class);
    let earlier = span
        .iter()
        .flat_map(|span| span.before)
        .flat_map(|before| &before.rows);
    let earlier: HashMap<_, _> = earlier.map(|row| (key(row), row.counts)).collect();
    let rate = |span: &Span, row: &Row| {
        let old = earlier
            .get(&key(row))
            .copied()
            .unwrap_or_default()
            .into_array();
        let new = row.counts.into_array();
        Counts::from_array(std::array::from_fn(|i| span.rate(old[i], new[i])))
    };
    let rated = |row| Rated {
        totals: row,
        per_second: span.as_ref().map(|span| rate(span, row)),
    };
    now.rows.iter().map(rated).collect()
}

/// Returns the writers, the busiest first.
pub fn writers<'a>(
    now: &'a Sample,
    before: Option<&Sample>,
    by_name: bool,
) -> Vec<RatedWriter<'a>> {
    fn table(sample: &Sample, by_name: bool) -> &[Writer] {
        match by_name {
            true => &sample.commands,
            false => &sample.processes,
        }
    }
    let span = before.map(|before| Span::new(before, now));
    let rate = |span: &Span, new: &Writer| {
        // One that lost its place and came back has another `uncounted`.
        let same = |old: &&Writer| {
            (old.pid, old.start_ns, old.uncounted) == (new.pid, new.start_ns, new.uncounted)
                && (!by_name || old.comm == new.comm)
        };
        let old = span
            .before
            .and_then(|before| table(before, by_name).iter().find(same));
        span.rate(old.map_or(0, |old| old.writes), new.writes)
    };
    let rated = |writer| Rated {
        totals: writer,
        per_second: span.as_ref().map(|span| rate(span, writer)),
    };
    let mut writers: Vec<_> = table(now, by_name).iter().map(rated).collect();
    let speed = |writer: &RatedWriter| writer.per_second.unwrap_or_default();
    writers.sort_by(|a, b| speed(b).total_cmp(&speed(a)));
    writers
}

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
        units::count(sample.ports.len() as u64, "port"),
        units::duration(status.now_ns.saturating_sub(status.since_ns)),
        if status.umad { "" } else { "not " },
        units::count(status.missed, "probe"),
        units::count(status.unplaced, "event"),
    )?;
    let mut ports = sample.ports.iter();
    ports.try_for_each(|port| writeln!(out, "{} port {}", printable(&port.device), port.port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(now_s: u64, since_s: u64, device: &str, added_ns: u64, count: u64) -> Sample {
        Sample::parse(&format!(
            "madstat version=1 now_ns={now_s}000000000 since_ns={since_s}000000000 core=true \
             timeouts=true umad=true missed=0 unplaced=0 evicted=0\n\
             port device=\"{device}\" port=1 added_ns={added_ns}\n\
             class device=\"{device}\" port=1 class=7 umad_reads=0 umad_writes=0 received=0 \
             sent={count} timeouts=0\n\
             process pid=1 start_ns=1 comm=\"idle\" class=7 writes=1000 uncounted=0\n\
             process pid=2 start_ns={added_ns} comm=\"busy\" class=7 writes={count} uncounted=0\n"
        ))
        .unwrap()
    }

    #[test]
    fn rates_survive_renames_resets_and_new_devices() {
        let before = sample(10, 1, "a", 5, 100);
        let rate = |now| rows(&now, Some(&before))[0].per_second.unwrap().sent;
        assert_eq!(rate(sample(14, 1, "a", 5, 120)), 5.0);
        assert_eq!(rate(sample(14, 1, "renamed", 5, 120)), 5.0);
        assert_eq!(rate(sample(14, 12, "a", 5, 120)), 60.0);
        assert_eq!(rate(sample(14, 1, "a", 6, 120)), 30.0);
    }

    #[test]
    fn the_total_of_all_ports_may_exceed_a_counter() {
        let mut both = [1, 2].map(|added_ns| sample(10, 1, "a", added_ns, 0));
        for sample in &mut both {
            sample.rows[0].counts.umad_reads = u64::MAX;
        }
        let (all, mut out) = (
            both.iter().flat_map(|sample| rows(sample, None)),
            Vec::new(),
        );
        ibumad(&mut out, &Vec::from_iter(all)).unwrap();
        assert!(String::from_utf8(out)
            .unwrap()
            .contains("0x07 : 36893488147419103230\n"));
    }

    #[test]
    fn watched_writers_rank_by_rate_and_a_reused_pid_starts_again() {
        let before = sample(10, 1, "a", 5, 100);
        let top = |now| {
            let writers = writers(&now, Some(&before), false);
            (writers[0].totals.pid, writers[0].per_second)
        };
        assert_eq!(top(sample(14, 1, "a", 5, 120)), (Some(2), Some(5.0)));
        assert_eq!(top(sample(14, 1, "a", 6, 120)), (Some(2), Some(30.0)));
    }
}
