// SPDX-License-Identifier: GPL-2.0

//! Round trip and loss to a list of peers.

use super::exposition::Metrics;
use crate::analysis::{
    metrics::{is_up, loss_ratio, PeerTally},
    ping::Report,
};

pub fn add_round(metrics: &mut Metrics, reports: &[Report]) {
    for report in reports {
        let peer = ("peer", report.probe.target.as_str());
        let help = "Whether the peer answered in the last round of pings.";
        metrics.add("peer_up", help, &[peer], is_up(report).into());
        let help = "What came of the last round of pings.";
        let labels = [peer, ("outcome", report.outcome.name())];
        metrics.add("peer_outcome", help, &labels, 1.0);
        if let Some(ratio) = loss_ratio(report) {
            let help = "The share of the last round's pings that got no reply.";
            metrics.add("peer_loss_ratio", help, &[peer], ratio);
        }
        let Some(times) = &report.probe.summary.rtt_us else {
            continue;
        };
        for (stat, us) in [
            ("min", times.min),
            ("median", times.median),
            ("max", times.max),
        ] {
            let help = "Round-trip times in the last round of pings.";
            let seconds = (us * 1e3).round() / 1e9;
            metrics.add("peer_rtt_seconds", help, &[peer, ("stat", stat)], seconds);
        }
    }
}

pub fn add_totals(metrics: &mut Metrics, peers: &PeerTally) {
    for (peer, totals) in &peers.totals {
        let labels = [("peer", peer.as_str())];
        let help = "Pings sent to the peer.";
        metrics.add("peer_requests_total", help, &labels, totals.sent as f64);
        let help = "Replies from the peer.";
        metrics.add("peer_replies_total", help, &labels, totals.received as f64);
    }
}
