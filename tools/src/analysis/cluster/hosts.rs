// SPDX-License-Identifier: GPL-2.0

//! What is to be said of each host, apart from its findings.

use super::{clock::Certainty, pairing::Cluster};
use crate::model::{
    bundle::contents::{Port, PortState},
    cluster::{Host, Span},
};

/// A counter whose name has one of these counts something that should not happen.
const ERROR_COUNTERS: [&str; 8] = [
    "err",
    "discard",
    "drop",
    "downed",
    "out_of",
    "rnr",
    "timeout",
    "duplicate",
];

pub struct HostState<'a> {
    pub host: &'a Host,
    /// `None` for a reference, and for a host whose clock nothing relates to one.
    pub clock: Option<ClockOffset<'a>>,
    pub notes: Vec<Note<'a>>,
}

/// How far a host's clock is ahead of the one that times are given in.
pub struct ClockOffset<'a> {
    pub reference: &'a Host,
    pub ahead: Span,
    pub certainty: Certainty,
}

/// What is worth inspecting, but is no failure by itself.
pub enum Note<'a> {
    ErrorCounters(&'a Port, Vec<&'a (String, u64)>),
    NotActive(&'a Port, &'a PortState),
}

fn is_error_counter(name: &str) -> bool {
    ERROR_COUNTERS.iter().any(|part| name.contains(part)) && !name.contains("deferred")
}

fn notes(port: &Port) -> impl Iterator<Item = Note> {
    let errors = Vec::from_iter(
        port.counters
            .iter()
            .filter(|(name, _)| is_error_counter(name)),
    );
    let errors = (!errors.is_empty()).then_some(Note::ErrorCounters(port, errors));
    let state = port
        .state
        .as_ref()
        .filter(|&state| *state != PortState::Active);
    errors
        .into_iter()
        .chain(state.map(|state| Note::NotActive(port, state)))
}

impl<'a> HostState<'a> {
    pub(super) fn of(cluster: &Cluster<'a>, host: &'a Host) -> Self {
        let (reference, skew) = cluster.clocks.reference(host.id, host.now);
        let clock = (reference != host.id && skew.ahead.is_bounded()).then(|| ClockOffset {
            reference: &cluster.hosts[reference],
            ahead: -skew.ahead,
            certainty: Certainty::of(skew.firm),
        });
        let notes = host.ports().iter().flat_map(notes).collect();
        Self { host, clock, notes }
    }
}
