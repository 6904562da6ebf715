// SPDX-License-Identifier: GPL-2.0

//! What stands out among hosts that are too many to list.

use super::{
    document::Host,
    hosts::host,
    names::{some, Names},
};
use crate::{analysis::cluster::Explanation, render::words::count};

/// A clock that is further off is worth a mention.
const IN_STEP_MS: f64 = 1000.0;

fn is_skewed(host: &Host) -> bool {
    (host.clock.as_ref()).is_some_and(|clock| clock.ahead_ms.abs() > IN_STEP_MS)
}

pub fn hosts(names: &Names, explanation: &Explanation) -> Vec<String> {
    let all = Vec::from_iter(explanation.hosts.iter().map(|one| host(names, one)));
    let line = |label: &str, what: &str, has: fn(&Host) -> bool| {
        let names = Vec::from_iter(all.iter().filter(|one| has(one)).map(|one| one.host));
        (!names.is_empty()).then(|| format!("   {label:<10} {what}: {}", some(names)))
    };
    let total = count(all.len() as u64, "host");
    let lines = [
        Some(format!("{total}, which rdmadiag explain --all lists.")),
        line("Clock", "More than a second off", is_skewed),
        line("Noted", "Ports with errors, or not active", |host| {
            !host.notes.is_empty()
        }),
        line("Missing", "Only logs tell of them", |host| host.only_logged),
        line("Missing", "Records or events were lost", |host| {
            !host.losses.is_empty()
        }),
        line("Missing", "Not all was collected", |host| {
            !host.gaps.is_empty()
        }),
    ];
    lines.into_iter().flatten().collect()
}
