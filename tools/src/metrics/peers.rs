// SPDX-License-Identifier: GPL-2.0

//! Round trip and loss to a list of peers.

use super::exposition::Metrics;
use crate::{
    ping::Finding,
    snap::{output::warn, saved},
};
use anyhow::{bail, ensure, Result};
use std::{collections::HashMap, path::Path};

const MAX_FILE: u64 = 1 << 20;

/// Checks that a target could be an address or a host name, since it becomes a label.
pub fn parse(text: &str) -> Result<String, &'static str> {
    let fits = |c: char| c.is_ascii_alphanumeric() || ".:%-_".contains(c);
    let possible = (1..=255).contains(&text.len()) && text.chars().all(fits);
    possible
        .then(|| text.into())
        .ok_or("it is not one address, host name, GID or LID")
}

/// Reads a target a line. `#` starts a comment.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let mut targets = Vec::new();
    for (number, line) in (1..).zip(saved::load(path, MAX_FILE)?.lines()) {
        let line = line.split('#').next().unwrap_or_default();
        // A spreadsheet adds quotes, and separators for its empty columns.
        let line =
            line.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{1a}\",;".contains(c));
        match parse(line) {
            Ok(target) => targets.push(target),
            Err(_) if line.is_empty() => {}
            Err(_) if targets.is_empty() => {
                warn(format!("line {number} of the peers is taken as a title"))
            }
            Err(why) => bail!("line {number}: {why}"),
        }
    }
    ensure!(!targets.is_empty(), "it names no peer: give one a line");
    Ok(targets)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let messy =
            "\u{feff}Rack 7 nodes\r\n\r\n\"192.0.2.2\",,\r\n # a\r\n node-7.example # b\r\n";
        let utf16: Vec<_> = messy.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [b"192.0.2.2\nnode-7.example", messy.as_bytes(), &utf16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read(file.path()).unwrap(), ["192.0.2.2", "node-7.example"]);
        }
    }
}
