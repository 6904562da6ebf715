// SPDX-License-Identifier: GPL-2.0

//! The ends of a connection, in words.

use super::{
    document::{End, FirstError, LogLine},
    names::{closure, Names},
};
use crate::{
    analysis::cluster::{Certainty, Condition, FindingCause, OtherEnd, SeenEnd, Trace},
    model::snapshot::Facts,
    render::{log, snapshot, words::optional},
};

pub fn condition(condition: &Condition) -> String {
    match condition {
        Condition::Troubled(facts, cause) | Condition::Live(facts, cause) => {
            let source = (facts.logged.as_ref()).map(|logged| log::source(facts, logged));
            snapshot::verdict(facts, cause) + &optional(" ", source, "")
        }
        Condition::RingError(entry) => {
            format!("There is no snapshot, but the ring says: {}.", entry.text)
        }
        Condition::Closed(how) => format!("It did not fail, but was {}.", closure(*how)),
        Condition::Unrecorded => "The ring shows neither a failure of it nor its end.".into(),
    }
}

fn trace(trace: Trace) -> String {
    match trace {
        Trace::NoBundle => "No bundle is from there: run rdmadiag report on that host.".into(),
        Trace::AmbiguousAddress => {
            "Several hosts have that address, and none shows this QP.".into()
        }
        Trace::BundleTooOld => "That host's bundle seems older than the connection.".into(),
        Trace::Rebooted => "That host has rebooted since the connection was made.".into(),
        Trace::Listed(state) => {
            let state = state.map_or("unknown".into(), ToString::to_string);
            format!("It is in state {state}; without ib_qpsnap there, no more is known.")
        }
        Trace::NumberReused => "It no longer exists, and its number belongs to another QP.".into(),
        Trace::Absent => "It no longer exists, and left no record of a failure.".into(),
        Trace::Unidentified => {
            "The log does not say enough to find it in that host's bundle.".into()
        }
        Trace::NoList => "That host's bundle does not list its QPs.".into(),
    }
}

pub fn seen<'a>(names: &'a Names, seen: &'a SeenEnd) -> End<'a> {
    let (life, facts) = (seen.end.life, seen.end.life.facts());
    let error = life.trouble().and_then(|facts| facts.first_error.as_ref());
    End {
        host: Some(names.host(seen.end.host)),
        device: Some(seen.end.device()),
        qpn: life.number(),
        address: facts.and_then(|facts| facts.path.source.clone()),
        state: seen.condition.state().into(),
        id: facts.map(|facts| facts.id).filter(|&id| id != 0),
        user: facts.map(|facts| facts.user),
        owner: facts.map(snapshot::owner),
        first_error: error.map(|error| FirstError {
            status: error.status,
            name: &error.name,
            wr_id: error.request.wr_id,
            opcode: error.request.opcode.as_ref(),
            vendor_err: error.vendor_error,
        }),
        log: (facts.and_then(|facts| facts.logged.as_ref())).map(|logged| LogLine {
            file: &logged.origin.file,
            line: logged.origin.line,
            library: logged.origin.library.into(),
        }),
        cause: FindingCause::of_end(&seen.condition).map(|cause| cause.to_string()),
        explanation: condition(&seen.condition),
        ..End::default()
    }
}

pub fn other<'a>(names: &'a Names, ours: &SeenEnd, theirs: &'a OtherEnd) -> End<'a> {
    let end = match theirs {
        OtherEnd::Seen(theirs, _) => seen(names, theirs),
        OtherEnd::Unseen(unseen) => End {
            host: unseen.host.map(|host| names.host(host)),
            device: unseen.device.as_deref(),
            qpn: unseen.qpn,
            explanation: trace(unseen.trace),
            ..End::default()
        },
    };
    let destination = ours.end.life.facts().and_then(Facts::destination);
    End {
        address: (end.address).or(destination.map(|destination| destination.to_string())),
        state: theirs.state().into(),
        paired: theirs.paired().map(Into::into),
        in_doubt: theirs.paired() == Some(Certainty::Likely),
        ..end
    }
}
