// SPDX-License-Identifier: GPL-2.0

//! The ring's lines, to go with the kernel's records.

use crate::{
    analysis::snapshot::Timeline,
    model::{ring::SLACK_NS, snapshot::Record},
    source::ring::{about_qps, Entries},
};

/// Reads only what concerns these records. Returns `None` if sdpprf is not loaded.
pub fn timeline(records: &[&Record]) -> Option<Timeline> {
    let facts = || records.iter().map(|record| &record.facts);
    let first_ns = facts()
        .map(|facts| facts.owner.created_ns.unwrap_or(0))
        .min()?;
    let qpns = facts().map(|facts| facts.qpn).collect();
    let (ring, stats) = about_qps(qpns, first_ns.saturating_sub(SLACK_NS))?;
    Some(Timeline::new(Entries::new(&ring, stats.origin_ns)))
}
