// SPDX-License-Identifier: GPL-2.0

//! What a record cannot hold, in words.

use crate::{
    analysis::snapshot::{not_visible, NotVisible},
    model::snapshot::{Backend, Capability, Facts},
};

pub(super) fn notes(facts: &Facts) -> Vec<String> {
    let items = not_visible(facts);
    let notes = [inside_driver(facts, &items)].into_iter();
    let completions = items.iter().filter_map(completions).map(String::from);
    let record = items
        .iter()
        .filter_map(|item| record(facts, item))
        .map(String::from);
    (notes.flatten().chain(completions))
        .chain(backend(facts, &items))
        .chain(record)
        .collect()
}

fn inside_driver(facts: &Facts, items: &[NotVisible]) -> Option<String> {
    let what = match [NotVisible::QueueEntries, NotVisible::Checks].map(|i| items.contains(&i)) {
        [true, true] => "The queues' entries, and which check refused a request, are",
        [true, false] => "The queues' entries are",
        [false, true] => "Which check refused a request is",
        [false, false] => return None,
    };
    let why = match facts.backend {
        Backend::Mismatch => "the loaded driver is not the one that ib_qpsnap was built against",
        Backend::NotBuilt => "ib_qpsnap was built without this driver's private headers",
        Backend::Off => "ib_qpsnap's back end for this driver is off",
        _ if facts.has_backend() => "ib_qpsnap's back end for this driver cannot see that",
        _ => "ib_qpsnap cannot look inside this driver",
    };
    Some(format!("{what} not shown for {}: {why}.", facts.driver))
}

fn completions(item: &NotVisible) -> Option<&'static str> {
    Some(match item {
        NotVisible::UserCompletions => {
            "A process polls its completions without the kernel, so their status and wr_id are in \
             its own log only."
        }
        NotVisible::EarlierFailure => {
            "If a request failed with no event before that state was asked for, it looks just \
             like this."
        }
        NotVisible::RequestIds => {
            "The card's queues hold no wr_id. A queue is listed only from a request that failed or \
             was flushed."
        }
        NotVisible::Completion => {
            "No completion was read: any status and request follow from what the device told its \
             driver. A process's wr_id is in its own log only."
        }
        NotVisible::FirstError => {
            "Not all of its completions could be read, so an error may be in its owner's log only."
        }
        NotVisible::FailedRequest => "An error completion names no opcode, length or address.",
        NotVisible::KernelCompletions => {
            "Completions are not being watched: see ib_qpsnap's parameter \"completions\"."
        }
        _ => return None,
    })
}

/// What a working back end still misses, in one sentence.
fn backend(facts: &Facts, items: &[NotVisible]) -> Option<String> {
    let hidden = Vec::from_iter(items.iter().filter_map(|item| match item {
        NotVisible::KeyFaults => Some("its reasons for refusing keys"),
        NotVisible::CqEntries => Some("its CQs' entries"),
        NotVisible::Retries if facts.iwarp => Some("TCP's retries"),
        NotVisible::Retries => Some("its retries"),
        _ => None,
    }));
    let name = match facts.has_backend() {
        true => facts.backend.to_string(),
        false => facts.driver.clone(),
    };
    let hidden = hidden.join(" and ");
    let early = "completes a send or write once it is in the socket, so a refusal cannot be tied \
                 to its wr_id";
    match (
        items.contains(&NotVisible::RefusedRequest),
        hidden.is_empty(),
    ) {
        (true, true) => Some(format!("{name} {early}.")),
        (true, false) => Some(format!("{name} {early}; {hidden} are not shown.")),
        (false, false) => Some(format!("For {name}, {hidden} are not shown.")),
        (false, true) => None,
    }
}

fn record(facts: &Facts, item: &NotVisible) -> Option<&'static str> {
    Some(match item {
        NotVisible::KernelAddresses => {
            "The owner is in the kernel: its wr_id is hashed, and its addresses are left out."
        }
        NotVisible::History => {
            "The QP is older than ib_qpsnap: its owner is as restrack knew it then, and earlier \
             events are unknown."
        }
        NotVisible::CurrentAttributes if facts.sees(Capability::ErrorCqes) => {
            "The firmware was not asked, so the attributes are those that the QP was given."
        }
        NotVisible::CurrentAttributes => {
            "The QP could not be queried in time and without harm, so its attributes are those \
             that it was given."
        }
        _ => return None,
    })
}
