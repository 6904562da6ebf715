// SPDX-License-Identifier: GPL-2.0

//! The verdicts on queue pairs that have not failed, but may not be getting anywhere.

use super::phrases::{self, a_request, or, process, when};
use crate::{
    model::{
        snapshot::{Facts, Stall, Wait},
        verbs::{rnr_pause_ns, ENDLESS_RETRIES},
    },
    render::words::{count, duration, optional},
};

pub(super) fn state(facts: &Facts) -> String {
    or(facts.state.as_ref(), "unknown")
}

/// What follows "Stuck", if the peer is not ready.
pub(super) fn backing_off(facts: &Facts, stall: &Stall) -> String {
    let pause = stall.peer_rnr_timer.map(rnr_pause_ns).map(duration);
    let endless = facts.attributes.rnr_retry == Some(ENDLESS_RETRIES);
    format!(
        "in RNR back-off{}: {} has had no receive posted for {} for {}{}.",
        optional(", ", pause, " a try"),
        phrases::peer(&facts.peer()),
        a_request(facts.oldest_send()),
        duration(stall.for_ns),
        when(endless, ", and rnr_retry 7 means for ever"),
    )
}

/// What follows "Stuck", if the peer is silent.
pub(super) fn retrying(facts: &Facts, stall: &Stall) -> String {
    let endless_on = facts.retries_for_ever().then_some(&facts.backend);
    format!(
        "retrying: {} has not acknowledged {} after {} in {}{}.",
        phrases::peer(&facts.peer()),
        a_request(facts.oldest_send()),
        count(stall.resends, "resend"),
        duration(stall.for_ns),
        optional(", and on ", endless_on, " retry_cnt 7 means for ever"),
    )
}

pub(super) fn in_error_state(facts: &Facts) -> String {
    let state = state(facts);
    if let Some(action) = &facts.asked {
        let (who, ago) = (process(action), duration(action.ago_ns));
        return format!("The QP is in {state}, as {who} asked {ago} earlier.");
    }
    let error = facts.first_error.as_ref().map(|error| &error.name);
    let error = optional(" after ", error, "");
    format!("The QP is in {state}{error}, and will carry out no more requests.")
}

pub(super) fn busy(facts: &Facts) -> String {
    let reason = facts.waiting().map(|wait| match wait {
        Wait::Fence => "a fence".into(),
        Wait::ReadDepth => "earlier reads to complete".into(),
        Wait::Window => "acknowledgements".into(),
        Wait::Transmit => "the network to take more".into(),
        Wait::RnrTimer | Wait::Other(_) => wait.to_string(),
    });
    format!(
        "{} to {} outstanding, the first {}{}; none has been retried.",
        count(facts.outstanding_sends(), "send"),
        phrases::peer(&facts.peer()),
        a_request(facts.oldest_send()),
        optional(", waiting for ", reason, ""),
    )
}

pub(super) fn idle(facts: &Facts) -> String {
    let receives = facts.rq.as_ref().map(|rq| count(rq.outstanding, "receive"));
    let receives = optional(", and ", receives, " posted");
    format!("The QP has no sends outstanding{receives}.")
}
