// SPDX-License-Identifier: GPL-2.0

//! What is to be said of each host, apart from its findings.

use super::{clock::Certainty, pairing::Cluster};
use crate::{
    analysis::{
        history::{diagnose, is_failure, owners, Holding},
        snapshot::is_teardown_race,
    },
    model::{
        bundle::contents::{Port, PortState},
        cluster::{Host, Ns, Span},
        history::{CounterKind, History, HistoryStatus, Rise},
        panic::Summary,
    },
};
use std::num::NonZero;

/// So many owners, and so many rises of counters, are noted for a host.
const MOST_NOTED: usize = 3;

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
    pub likely: Ns,
    pub certainty: Certainty,
}

/// What is worth inspecting, but is no failure by itself.
pub enum Note<'a> {
    ErrorCounters(&'a Port, Vec<&'a (String, u64)>),
    NotActive(&'a Port, &'a PortState),
    NotRecording,
    /// That ended this boot, at this time.
    Panicked(&'a Summary, Ns),
    /// By so many nanoseconds, since one of its records.
    ClockStepped(i64),
    /// So many hangs have ended by themselves.
    Recovered(NonZero<usize>),
    TeardownRaces(NonZero<usize>),
    /// So many refusals did not stop their processes.
    Probes(NonZero<usize>),
    Holding(Holding<'a>),
    Congestion(&'a Rise),
    /// The history lost so many notes of this kind.
    Lost(&'static str, u64),
}

fn is_error_counter(name: &str) -> bool {
    use CounterKind::*;
    CounterKind::of(name).is_some_and(|kind| !matches!(kind, Congestion | Pause))
}

fn of_history(history: &History) -> Vec<Note> {
    let owners = owners(history).into_iter().take(MOST_NOTED);
    let mut notes = Vec::from_iter(owners.map(Note::Holding));
    let is_congestion = |rise: &&Rise| {
        matches!(
            rise.kind(),
            Some(CounterKind::Congestion | CounterKind::Pause)
        )
    };
    let latest = history.rises.iter().rev().filter(is_congestion);
    notes.extend(latest.take(MOST_NOTED).map(Note::Congestion));
    let probes = (history.refusals.iter()).filter(|one| !is_failure(one, diagnose(one)));
    notes.extend(NonZero::new(probes.count()).map(Note::Probes));
    let losses = history.status.iter().flat_map(HistoryStatus::losses);
    notes.extend(
        losses
            .filter(|loss| loss.1 != 0)
            .map(|(what, count)| Note::Lost(what, count)),
    );
    notes
}

fn of_records(host: &Host) -> impl Iterator<Item = Note> {
    let records = || host.lives.iter().flat_map(|life| &life.records);
    let step = records().find_map(|facts| facts.clock_step(host.epoch));
    let recovered =
        records().filter(|facts| facts.hang.as_ref().is_some_and(|hang| hang.recovered));
    let races = records().filter(|facts| is_teardown_race(facts));
    let off = (host.latest.as_ref()).is_some_and(|bundle| !bundle.was_recording());
    let notes = [
        (host.panic.as_ref()).map(|panic| Note::Panicked(panic, host.now)),
        off.then_some(Note::NotRecording),
        step.filter(|_| !host.is_earlier_boot())
            .map(Note::ClockStepped),
        NonZero::new(recovered.count()).map(Note::Recovered),
        NonZero::new(races.count()).map(Note::TeardownRaces),
    ];
    notes.into_iter().flatten()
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
            likely: -skew.likely,
            certainty: Certainty::of(skew.firm),
        });
        let notes = (of_records(host).chain(host.ports().iter().flat_map(notes)))
            .chain(host.history().into_iter().flat_map(of_history))
            .collect();
        Self { host, clock, notes }
    }
}
