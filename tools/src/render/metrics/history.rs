// SPDX-License-Identifier: GPL-2.0

//! The metrics of what breaks no queue pair: refusals, exits, loss and leaks.

use super::exposition::Metrics;
use crate::{
    analysis::history::{self, diagnose, is_failure, ExitCause},
    model::history::History,
};
use std::collections::BTreeMap;

type Labels = Vec<(&'static str, String)>;

/// Adds the latest of the times for each set of labels.
fn add_latest(
    metrics: &mut Metrics,
    (name, help): (&'static str, &'static str),
    times: impl Iterator<Item = (Labels, u64)>,
) {
    let mut latest = BTreeMap::<Labels, u64>::new();
    for (labels, wall_ns) in times {
        let known = latest.entry(labels).or_default();
        *known = wall_ns.max(*known);
    }
    for (labels, wall_ns) in latest {
        let labels = Vec::from_iter(labels.iter().map(|(key, text)| (*key, text.as_str())));
        metrics.add(name, help, &labels, (wall_ns / 1_000_000) as f64 / 1e3);
    }
}

pub fn add(metrics: &mut Metrics, history: &History) {
    let Some(status) = &history.status else {
        return;
    };
    let refusals = history.refusals.iter().filter_map(|one| {
        let cause = Some(diagnose(one)).filter(|&cause| is_failure(one, cause))?;
        let labels = vec![
            ("device", one.device.clone()),
            ("verb", one.verb.to_string()),
            ("cause", cause.to_string()),
        ];
        Some((labels, status.wall(one.last_ns)))
    });
    let help = "When a process was last refused a verb, other than in probing.";
    add_latest(metrics, ("last_refusal_timestamp_seconds", help), refusals);

    let unclean = history.exits.iter().filter(|one| !one.ended.is_clean());
    let exits = unclean.map(|one| {
        let labels = vec![("cause", ExitCause::of(&one.ended).to_string())];
        (labels, status.wall(one.ended.time_ns))
    });
    let help = "When a process with connected queue pairs last ended other than cleanly.";
    add_latest(metrics, ("last_exit_timestamp_seconds", help), exits);

    let losses = history::losses(history).into_iter().map(|loss| {
        let labels = vec![
            ("device", loss.rise.device.clone()),
            ("port", loss.rise.port.to_string()),
            ("cause", loss.cause().into()),
        ];
        (labels, status.wall(loss.rise.last_ns))
    });
    let help = "When a port's counters last showed that it lost packets.";
    add_latest(metrics, ("last_loss_timestamp_seconds", help), losses);

    let owners = history::owners(history);
    let stopped = owners.iter().filter(|one| one.is_stopped()).count();
    let help = "Processes with connected queue pairs that are stopped or frozen.";
    metrics.add("processes_stopped", help, &[], stopped as f64);
    let qps = owners.iter().map(|one| one.qps).max();
    let help = "The most queue pairs that one process holds.";
    metrics.add("owner_qps_max", help, &[], qps.unwrap_or(0) as f64);
    let pinned = owners.iter().filter_map(|one| one.owner.pinned).max();
    let help = "The most memory that one owner of queue pairs has pinned.";
    metrics.add(
        "owner_pinned_bytes_max",
        help,
        &[],
        pinned.unwrap_or(0) as f64,
    );
    for (kind, lost) in status.losses() {
        let help = "Notes of the history that found no room, or gave way.";
        metrics.add("history_lost_total", help, &[("kind", kind)], lost as f64);
    }
}
