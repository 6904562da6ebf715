// SPDX-License-Identifier: GPL-2.0

//! What `prf analyze` prints.

use super::{
    analysis::{Analysis, Interval, Report},
    input::Input,
    log,
    message::Queue,
    stats::Stats,
};
use crate::{
    print::{self, warn},
    snap::units::count,
    text::printable,
};
use anyhow::Result;
use serde::{ser::SerializeStruct, Serialize, Serializer};
use std::io::{self, BufWriter, Write};

/// The length of a histogram's longest bar.
const BAR: u64 = 40;
const FIGURES: [&str; 6] = ["COUNT", "MIN", "MEDIAN", "AVERAGE", "P99", "MAX"];

impl Interval {
    fn measure(&self) -> &'static str {
        if self.is_post {
            "post_interval"
        } else {
            "send_interval"
        }
    }

    fn buffer(&self) -> String {
        format!("{:01$x}", self.buffer, usize::from(self.width))
    }
}

impl Serialize for Interval {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Interval", 4)?;
        fields.serialize_field("measure", self.measure())?;
        fields.serialize_field("index", &self.index)?;
        fields.serialize_field("buffer", &self.buffer())?;
        fields.serialize_field("us", &self.micros)?;
        fields.end()
    }
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_event: Option<Vec<Interval>>,
}

pub fn analyze(
    input: Input,
    pair: Option<(&str, &str)>,
    per_event: bool,
    json: bool,
) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut intervals = Vec::new();
    let mut analysis = Analysis::new(pair, |each: Interval| {
        if per_event && json {
            intervals.push(each);
        } else if per_event {
            let (measure, buffer) = (each.measure(), each.buffer());
            writeln!(
                out,
                "skb_{measure}: {} {buffer} - {}",
                each.index, each.micros
            )?;
        }
        Ok(())
    });
    let summary = log::read(&input, &mut analysis)?;
    let report = &analysis.finish(summary);

    if json {
        let per_event = per_event.then_some(intervals);
        print::json(&mut out, &Json { report, per_event })?;
    } else {
        text(&mut out, report)?;
    }
    // The warnings come last, where a terminal's user sees them.
    let flushed = out.flush();
    warn_of(report);
    Ok(flushed?)
}

fn warn_of(report: &Report<'_>) {
    report.summary.warn();
    if report.unpaired_completions != 0 {
        let completions = count(report.unpaired_completions, "completion");
        warn(format!(
            "{completions} had no post in the log; if wr_ids repeat, latencies may read too low"
        ));
    }
    match &report.pair {
        Some(pair) if pair.stats.count == 0 => warn(format!(
            "no pair with one buffer: --from matches {}, and --to matches {}",
            count(pair.from_events, "event"),
            count(pair.to_events, "event")
        )),
        None if report.latency.is_empty() && report.send_interval.count == 0 => warn(
            "the log has no posts to measure: write posts=1 completions=1 to \
             /proc/net/sdpprf_control, or choose events with --from and --to",
        ),
        _ => {}
    }
}

fn figure(value: Option<u64>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn figures(of: &Stats) -> [String; 6] {
    [
        Some(of.count),
        of.min_us,
        of.median_us,
        of.mean_us,
        of.p99_us,
        of.max_us,
    ]
    .map(figure)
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

fn text(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    // Scripts written for SDP's perf.pl read these nine lines.
    for (title, stats) in [
        ("skb send .. posted", &report.send_to_posted),
        ("skb send interval", &report.send_interval),
        ("skb post interval", &report.post_interval),
    ] {
        let (median, mean) = (figure(stats.median_us), figure(stats.mean_us));
        writeln!(out, "{title}:\n  median : {median}\n  average: {mean}")?;
    }

    let mut measures = vec![
        ("send to posted", &report.send_to_posted),
        ("send interval", &report.send_interval),
        ("post interval", &report.post_interval),
        ("QP send latency", &report.qp_send_latency),
        ("QP recv latency", &report.qp_recv_latency),
        ("socket latency", &report.socket_latency),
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
        let queue = if of.queue == Queue::Send {
            "send"
        } else {
            "recv"
        };
        let first = [
            printable(&of.name),
            queue.into(),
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
