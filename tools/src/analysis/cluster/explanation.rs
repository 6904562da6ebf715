// SPDX-License-Identifier: GPL-2.0

//! All findings in the order of time, and what follows from them together.

use super::{
    clock::{Certainty, Clocks},
    connection,
    finding::Finding,
    hosts::HostState,
    incidents,
    pairing::Cluster,
};
use crate::model::cluster::Host;

pub struct Explanation<'a> {
    /// In the order of their IDs.
    pub hosts: Vec<HostState<'a>>,
    /// The earliest first.
    pub findings: Vec<Finding<'a>>,
    /// `None` if there is no finding.
    pub first: Option<First>,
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
pub fn explain(hosts: &[Host]) -> Explanation {
    let cluster = Cluster::new(hosts);
    let clocks = &cluster.clocks;

    let connections = connection::all(&cluster).into_iter();
    let mut findings = Vec::from_iter(connections.map(|one| Finding::of_connection(clocks, one)));
    for host in hosts {
        let incidents = incidents::of_host(host).into_iter();
        findings.extend(incidents.map(|one| Finding::of_incident(clocks, host, one)));
    }
    findings.sort_by_key(
        |&Finding {
             time, host, qpn, ..
         }| { (time, &host.name, host.is_earlier_boot(), host.id, qpn) },
    );

    Explanation {
        hosts: hosts
            .iter()
            .map(|host| HostState::of(&cluster, host))
            .collect(),
        first: first(clocks, &findings),
        findings,
    }
}
