// SPDX-License-Identifier: GPL-2.0

//! What a driver, or a kind of queue pair, keeps out of its record.

use crate::model::snapshot::{Capability, Class, Facts, Quirk};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum NotVisible {
    QueueEntries,
    /// Which check refused a request.
    Checks,
    /// A process polls without the kernel.
    UserCompletions,
    /// A request may have failed, with no event, before its owner asked for ERR.
    EarlierFailure,
    /// An error completion does not describe its request.
    FailedRequest,
    /// Nothing watches what a kernel user polls.
    KernelCompletions,
    /// A request has completed by the time that the peer refuses it.
    RefusedRequest,
    /// Hardware's queues hold no `wr_id`, and do not show how far the hardware has come.
    RequestIds,
    /// Any status follows from the device's reason, and is not read from a completion.
    Completion,
    /// Why is in the record's outcome.
    FirstError,
    KeyFaults,
    CqEntries,
    Retries,
    /// A kernel user's `wr_id` and addresses.
    KernelAddresses,
    /// What happened before the module was loaded.
    History,
    /// The attributes as the driver has them now.
    CurrentAttributes,
}

pub fn not_visible(facts: &Facts) -> Vec<NotVisible> {
    use NotVisible::*;
    let (user, reads) = (facts.user, facts.sees(Capability::ErrorCqes));
    let inside = facts.sees(Capability::Failures);
    let reasoned = facts.sees(Capability::Reasons) && facts.failure.is_some();
    let blind = !inside && !reads && !reasoned;
    // On hardware, these go without saying.
    let lacks = |capability| inside && !facts.sees(capability);
    let closed = facts.asked.is_some() && facts.class != Class::Failure;
    [
        (QueueEntries, !facts.sees(Capability::Queues) && !reads),
        (Checks, blind || reads),
        (RequestIds, reads),
        (Completion, reasoned),
        (FirstError, facts.outcome.unread.is_some()),
        (UserCompletions, blind && user),
        (EarlierFailure, blind && user && closed),
        (FailedRequest, blind && !user && facts.polls_watched),
        (KernelCompletions, blind && !user && !facts.polls_watched),
        (RefusedRequest, facts.has_quirk(Quirk::EarlyCompletion)),
        (KeyFaults, lacks(Capability::Keys)),
        (CqEntries, lacks(Capability::CqEntries)),
        (Retries, lacks(Capability::Retries)),
        (KernelAddresses, !user),
        (History, facts.owner.created_ns.is_none()),
        (CurrentAttributes, !facts.attributes.queried),
    ]
    .into_iter()
    .filter_map(|(item, applies)| applies.then_some(item))
    .collect()
}
