// SPDX-License-Identifier: GPL-2.0

//! The metrics of ib_qpsnap.

use super::exposition::Metrics;
use crate::snap::{
    diagnosis::diagnose,
    facts::{Class, Facts, Status},
    listing::Listing,
};
use std::collections::{BTreeMap, HashSet};

/// A device, a cause, and whether the QP was one of our own probes.
type Key = (String, String, bool);

/// Counts each failure once, so that the count outlasts its record.
#[derive(Default)]
pub struct Tally {
    /// The ID and the time of each record at the last look. IDs alone come again after a reload.
    seen: HashSet<(u64, u64)>,
    totals: BTreeMap<Key, u64>,
}

/// rxe breaks a probe's QP when its own host refuses a packet, and that is only a lost probe.
///
/// A process can take any name, so nothing else that befalls a QP of that name passes for this.
fn is_probe(facts: &Facts, cause: &str) -> bool {
    let owner = if facts.user { "rdmadiag" } else { "ib_pingd" };
    facts.comm == owner && facts.kind == "UD" && cause == "local_operation_error"
}

fn labels((device, cause, probe): &Key) -> Vec<(&'static str, &str)> {
    let mut labels = vec![("device", device.as_str()), ("cause", cause)];
    labels.extend(probe.then_some(("probe", "true")));
    labels
}

/// Adds the metrics of the module's listing; with a `tally`, the counter too.
pub fn add(metrics: &mut Metrics, listing: &Listing, mut tally: Option<&mut Tally>) {
    let (mut kept, mut seen) = (BTreeMap::<Key, (u64, u64)>::new(), HashSet::new());
    let records = listing.records.iter().map(|record| &record.facts);
    for facts in records.filter(|facts| facts.class == Class::Failure) {
        let cause = diagnose(facts, None).cause;
        let probe = is_probe(facts, &cause);
        let key = (facts.device.clone(), cause, probe);
        let identity = (facts.id, facts.time_ns);
        if let Some(tally) = tally
            .as_mut()
            .filter(|tally| !tally.seen.contains(&identity))
        {
            *tally.totals.entry(key.clone()).or_default() += 1;
        }
        seen.insert(identity);
        let (count, last_ns) = kept.entry(key).or_default();
        (*count, *last_ns) = (*count + 1, facts.wall_ns.max(*last_ns));
    }
    for (key, &(count, last_ns)) in &kept {
        let help = "Failed queue pairs whose snapshots are in memory now.";
        metrics.add("qp_failures_kept", help, &labels(key), count as f64);
        let help = "When the newest of the failures in memory happened.";
        let seconds = (last_ns / 1_000_000) as f64 / 1e3;
        metrics.add(
            "qp_last_failure_timestamp_seconds",
            help,
            &labels(key),
            seconds,
        );
    }
    if let Some(tally) = tally {
        tally.seen = seen;
        // Devices come and go without end. Their counts go when the module has forgotten them.
        let devices = listing.statuses.iter().flat_map(|status| &status.devices);
        let mut known: HashSet<_> = devices.map(|device| &device.device).collect();
        known.extend(kept.keys().map(|(device, ..)| device));
        tally
            .totals
            .retain(|(device, ..), _| known.contains(device));
        for (key, &total) in &tally.totals {
            let help = "Failed queue pairs whose snapshots this exporter has seen.";
            metrics.add("qp_failures_total", help, &labels(key), total as f64);
        }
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
    super::modules::add_missed(metrics, "ib_qpsnap", status.missed_probes);
    for device in &status.devices {
        for (reason, count) in [
            ("overwritten", device.lost_overwritten),
            ("in_burst", device.lost_in_burst),
            ("unrecorded", device.lost_unrecorded),
            ("unchecked", device.unchecked),
            ("routine", device.lost_routine),
            ("manual", device.lost_manual),
        ] {
            let labels = [("device", device.device.as_str()), ("reason", reason)];
            let help = "Snapshots that were not taken, or not kept.";
            metrics.add("snapshots_lost_total", help, &labels, count as f64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snap::parse;

    fn sample() -> Listing {
        let mut listing = Listing::default();
        let text = include_str!("../../tests/samples/snapshots-v1.txt");
        parse::add_text(&mut listing, text, "sample", None).unwrap();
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
            (facts.user, facts.comm, facts.kind) = (user, comm.into(), kind.into());
            facts.first_error.as_mut().unwrap().name = error.into();
            add(&mut metrics, &listing, None);
            let marked = metrics.to_string().contains(r#",probe="true"} 1"#);
            assert_eq!(marked, expected, "{comm} {kind} {error}");
        }
    }

    #[test]
    fn the_counter_outlasts_records_and_reloads() {
        let mut tally = Tally::default();
        let mut look = |listing: &Listing| {
            let mut metrics = Metrics::default();
            add(&mut metrics, listing, Some(&mut tally));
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
