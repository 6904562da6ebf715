// SPDX-License-Identifier: GPL-2.0

//! Keys that were refused.

use super::{responder, Diagnosis};
use crate::snap::{
    facts::{Facts, Key},
    units::{self, access, duration, optional},
};

pub fn diagnose(facts: &Facts, key: &Key) -> Diagnosis {
    let region = if key.window == Some(true) {
        "window"
    } else {
        "region"
    };
    let (fault, what, guess, step) = match (&key.deregistered, key.fault.as_str()) {
        (Some(act), _) => (
            "deregistered",
            format!("was deregistered {} earlier by {}", duration(act.ago_ns), units::process(act)),
            "The memory was given up while requests could still use it.",
            "Deregister only after every request that uses the key has completed, at both ends.",
        ),
        (None, fault @ "unknown") => (
            fault,
            "matches no memory region".into(),
            "The key is garbled or of another device, or was deregistered longer ago than is remembered.",
            "Compare the key in the request with the one that registering returned, byte order included.",
        ),
        (None, fault @ "stale") => (
            fault,
            "has the index of a memory region but not its present key".into(),
            "The key is from before the region was registered or bound again, or is garbled.",
            "Pass the key on again after each registration or bind.",
        ),
        (None, fault @ "wrong_pd") => (
            fault,
            "belongs to another protection domain than the QP".into(),
            "The buffer was registered for another connection.",
            "Register the buffer in the protection domain of this QP.",
        ),
        (None, fault @ "invalidated") => (
            fault,
            format!("names a {region} that has been invalidated, or was never made valid"),
            "The request came after its I/O had been completed or aborted.",
            "Check the order of the invalidation and the last use of the key.",
        ),
        (None, fault @ "wrong_qp") => (
            fault,
            "names a window that is bound to another QP".into(),
            "The key went to the wrong connection.",
            "Bind a type 2 window on the QP that the requests arrive on.",
        ),
        (None, fault @ "unbound") => (
            fault,
            "names a window that is bound to no memory".into(),
            "The window was unbound by a bind of length 0.",
            "Bind the window before its key is used.",
        ),
        (None, fault @ "no_access") => (
            fault,
            format!(
                "names a {region} without the access: it needs {} and has {}",
                access(key.needs),
                access(key.grants.unwrap_or(0)),
            ),
            "A flag was left out when the memory was registered.",
            "Add the missing access flag to the registration.",
        ),
        (None, fault @ "out_of_bounds") => (
            fault,
            format!(
                "does not cover the range: {} bytes{} are out of bounds of a {region}{}",
                key.length,
                optional(" at offset ", key.offset, ""),
                optional(" of ", key.region_length, " bytes"),
            ),
            "The address or length is wrong, or an offset was given where an address belongs.",
            "Compare the request's address and length with those that were registered.",
        ),
        (None, fault @ "not_allowed") => (
            fault,
            format!("names a kind of {region} that cannot be invalidated"),
            "The key of an ordinary region or a type 1 window was given.",
            "Invalidate only fast-registered regions and type 2 windows.",
        ),
        (None, fault @ "has_windows") => (
            fault,
            "names a region that still has windows bound".into(),
            "A window outlived its use.",
            "Invalidate or free the windows first.",
        ),
        (None, fault) => (
            fault,
            format!("failed the check \"{fault}\""),
            "The record is from a newer ib_qpsnap.",
            "Read it with a newer rdmadiag.",
        ),
    };
    let whose = match key.role.as_str() {
        "rkey" => "its rkey",
        "recv_lkey" => "the lkey of the posted receive",
        "invalidate" => "the key to invalidate",
        _ => "its lkey",
    };
    let error = facts.first_error.as_ref();
    let subject = match facts.refusal.as_ref().filter(|_| key.role != "lkey") {
        Some(refusal) => format!("{} was refused", responder::subject(facts, refusal)),
        None => format!(
            "The {} failed{}{}",
            units::request(error.map(|error| &error.request)),
            optional(" with ", error.map(|error| &error.name), ""),
            optional(
                "",
                error
                    .filter(|error| error.hidden)
                    .map(|_| ", shown as a flush"),
                ""
            ),
        ),
    };
    Diagnosis::new(
        format!("{}_{fault}", key.role),
        format!("{subject}: {whose} {what}."),
    )
    .guess(guess)
    .next(step)
}
