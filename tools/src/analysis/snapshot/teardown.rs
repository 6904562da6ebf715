// SPDX-License-Identifier: GPL-2.0

//! Failures that are only the order in which a program has torn down.

use super::{cause::Cause, classify::cause};
use crate::model::snapshot::{Capability, Facts, KeyFault, KeyRole, Site};

/// How long before and after the failure the owner's two steps may be.
const WITHIN_NS: u64 = 1_000_000_000;

/// Whether the owner freed its memory and then closed the queue pair, and a request came between.
///
/// If its peer still needed that request, the peer has a failure of its own.
pub fn is_teardown_race(facts: &Facts) -> bool {
    let soon = |from: u64, to: u64| to.saturating_sub(from) < WITHIN_NS;
    if !(facts.outcome.closed_ns).is_some_and(|closed| soon(facts.time_ns, closed)) {
        return false;
    }
    // Hardware does not say which key it refused.
    let had_freed = (facts.owner.deregistered_ns).is_some_and(|freed| soon(freed, facts.time_ns));
    match cause(facts) {
        Cause::Key {
            role: KeyRole::Rkey | KeyRole::RecvLkey,
            fault: KeyFault::Deregistered,
        } => (facts.key.iter().flat_map(|key| &key.deregistered))
            .any(|by| Some(by.pid) == facts.pid && by.ago_ns < WITHIN_NS),
        Cause::Key {
            role: KeyRole::Rkey,
            fault: KeyFault::Unknown,
        } => had_freed && !facts.sees(Capability::Keys),
        Cause::AccessViolation => had_freed,
        Cause::LocalProtectionError => {
            had_freed && (facts.first_error.iter()).any(|error| error.side == Some(Site::Responder))
        }
        _ => false,
    }
}
