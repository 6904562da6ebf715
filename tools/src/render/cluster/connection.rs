// SPDX-License-Identifier: GPL-2.0

//! A failed connection, in words.

use super::{
    document::{Details, Remark},
    ends,
    names::{closure, duration, Names},
    order::order,
    root_cause,
};
use crate::{
    analysis::{
        cluster::{
            Connection, Disagreement, EndState, NextStep, OtherEnd, Removal, Side, Suggestion,
        },
        snapshot::Guess,
    },
    model::snapshot::Facts,
    render::{
        snapshot,
        words::{optional, shell_word},
    },
};
use std::fmt::Display;

fn disagreement(disagreement: &Disagreement, [us, them]: [&str; 2]) -> String {
    let differ = |what, ours: &dyn Display, theirs: &dyn Display| {
        format!("{what} is {ours} at {us}, and {theirs} at {them}.")
    };
    let route = |name, facts: &Facts| {
        let from = optional(" from ", facts.path.source.as_ref(), "");
        format!("{name} sends{from} to {}", snapshot::peer(&facts.peer()))
    };
    let from = |side: &Side| match side {
        Side::Ours => (us, them),
        Side::Theirs => (them, us),
    };
    match disagreement {
        Disagreement::Gone(how) => format!(
            "{us} was still using {them}, which had been {}.",
            closure(*how)
        ),
        Disagreement::State(state) => {
            format!("{us} is connected, but {them} is in {state}, where it hears nothing.")
        }
        Disagreement::Address([ours, theirs]) | Disagreement::Qpn([ours, theirs]) => {
            format!("{}, but {}.", route(us, ours), route(them, theirs))
        }
        Disagreement::Mtu([ours, theirs]) => differ("The path MTU", ours, theirs),
        Disagreement::InterfaceMtu([ours, theirs]) => differ("The interface's MTU", ours, theirs),
        Disagreement::GidType([ours, theirs]) => differ("The GID's type", ours, theirs),
        Disagreement::Type([ours, theirs]) => differ("The QP's type", ours, theirs),
        Disagreement::ReadDepth {
            reader,
            depth,
            room,
        } => {
            let (reader, target) = from(reader);
            format!("{reader} may have {depth} reads under way, and {target} has room for {room}.")
        }
        Disagreement::Psn {
            sender,
            sent,
            expected,
        } => {
            let (sender, receiver) = from(sender);
            format!("{sender} sends PSN {sent:#x}, and {receiver} expects {expected:#x}.")
        }
    }
}

fn suggestion(names: &Names, suggestion: &Suggestion, [us, them]: [&str; 2]) -> String {
    match suggestion {
        Suggestion::GidChange {
            host,
            address,
            when,
        } => {
            let when = match when {
                Removal::BeforeFailure(ago) => format!("{} before the failure", duration(*ago)),
                Removal::AtFailure => "at the time of the failure".into(),
                Removal::WhileInUse => "while the QP used it".into(),
            };
            let host = names.host(host);
            format!("The address {address} left the GID table of {host} {when}.")
        }
        Suggestion::RequestsLost => {
            format!("{them} still expects a packet of that request: it was lost on the way there.")
        }
        Suggestion::AnswersLost => {
            format!(
                "{them} has received that request: its answer was lost on the way back to {us}."
            )
        }
        Suggestion::InterfaceMtu { payload, mtu } => format!(
            "Packets of {payload} bytes do not fit this end's interface, whose MTU is now {mtu}."
        ),
        Suggestion::HopMtu {
            payload,
            smaller_passed,
            ..
        } => format!(
            "Its packets carry up to {payload} bytes{}: a hop with a smaller MTU may drop them.",
            match smaller_passed {
                true => ", and only smaller requests have got through",
                false => "",
            },
        ),
        Suggestion::TrafficClass { class, .. } => format!(
            "It uses traffic class {class} (DSCP {}), which the path may drop. If this ping fails \
             and one with class 0 passes, it does.",
            class >> 2
        ),
        Suggestion::Guess(guess) => snapshot::guess(guess),
    }
}

/// Returns the ping that would settle a suggestion.
fn command(suggestion: &Suggestion, facts: Option<&Facts>) -> Option<String> {
    let roce = facts.filter(|facts| !facts.iwarp && facts.path.dlid.is_none());
    let target = roce?.path.target()?;
    let target = shell_word(&target);
    let arguments = match *suggestion {
        Suggestion::HopMtu { class, .. } => {
            format!("--sweep-size{} {target}", optional(" --tclass ", class, ""))
        }
        Suggestion::TrafficClass {
            record: Some(id), ..
        } => format!("--like {id}"),
        Suggestion::TrafficClass { class, .. } => format!("--tclass {class} {target}"),
        Suggestion::Guess(Guess::PathLost) => format!("--sweep-class {target}"),
        _ => return None,
    };
    Some(format!("rdmadiag ping {arguments}"))
}

fn next_step(step: &NextStep, host: &str) -> String {
    match step {
        NextStep::LoadRecorder => {
            format!("On {host}, keep snapshots of the next: modprobe ib_qpsnap")
        }
        NextStep::OfCause(step) => snapshot::step(step),
        NextStep::ShowRecord { id } => {
            format!("On {host}, read the whole record: rdmadiag snap show {id}")
        }
    }
}

pub fn details<'a>(names: &'a Names, connection: &'a Connection) -> Details<'a> {
    let Connection { ours, theirs, .. } = connection;
    let (host, us) = (names.host(ours.end.host), names.end(ours.end));
    let them = match theirs {
        Some(OtherEnd::Seen(seen, _)) => names.end(seen.end),
        Some(OtherEnd::Unseen(unseen)) => {
            let host = unseen.host.map_or("", |host| names.host(host));
            format!("{host}{}", optional(" QP ", unseen.qpn, ""))
        }
        None => String::new(),
    };
    let both = [us.as_str(), &them];
    let remark = |what, text, command: Option<String>| Remark {
        what,
        text,
        host: command.is_some().then_some(host),
        command,
    };

    let theirs = theirs.as_ref().map(|theirs| {
        let mut end = ends::other(names, ours, theirs);
        if connection.outlived {
            end.state = EndState::Live.into();
            end.explanation = "It was there at the time, and was closed only later.".into();
        }
        end
    });
    let mut details = Details::default();
    for cause in &connection.root_causes {
        root_cause::add(&mut details, names, cause);
    }
    let facts = ours.end.life.facts();
    details
        .suggestions
        .extend((connection.suggestions.iter()).map(|one| {
            remark(
                one.into(),
                suggestion(names, one, both),
                command(one, facts),
            )
        }));
    (details.next).extend(connection.next.iter().map(|step| next_step(step, host)));
    Details {
        ends: [ends::seen(names, ours)]
            .into_iter()
            .chain(theirs)
            .collect(),
        order: connection.order.as_ref().map(|one| order(one, both)),
        disagreements: (connection.disagreements.iter())
            .map(|one| remark(one.into(), disagreement(one, both), None))
            .collect(),
        ..details
    }
}
