// SPDX-License-Identifier: GPL-2.0

//! Prometheus metrics, and the two ways in which they are published.

mod exposition;
mod failures;
mod history;
pub mod http;
mod mads;
mod modules;
mod peers;
pub mod textfile;

pub use exposition::Metrics;

use crate::{
    analysis::metrics::{FailureTally, PeerTally},
    source::modules::Modules,
};
use std::time::Duration;

/// Returns all metrics, as of `now` since the epoch.
///
/// Only an exporter that stays has a `tally`, and with it counters of its own.
pub fn page(
    modules: &Modules,
    peers: &PeerTally,
    tally: Option<&FailureTally>,
    now: Duration,
) -> Metrics {
    let mut metrics = Metrics::default();
    modules::add(&mut metrics, modules);
    if let Some(listing) = &modules.snapshots {
        failures::add(&mut metrics, listing, tally);
    }
    history::add(&mut metrics, &modules.history);
    if let Some(sample) = &modules.mads {
        mads::add(&mut metrics, sample);
    }
    peers::add_round(&mut metrics, &peers.last);
    if tally.is_some() {
        peers::add_totals(&mut metrics, peers);
    }
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    metrics.add("build_info", "The version of rdmadiag.", &version, 1.0);
    let (help, seconds) = ("When these metrics were collected.", now.as_secs() as f64);
    metrics.add("collected_timestamp_seconds", help, &[], seconds);
    metrics.finish()
}

/// Says what could not be read, and which peers could not be tried.
pub fn warnings(modules: &Modules, peers: &PeerTally) -> Vec<String> {
    let cut_off = modules
        .snapshots
        .iter()
        .flat_map(|listing| listing.warnings.clone());
    let unread = modules.errors().map(|error| format!("{error:#}"));
    let untried = peers
        .last
        .iter()
        .filter_map(|report| Some(format!("peer {}: {}", report.probe.target, report.error()?)));
    cut_off.chain(unread).chain(untried).collect()
}

pub fn serving(url: &str) -> String {
    format!("serving {url}")
}
