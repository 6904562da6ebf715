// SPDX-License-Identifier: GPL-2.0

//! Keys that were refused, fault by fault.

use super::{
    checks,
    phrases::{access, failed_request, process, Advice, FROM_NEWER_KERNEL},
};
use crate::{
    model::snapshot::{Facts, Key, KeyFault, KeyRole},
    render::words::{duration, optional},
};

pub(super) fn verdict(facts: &Facts, key: &Key, fault: &KeyFault) -> String {
    let subject = match facts.refusal.as_ref().filter(|_| key.role != KeyRole::Lkey) {
        Some(refusal) => format!("{} was refused", checks::subject(facts, refusal)),
        None => failed_request(facts),
    };
    let whose = match key.role {
        KeyRole::Rkey => "its rkey",
        KeyRole::RecvLkey => "the lkey of the posted receive",
        KeyRole::Invalidate => "the key to invalidate",
        KeyRole::Lkey | KeyRole::Other(_) => "its lkey",
    };
    format!("{subject}: {whose} {}.", reason(key, fault))
}

fn reason(key: &Key, fault: &KeyFault) -> String {
    use KeyFault::*;
    let region = match key.window {
        Some(true) => "window",
        _ => "region",
    };
    match fault {
        Deregistered => {
            let action = key.deregistered.as_ref();
            let when =
                action.map(|by| format!("{} earlier by {}", duration(by.ago_ns), process(by)));
            format!("was deregistered{}", optional(" ", when, ""))
        }
        Unknown => "matches no memory region".into(),
        Stale => "has the index of a memory region but not its present key".into(),
        WrongPd => "belongs to another protection domain than the QP".into(),
        Invalidated => {
            format!("names a {region} that has been invalidated, or was never made valid")
        }
        WrongQp => "names a window that is bound to another QP".into(),
        Unbound => "names a window that is bound to no memory".into(),
        NoAccess => {
            let grants = access(key.grants.unwrap_or(0));
            let flags = key
                .needs
                .map(|needs| format!("{} and has {grants}", access(needs)));
            format!(
                "names a {region} without the access{}",
                optional(": it needs ", flags, "")
            )
        }
        OutOfBounds => {
            let range = key.length.map(|length| {
                format!(
                    "{length} bytes{} are out of bounds of a {region}{}",
                    optional(" at offset ", key.offset, ""),
                    optional(" of ", key.region_length, " bytes"),
                )
            });
            format!("does not cover the range{}", optional(": ", range, ""))
        }
        NotAllowed => format!("names a kind of {region} that cannot be invalidated"),
        HasWindows => "names a region that still has windows bound".into(),
        Other(fault) => format!("failed the check \"{fault}\""),
    }
}

pub(super) fn advice(fault: &KeyFault) -> Advice {
    use KeyFault::*;
    let (guess, step) = match fault {
        Deregistered => (
            "The memory was given up while requests could still use it.",
            "Deregister only after every request that uses the key has completed, at both ends.",
        ),
        Unknown => (
            "The key is garbled or of another device, or was deregistered longer ago than is \
             remembered.",
            "Compare the key in the request with the one that registering returned, byte order \
             included.",
        ),
        Stale => (
            "The key is from before the region was registered or bound again, or is garbled.",
            "Pass the key on again after each registration or bind.",
        ),
        WrongPd => (
            "The buffer was registered for another connection.",
            "Register the buffer in the protection domain of this QP.",
        ),
        Invalidated => (
            "The request came after its I/O had been completed or aborted.",
            "Check the order of the invalidation and the last use of the key.",
        ),
        WrongQp => (
            "The key went to the wrong connection.",
            "Bind a type 2 window on the QP that the requests arrive on.",
        ),
        Unbound => (
            "The window was unbound by a bind of length 0.",
            "Bind the window before its key is used.",
        ),
        NoAccess => (
            "A flag was left out when the memory was registered.",
            "Add the missing access flag to the registration.",
        ),
        OutOfBounds => (
            "The address or length is wrong, or an offset was given where an address belongs.",
            "Compare the request's address and length with those that were registered.",
        ),
        NotAllowed => (
            "The key of an ordinary region or a type 1 window was given.",
            "Invalidate only fast-registered regions and type 2 windows.",
        ),
        HasWindows => (
            "A window outlived its use.",
            "Invalidate or free the windows first.",
        ),
        Other(_) => return FROM_NEWER_KERNEL,
    };
    Advice { guess, step }
}
