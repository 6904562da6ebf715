// SPDX-License-Identifier: GPL-2.0

//! The parts of a record as they stand in sentences.

use crate::{
    model::snapshot::{Action, Facts, Peer, Request, SharedQueue},
    render::{
        log,
        words::{job, optional},
    },
};
use std::{collections::BTreeSet, fmt::Display};

/// A guess at why something failed, and the step that goes with it.
pub(super) struct Advice {
    pub guess: &'static str,
    pub step: &'static str,
}

/// For a name that this version does not know.
pub(super) const FROM_NEWER_KERNEL: Advice = Advice {
    guess: "The record is from a newer ib_qpsnap.",
    step: "Read it with a newer rdmadiag.",
};

/// Formats a value, or gives the words that stand for it when it is unknown.
pub(super) fn or(value: Option<impl Display>, unknown: &str) -> String {
    value.map_or_else(|| unknown.into(), |value| value.to_string())
}

pub(super) fn when(condition: bool, text: &str) -> &str {
    if condition {
        text
    } else {
        ""
    }
}

pub(super) fn hex(value: Option<u64>) -> Option<String> {
    value.map(|value| format!("{value:#x}"))
}

/// Names `ib_access_flags`.
pub fn access(flags: u32) -> String {
    const NAMES: [(u32, &str); 7] = [
        (1, "LOCAL_WRITE"),
        (2, "REMOTE_WRITE"),
        (4, "REMOTE_READ"),
        (8, "REMOTE_ATOMIC"),
        (16, "MW_BIND"),
        (256, "FLUSH_GLOBAL"),
        (512, "FLUSH_PERSISTENT"),
    ];
    let set = NAMES.iter().filter(|(bit, _)| flags & bit != 0);
    match Vec::from_iter(set.map(|&(_, name)| name)).as_slice() {
        [] => "no access".into(),
        names => names.join("|"),
    }
}

/// "RDMA_WRITE of 256 bytes (wr_id 0x1)".
pub fn request(request: Option<&Request>) -> String {
    let length = request.and_then(|request| request.length);
    format!(
        "{}{}{}",
        or(
            request.and_then(|request| request.opcode.as_ref()),
            "request"
        ),
        optional(" of ", length.filter(|&length| length != 0), " bytes"),
        optional(
            " (wr_id ",
            hex(request.and_then(|request| request.wr_id)),
            ")"
        ),
    )
}

/// "an RDMA_WRITE of 256 bytes (wr_id 0x1)".
pub fn a_request(of: Option<&Request>) -> String {
    let text = request(of);
    let vowel = text.starts_with("RDMA") || text.starts_with('A');
    format!("{} {text}", if vowel { "an" } else { "a" })
}

/// "The SEND of 8 bytes failed with LOC_PROT_ERR, shown as a flush".
pub(super) fn failed_request(facts: &Facts) -> String {
    let error = facts.first_error.as_ref();
    format!(
        "The {} failed{}{}",
        request(error.map(|error| &error.request)),
        optional(" with ", error.map(|error| &error.name), ""),
        when(
            error.is_some_and(|error| error.hidden),
            ", shown as a flush"
        ),
    )
}

/// "REQ_TX_PCI_ERROR (0x18)".
pub(super) fn reason(facts: &Facts) -> Option<String> {
    let failure = facts.failure.as_ref()?;
    let code = failure.reason_code?;
    Some(match &failure.reason {
        Some(name) => format!("{name} ({code:#x})"),
        None => format!("{code:#x}"),
    })
}

pub(super) fn process(action: &Action) -> String {
    format!("{} (pid {})", action.comm, action.pid)
}

pub fn owner(facts: &Facts) -> String {
    if let Some(logged) = facts.only_logged() {
        return log::owner(facts, logged);
    }
    match facts.pid {
        Some(pid) => {
            let job = optional(", ", facts.job().as_ref().map(job), "");
            format!("{} (pid {pid}{job})", facts.comm)
        }
        None => format!("module {}", facts.comm),
    }
}

/// "192.0.2.2 (QP 18)", or as much of that as is known.
pub fn peer(peer: &Peer) -> String {
    format!(
        "{}{}{}",
        or(peer.destination.as_ref(), "the peer"),
        optional(" port ", peer.port, ""),
        optional(" (QP ", peer.qpn, ")"),
    )
}

/// "QPs 17, 18 and more".
pub(super) fn sharers(queue: &SharedQueue) -> String {
    let sorted = BTreeSet::from_iter(&queue.qpns);
    let numbers = Vec::from_iter(sorted.iter().map(ToString::to_string));
    format!(
        "QP{} {}{}",
        when(numbers.len() != 1, "s"),
        numbers.join(", "),
        when(queue.more_qpns, " and more"),
    )
}
