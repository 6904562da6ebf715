// SPDX-License-Identifier: GPL-2.0

//! Round trip and loss to a list of peers.

use super::exposition::Metrics;
use crate::ping::Finding;
use std::collections::HashMap;

/// Checks that a target could be an address or a host name, since it becomes a label.
pub fn parse(text: &str) -> Result<String, &'static str> {
    let fits = |c: char| c.is_ascii_alphanumeric() || ".:%-_".contains(c);
    let possible = (1..=255).contains(&text.len()) && text.chars().all(fits);
    possible
        .then(|| text.into())
        .ok_or("it is not one address, host name, GID or LID")
}

/// What the last round of pings found, and the sums over all rounds.
#[derive(Default)]
pub struct Peers {
    last: Vec<Finding>,
    /// Requests and replies, by peer.
    totals: HashMap<String, [u64; 2]>,
}

fn outcome(finding: &Finding) -> &'static str {
    finding
        .outcome
        .as_ref()
        .map_or("error", |outcome| outcome.name())
}

/// Whether the peer answered only with errors, which shows a path but measures nothing.
fn only_refused(finding: &Finding) -> bool {
    matches!(outcome(finding), "no_pingd" | "refused")
}

impl Peers {
    pub fn record(&mut self, findings: Vec<Finding>) {
        for finding in findings.iter().filter(|finding| !only_refused(finding)) {
            let [sent, received] = self.totals.entry(finding.target.clone()).or_default();
            *sent += u64::from(finding.sent);
            *received += u64::from(finding.received);
        }
        self.last = findings;
    }

    /// Says why any peer could not be tried.
    pub fn errors(&self) -> impl Iterator<Item = String> + '_ {
        self.last.iter().filter_map(|finding| {
            let error = finding.outcome.as_ref().err()?;
            Some(format!("peer {}: {error}", finding.target))
        })
    }

    pub fn add(&self, metrics: &mut Metrics, with_counters: bool) {
        for finding in &self.last {
            let peer = ("peer", finding.target.as_str());
            let up = finding.received != 0 || only_refused(finding);
            let help = "Whether the peer answered in the last round of pings.";
            metrics.add("peer_up", help, &[peer], u8::from(up).into());
            let help = "What came of the last round of pings.";
            metrics.add(
                "peer_outcome",
                help,
                &[peer, ("outcome", outcome(finding))],
                1.0,
            );
            if !only_refused(finding) {
                let lost = finding.sent.saturating_sub(finding.received);
                let ratio = if up {
                    f64::from(lost) / f64::from(finding.sent)
                } else {
                    1.0
                };
                let help = "The share of the last round's pings that got no reply.";
                metrics.add("peer_loss_ratio", help, &[peer], ratio);
            }
            let times = finding.rtt_us.iter();
            for (stat, us) in
                times.flat_map(|t| [("min", t.min), ("median", t.median), ("max", t.max)])
            {
                let help = "Round-trip times in the last round of pings.";
                let seconds = (us * 1e3).round() / 1e9;
                metrics.add("peer_rtt_seconds", help, &[peer, ("stat", stat)], seconds);
            }
        }
        for (peer, &[sent, received]) in self.totals.iter().filter(|_| with_counters) {
            let labels = [("peer", peer.as_str())];
            metrics.add(
                "peer_requests_total",
                "Pings sent to the peer.",
                &labels,
                sent as f64,
            );
            metrics.add(
                "peer_replies_total",
                "Replies from the peer.",
                &labels,
                received as f64,
            );
        }
    }
}
