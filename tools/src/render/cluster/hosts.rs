// SPDX-License-Identifier: GPL-2.0

//! A host's clock, its ports and what its bundle lacks, in words.

use super::{
    document,
    names::{time, Names},
};
use crate::{
    analysis::{
        cluster::{HostState, Note, Repeat},
        snapshot::gaps,
    },
    model::{
        bundle::{contents::Loss, format::RING},
        cluster::Ns,
    },
    render::{history, process, snapshot, words},
};
use std::num::NonZero;

pub fn repeat(Repeat { file, original }: &Repeat) -> String {
    format!("{file} repeats {original}, and counts once")
}

pub fn earlier(findings: usize) -> String {
    let findings = words::count(findings as u64, "earlier finding");
    format!("{findings} left out: --since reaches further back")
}

fn loss(loss: &Loss) -> Vec<String> {
    vec![match loss {
        Loss::Records(status) => return gaps(status).iter().map(snapshot::gap).collect(),
        Loss::Removed { path } => format!("{path} was taken out of the bundle"),
        Loss::Empty { path } => format!("{path} is empty"),
        Loss::Unreadable { path, error } => format!("{path} is left out: {error:.200}"),
        Loss::Partial { path, error } => format!("{path} is not whole: {error:.200}"),
        Loss::DamagedRecords {
            path,
            count,
            first_error,
        } => {
            let records = words::count(*count, "damaged record");
            format!("{path}: {records} left out, the first since {first_error:.200}")
        }
        Loss::LiveOmitted { count } => format!("{count:.20} live QPs are not shown"),
        Loss::RingWithoutOrigin => "the ring is left out, since its times have no origin".into(),
        Loss::DamagedRingLines(count) => {
            format!("{RING}: {} left out", words::count(*count, "damaged line"))
        }
        Loss::RingOverwritten(count) => {
            format!("the ring lost {}", words::count(*count, "older event"))
        }
    }]
}

fn note(note: &Note) -> String {
    let count = |count: &NonZero<usize>, noun| words::count(count.get() as u64, noun);
    let (port, what) = match note {
        Note::NotRecording => return "nothing was recording: run modprobe ib_qpsnap".into(),
        Note::Panicked(panic, at) => {
            let reason = panic.reason.as_ref().map(|reason| format!("{reason:.200}"));
            let kept = (panic.failures.filter(|all| *all > panic.written as u64))
                .map(|all| format!("{} of its {all} failures", panic.written));
            return format!(
                "its kernel panicked at {}{}{}",
                time(*at),
                words::optional(": ", reason, ""),
                words::optional("; the log has ", kept, "")
            );
        }
        Note::ClockStepped(ns) => {
            return format!("{}; all times are by the new one", words::clock_step(*ns))
        }
        Note::Recovered(hangs) => {
            return format!("{} recovered: see snap list", count(hangs, "hang"))
        }
        Note::TeardownRaces(races) => {
            return format!("{} at teardown: see snap list", count(races, "race"))
        }
        Note::Probes(verbs) => {
            let verbs = count(verbs, "refused verb");
            return format!("{verbs} stopped no process, as in probing: see snap history");
        }
        Note::Holding(holding) => return process::holding(holding),
        Note::Lost(what, count) => return format!("the history lost {count} of its {what}"),
        Note::Congestion(rise) => {
            return format!(
                "on {} port {}, {}",
                rise.device,
                rise.port,
                history::rise(rise)
            )
        }
        Note::NotActive(port, state) => (port, format!("is {state}")),
        Note::ErrorCounters(port, counters) => {
            let counts = counters
                .iter()
                .map(|(name, count)| format!("{name} {count}"));
            (
                port,
                format!("has counted {}", Vec::from_iter(counts).join(", ")),
            )
        }
    };
    format!("{} port {} {what}", port.device, port.number)
}

pub fn host<'a>(names: &'a Names, state: &'a HostState) -> document::Host<'a> {
    let (host, bundle) = (state.host, state.host.latest.as_ref());
    let millis = |ns: Ns| (ns / 1000) as f64 / 1e3;
    document::Host {
        host: names.host(host),
        files: &host.files,
        kernel: bundle.map(|bundle| bundle.manifest.kernel.as_str()),
        time: time(host.now),
        clock: state.clock.as_ref().map(|clock| document::Clock {
            reference: names.host(clock.reference),
            ahead_ms: millis(clock.likely),
            low_ms: millis(clock.ahead.low),
            high_ms: millis(clock.ahead.high),
            certainty: clock.certainty.into(),
        }),
        gaps: bundle
            .iter()
            .flat_map(|bundle| bundle.manifest.gaps())
            .collect(),
        losses: bundle
            .iter()
            .flat_map(|bundle| &bundle.losses)
            .flat_map(loss)
            .collect(),
        only_logged: host.is_only_logged(),
        notes: state.notes.iter().map(note).collect(),
    }
}
