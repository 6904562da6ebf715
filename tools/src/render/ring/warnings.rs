// SPDX-License-Identifier: GPL-2.0

//! What is amiss with a log, told on standard error.

use crate::{
    analysis::ring::Report,
    model::ring::Summary,
    render::{terminal::warn, words::count},
};

pub fn warn_of_log(summary: &Summary) {
    if let Some(first) = summary.first_skipped_line {
        let lines = count(summary.skipped_lines, "line");
        warn(format!(
            "skipped {lines} with no whole event; the first is line {first}"
        ));
    }
    if summary.lost_before != 0 {
        let lost = count(summary.lost_before, "earlier event");
        warn(format!(
            "the ring had wrapped, or the log's start was cut off: it lacks {lost}"
        ));
    }
    if summary.lost_within != 0 {
        let lost = count(summary.lost_within, "event");
        warn(format!(
            "the ring had wrapped, or lines were left out: gaps in the index stand for {lost}"
        ));
    }
    if summary.dumps > 1 {
        warn(format!(
            "the log holds {} dumps: nothing is measured from one to the next, \
                 and an event that is in two counts twice",
            summary.dumps
        ));
    }
    if summary.out_of_order != 0 {
        let events = count(summary.out_of_order, "event");
        warn(format!(
            "time steps back at {events}: a negative time counts as 0"
        ));
    }
}

pub fn warn_of_measures(report: &Report<'_>) {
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
        None if report.latency.is_empty() && report.totals.send_interval.count == 0 => warn(
            "the log has no posts to measure: write posts=1 completions=1 to \
             /proc/net/sdpprf_control, or choose events with --from and --to",
        ),
        _ => {}
    }
}
