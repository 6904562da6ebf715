// SPDX-License-Identifier: GPL-2.0

//! Failed queue pairs, counted by device and cause.

use crate::{
    analysis::snapshot::{cause, is_still_stuck, is_teardown_race, Cause},
    model::{
        selftest,
        snapshot::{Class, Facts},
        verbs::QpType,
    },
    source::snapshot::Listing,
};
use std::collections::{BTreeMap, HashSet};

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub struct FailureKind {
    pub device: String,
    pub cause: Cause,
    /// Whether the QP was one of our own probes, or one that `selftest` broke.
    pub probe: bool,
    /// Whether it was only a race at teardown.
    pub teardown: bool,
}

impl FailureKind {
    fn of(facts: &Facts) -> Self {
        let (device, cause) = (facts.device.clone(), cause(facts));
        let probe = is_probe(facts, &cause) || selftest::owns(facts);
        Self {
            device,
            cause,
            probe,
            teardown: is_teardown_race(facts),
        }
    }
}

/// rxe breaks a probe's QP when its own host refuses a packet, and that is only a lost probe.
///
/// A process can take any name, so nothing else that befalls a QP of that name passes for this.
fn is_probe(facts: &Facts, cause: &Cause) -> bool {
    let owner = if facts.user { "rdmadiag" } else { "ib_pingd" };
    facts.comm == owner && facts.kind == QpType::Ud && *cause == Cause::LocalOperationError
}

fn failures(listing: &Listing) -> impl Iterator<Item = &Facts> {
    let records = listing.records.iter().map(|record| &record.facts);
    records.filter(|facts| facts.class == Class::Failure)
}

/// The failures of one kind whose records are in memory.
#[derive(Default)]
pub struct Kept {
    pub count: u64,
    pub last_wall_ns: u64,
}

pub fn kept(listing: &Listing) -> BTreeMap<FailureKind, Kept> {
    let mut all = BTreeMap::<_, Kept>::new();
    for facts in failures(listing) {
        let kept = all.entry(FailureKind::of(facts)).or_default();
        kept.count += 1;
        kept.last_wall_ns = kept.last_wall_ns.max(facts.time());
    }
    all
}

/// Counts the queue pairs that hang now, by device and cause.
pub fn stuck(listing: &Listing) -> BTreeMap<(&str, Cause), u64> {
    let (mut all, records) = (BTreeMap::new(), listing.records.iter());
    for facts in records
        .map(|record| &record.facts)
        .filter(|facts| is_still_stuck(facts))
    {
        *all.entry((facts.device.as_str(), cause(facts)))
            .or_default() += 1;
    }
    all
}

/// Counts each failure once, so that the count outlasts its record.
#[derive(Default)]
pub struct FailureTally {
    /// The ID and the time of each record in the last listing. IDs alone come again after a reload.
    seen: HashSet<(u64, u64)>,
    pub totals: BTreeMap<FailureKind, u64>,
}

impl FailureTally {
    pub fn update(&mut self, listing: &Listing) {
        let identity = |facts: &Facts| (facts.id, facts.time_ns);
        for facts in failures(listing).filter(|facts| !self.seen.contains(&identity(facts))) {
            *self.totals.entry(FailureKind::of(facts)).or_default() += 1;
        }
        self.seen = failures(listing).map(identity).collect();

        // Devices come and go without end. Their counts go when the module has forgotten them.
        let devices = listing.statuses.iter().flat_map(|status| &status.devices);
        let mut known: HashSet<_> = devices.map(|device| &device.device).collect();
        known.extend(failures(listing).map(|facts| &facts.device));
        self.totals.retain(|kind, _| known.contains(&kind.device));
    }
}
