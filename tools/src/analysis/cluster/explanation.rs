// SPDX-License-Identifier: GPL-2.0

//! All findings in the order of time, and what follows from them together.

use super::{
    clock::{Certainty, Clocks},
    culprit::{self, Verdict},
    finding::Finding,
    host_findings,
    hosts::HostState,
    logs,
    pairing::Cluster,
    selection::Selection,
};
use crate::model::{bundle::contents::Bundle, cluster::Host};

pub struct Explanation<'a> {
    /// In the order of their IDs.
    pub hosts: Vec<HostState<'a>>,
    /// How many findings are left out for being older than those that were asked for.
    pub earlier: usize,
    /// The earliest first.
    pub findings: Vec<Finding<'a>>,
    /// `None` if there is no finding.
    pub first: Option<First>,
    /// The likeliest first. Each finding is of one.
    pub verdicts: Vec<Verdict>,
}

/// How sure it is that the first finding is the earliest.
pub struct First {
    pub certainty: Certainty,
    /// The other findings that may be earlier.
    pub rivals: usize,
}

fn first(clocks: &Clocks, findings: &[Finding]) -> Option<First> {
    let (earliest, others) = findings.split_first()?;
    let mut first = First {
        certainty: Certainty::Certain,
        rivals: 0,
    };
    for other in others {
        let (gap, mut certainty) = clocks.later(earliest.moment(), other.moment());
        if gap.low < 0 {
            first.rivals += 1;
            certainty = Certainty::Unknown;
        }
        first.certainty = first.certainty.min(certainty);
    }
    Some(first)
}

/// Explains all the hosts that [`gather`](super::gather) gave.
pub fn explain<'a>(hosts: &'a [Host], selection: &Selection) -> Explanation<'a> {
    let cluster = Cluster::new(hosts);
    let clocks = &cluster.clocks;

    let mut findings = host_findings::all(&cluster);
    findings.sort_by_key(
        |&Finding {
             time, host, qpn, ..
         }| { (time, &host.name, host.is_earlier_boot(), host.id, qpn) },
    );

    let earlier = selection.apply(hosts, &mut findings);
    let mut verdicts = culprit::verdicts(&cluster, &findings);
    logs::doubt_undated(&mut verdicts, &findings);

    Explanation {
        earlier,
        hosts: hosts
            .iter()
            .map(|host| HostState::of(&cluster, host))
            .collect(),
        first: first(clocks, &findings),
        verdicts,
        findings,
    }
}

impl Explanation<'_> {
    /// Whether a failure on any of the hosts would have been recorded.
    pub fn was_recording(&self) -> bool {
        let mut bundles = self.hosts.iter().flat_map(|state| &state.host.latest);
        bundles.any(Bundle::was_recording)
    }
}
