// SPDX-License-Identifier: GPL-2.0

//! Loss on the way to a list of peers, over rounds of pings.

use crate::{analysis::ping::Report, model::ping::Outcome};
use std::collections::BTreeMap;

/// Whether the peer answered only with errors, which shows a path but measures nothing.
fn only_refused(report: &Report) -> bool {
    matches!(report.outcome, Outcome::NoPingd | Outcome::Refused)
}

pub fn is_up(report: &Report) -> bool {
    report.probe.summary.received != 0 || only_refused(report)
}

/// Returns the share of pings that got no reply, if they measured that.
pub fn loss_ratio(report: &Report) -> Option<f64> {
    let summary = &report.probe.summary;
    (!only_refused(report)).then(|| match summary.received {
        0 => 1.0,
        received => (summary.sent - received) as f64 / summary.sent as f64,
    })
}

#[derive(Default)]
pub struct Totals {
    pub sent: u64,
    pub received: u64,
}

/// What the last round found, and the sums over all rounds.
#[derive(Default)]
pub struct PeerTally {
    pub last: Vec<Report>,
    pub totals: BTreeMap<String, Totals>,
}

impl PeerTally {
    pub fn update(&mut self, round: Vec<Report>) {
        for Report { probe, .. } in round.iter().filter(|report| !only_refused(report)) {
            let totals = self.totals.entry(probe.target.clone()).or_default();
            totals.sent += probe.summary.sent;
            totals.received += probe.summary.received;
        }
        self.last = round;
    }
}
