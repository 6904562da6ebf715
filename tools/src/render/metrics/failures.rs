// SPDX-License-Identifier: GPL-2.0

//! The metrics of ib_qpsnap.

use super::{exposition::Metrics, modules::add_missed};
use crate::{
    analysis::metrics::{kept, stuck, FailureKind, FailureTally},
    model::snapshot::{Loss, Status},
    source::snapshot::Listing,
};
use strum::IntoEnumIterator;

fn add_kind(
    metrics: &mut Metrics,
    name: &'static str,
    help: &'static str,
    kind: &FailureKind,
    value: f64,
) {
    let cause = kind.cause.to_string();
    let mut labels = vec![("device", kind.device.as_str()), ("cause", &cause)];
    labels.extend(kind.probe.then_some(("probe", "true")));
    labels.extend(kind.teardown.then_some(("teardown", "true")));
    metrics.add(name, help, &labels, value);
}

/// Adds the metrics of the module's listing; with a `tally`, the counter too.
pub fn add(metrics: &mut Metrics, listing: &Listing, tally: Option<&FailureTally>) {
    for (kind, kept) in &kept(listing) {
        let help = "Failed queue pairs whose snapshots are in memory now.";
        add_kind(metrics, "qp_failures_kept", help, kind, kept.count as f64);
        let help = "When the newest of the failures in memory happened.";
        let seconds = (kept.last_wall_ns / 1_000_000) as f64 / 1e3;
        add_kind(
            metrics,
            "qp_last_failure_timestamp_seconds",
            help,
            kind,
            seconds,
        );
    }
    for (kind, &total) in tally.iter().flat_map(|tally| &tally.totals) {
        let help = "Failed queue pairs whose snapshots this exporter has seen.";
        add_kind(metrics, "qp_failures_total", help, kind, total as f64);
    }
    for ((device, cause), count) in stuck(listing) {
        let labels = [("device", device), ("cause", &cause.to_string())];
        let help = "Queue pairs whose work has made no progress, and still makes none.";
        metrics.add("qps_stuck", help, &labels, count as f64);
    }
    if let Some(status) = listing.statuses.last() {
        add_status(metrics, status);
    }
}

fn add_status(metrics: &mut Metrics, status: &Status) {
    let help = "What ib_qpsnap records: 0 nothing, 1 failures, 2 every queue pair.";
    metrics.add("snapshot_level", help, &[], status.level.into());
    let help = "Snapshots that went with a device that was removed long ago.";
    metrics.add(
        "snapshots_lost_with_devices_total",
        help,
        &[],
        status.lost_with_devices as f64,
    );
    add_missed(metrics, "ib_qpsnap", status.missed_probes);
    for device in &status.devices {
        for loss in Loss::iter() {
            let labels = [("device", device.device.as_str()), ("reason", loss.into())];
            let help = "Snapshots that were not taken, or not kept.";
            metrics.add(
                "snapshots_lost_total",
                help,
                &labels,
                device.lost(loss) as f64,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::snapshot::add_text;

    fn sample() -> Listing {
        let mut listing = Listing::default();
        let text = include_str!("../../../tests/samples/snapshots-v1.txt");
        add_text(&mut listing, text, "sample", None).unwrap();
        listing
    }

    #[test]
    fn only_a_refused_datagram_of_ours_is_a_probe() {
        for (user, comm, kind, error, expected) in [
            (true, "rdmadiag", "UD", "LOC_QP_OP_ERR", true),
            (false, "ib_pingd", "UD", "LOC_QP_OP_ERR", true),
            (true, "ib_pingd", "UD", "LOC_QP_OP_ERR", false),
            (true, "job", "UD", "LOC_QP_OP_ERR", false),
            (true, "rdmadiag", "RC", "LOC_QP_OP_ERR", false),
            (true, "rdmadiag", "UD", "LOC_PROT_ERR", false),
        ] {
            let (mut listing, mut metrics) = (sample(), Metrics::default());
            let facts = &mut listing.records[0].facts;
            (facts.user, facts.comm, facts.kind) = (user, comm.into(), kind.parse().unwrap());
            facts.first_error.as_mut().unwrap().name = error.parse().unwrap();
            add(&mut metrics, &listing, None);
            let marked = metrics.to_string().contains(r#",probe="true"} 1"#);
            assert_eq!(marked, expected, "{comm} {kind} {error}");
        }
    }

    #[test]
    fn the_counter_outlasts_records_and_reloads() {
        let mut tally = FailureTally::default();
        let mut look = |listing: &Listing| {
            let mut metrics = Metrics::default();
            tally.update(listing);
            add(&mut metrics, listing, Some(&tally));
            let text = metrics.to_string();
            ["kept", "total"].map(|name| {
                let series =
                    format!("rdmadiag_qp_failures_{name}{{device=\"rxe0\",cause=\"cq_overrun\"}} ");
                text.lines()
                    .find_map(|line| line.strip_prefix(&series)?.parse().ok())
            })
        };
        assert_eq!(look(&sample()), [Some(1), Some(1)]);
        assert_eq!(look(&sample()), [Some(1), Some(1)]);

        let mut reloaded = sample();
        reloaded
            .records
            .iter_mut()
            .for_each(|record| record.facts.time_ns += 1);
        assert_eq!(look(&reloaded), [Some(1), Some(2)]);
        reloaded.records.clear();
        assert_eq!(look(&reloaded), [None, Some(2)]);
        assert_eq!(look(&Listing::default()), [None, None]);
    }
}
