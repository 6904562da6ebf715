// SPDX-License-Identifier: GPL-2.0

//! What `prf analyze` prints.

use super::names::track_name;
use crate::{
    analysis::ring::{Interval, IntervalKind, Latency, PairReport, Report, Stats, Totals},
    model::ring::{Micros, Queue, Summary},
    render::{
        terminal::{self, printable},
        words::count,
    },
};
use anyhow::Result;
use serde::{Serialize, Serializer};
use std::io::{self, Write};

/// The length of a histogram's longest bar.
const BAR: u64 = 40;
const FIGURES: [&str; 6] = ["COUNT", "MIN", "MEDIAN", "AVERAGE", "P99", "MAX"];

#[derive(Serialize)]
struct IntervalRow {
    measure: &'static str,
    index: u64,
    buffer: String,
    us: Micros,
}

impl From<&Interval> for IntervalRow {
    fn from(interval: &Interval) -> Self {
        Self {
            measure: match interval.kind {
                IntervalKind::Send => "send_interval",
                IntervalKind::Post => "post_interval",
            },
            index: interval.index,
            buffer: format!("{:01$x}", interval.buffer, usize::from(interval.width)),
            us: interval.ns.into(),
        }
    }
}

/// There can be millions, so each becomes a row only as it is written.
struct Intervals<'a>(&'a [Interval]);

impl Serialize for Intervals<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(IntervalRow::from))
    }
}

#[derive(Serialize)]
struct LatencyRow<'a> {
    name: String,
    device: Option<&'a str>,
    qpn: Option<u32>,
    queue: Queue,
    posts: u64,
    failed: u64,
    #[serde(flatten)]
    stats: &'a Stats,
}

impl<'a> From<&'a Latency> for LatencyRow<'a> {
    fn from(latency: &'a Latency) -> Self {
        let (device, qpn) = latency.qp().unzip();
        Self {
            name: track_name(&latency.owner),
            device,
            qpn,
            queue: latency.queue,
            posts: latency.posts,
            failed: latency.failed,
            stats: &latency.stats,
        }
    }
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(flatten)]
    totals: &'a Totals,
    latency: Vec<LatencyRow<'a>>,
    unpaired_completions: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pair: Option<&'a PairReport<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_event: Option<Intervals<'a>>,
}

pub fn json(
    out: &mut impl Write,
    report: &Report<'_>,
    per_event: Option<&[Interval]>,
) -> Result<()> {
    let json = Json {
        summary: &report.summary,
        totals: &report.totals,
        latency: report.latency.iter().map(LatencyRow::from).collect(),
        unpaired_completions: report.unpaired_completions,
        pair: report.pair.as_ref(),
        per_event: per_event.map(Intervals),
    };
    terminal::json(out, &json)
}

/// Prints one interval as SDP's perf.pl did.
pub fn interval(out: &mut impl Write, interval: &Interval) -> io::Result<()> {
    let row = IntervalRow::from(interval);
    writeln!(
        out,
        "skb_{}: {} {} - {}",
        row.measure, row.index, row.buffer, row.us
    )
}

fn figure(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn figures(of: &Stats) -> [String; 6] {
    [
        of.count.to_string(),
        figure(of.min_us),
        figure(of.median_us),
        figure(of.mean_us),
        figure(of.p99_us),
        figure(of.max_us),
    ]
}

/// Prints a blank line and the rows, with the first column to the left and the others to the right.
fn table(out: &mut impl Write, heads: &[&str], mut rows: Vec<Vec<String>>) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(
        0,
        heads
            .iter()
            .chain(&FIGURES)
            .map(|&head| head.into())
            .collect(),
    );
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    writeln!(out)?;
    for row in &rows {
        write!(out, "{:1$}", row[0], widths[0])?;
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            write!(out, "  {cell:>width$}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn histogram(out: &mut impl Write, title: &str, stats: &Stats) -> io::Result<()> {
    let buckets = &stats.histogram;
    let tallest = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    let width = figure(buckets.last().map(|bucket| bucket.to_us)).len();
    let count_width = tallest.to_string().len();
    writeln!(out, "\n{title} (us)")?;
    for bucket in buckets {
        let (from, to, count) = (bucket.from_us, bucket.to_us, bucket.count);
        let bar = "#".repeat((count * BAR).div_ceil(tallest) as usize);
        writeln!(
            out,
            "  {from:width$} .. {to:<width$}  {count:count_width$} |{bar}"
        )?;
    }
    Ok(())
}

pub fn text(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    let totals = &report.totals;
    // Scripts written for SDP's perf.pl read these nine lines.
    for (title, stats) in [
        ("skb send .. posted", &totals.send_to_posted),
        ("skb send interval", &totals.send_interval),
        ("skb post interval", &totals.post_interval),
    ] {
        let (median, mean) = (figure(stats.median_us), figure(stats.mean_us));
        writeln!(out, "{title}:\n  median : {median}\n  average: {mean}")?;
    }

    let mut measures = vec![
        ("send to posted", &totals.send_to_posted),
        ("send interval", &totals.send_interval),
        ("post interval", &totals.post_interval),
        ("QP send latency", &totals.qp_send_latency),
        ("QP recv latency", &totals.qp_recv_latency),
        ("socket latency", &totals.socket_latency),
    ];
    measures.retain(|(_, stats)| stats.count != 0);
    let pair = report.pair.as_ref().map(|pair| {
        let title = printable(&format!("{} .. {}", pair.from, pair.to));
        (title, &pair.stats)
    });
    measures.extend(pair.as_ref().map(|(title, stats)| (title.as_str(), *stats)));
    let rows = measures
        .iter()
        .map(|&(title, stats)| [title.into()].into_iter().chain(figures(stats)).collect());
    table(out, &["MEASURE (us)"], rows.collect())?;

    let rows = report.latency.iter().map(|of| {
        let first = [
            printable(&track_name(&of.owner)),
            of.queue.to_string(),
            of.posts.to_string(),
            of.failed.to_string(),
        ];
        first.into_iter().chain(figures(&of.stats)).collect()
    });
    table(
        out,
        &["LATENCY (us)", "QUEUE", "POSTS", "FAILED"],
        rows.collect(),
    )?;

    for (title, stats) in measures.iter().filter(|(_, stats)| stats.count != 0) {
        histogram(out, title, stats)?;
    }
    let summary = &report.summary;
    let (events, skipped) = (
        count(summary.events, "event"),
        count(summary.skipped_lines, "line"),
    );
    writeln!(out, "\n{events}, {skipped} skipped")
}
