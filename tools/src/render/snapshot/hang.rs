// SPDX-License-Identifier: GPL-2.0

//! The verdicts on work that got nowhere, where no retries of it were seen.

use super::phrases::{self, a_request};
use crate::{
    analysis::snapshot::Cause,
    model::snapshot::Facts,
    render::{
        process::stopped,
        words::{duration, time},
    },
};

pub(super) fn verdict(facts: &Facts, cause: &Cause) -> Option<String> {
    let hang = facts.hang.as_ref()?;
    let (lasted, owner) = (duration(hang.for_ns), phrases::owner(facts));
    let (peer, request) = (phrases::peer(&facts.peer()), a_request(facts.oldest_send()));
    Some(match cause {
        Cause::StuckRnr => format!(
            "Stuck with the receiver not ready: {peer} has had no receive posted for {request} for \
             {lasted}. Silence would have used up the retries, and rnr_retry 7 means for ever."
        ),
        Cause::StuckUnanswered => {
            format!("Stuck with no answer: {peer} has not acknowledged {request} for {lasted}.")
        }
        Cause::CompletionsNotPolled => {
            format!("Its completions are not being polled: {owner} has left one for {lasted}.")
        }
        Cause::ProcessStopped => format!(
            "{owner} is {}, and its completions are not being polled: none has been for {lasted}.",
            stopped(Some(&hang.owner))
        ),
        _ => format!("Stuck: {request} to {peer} has not completed for {lasted}."),
    })
}

/// Says since when a hang has lasted, and whether it has ended.
pub(super) fn sequel(facts: &Facts) -> Option<String> {
    let (hang, before) = (facts.hang.as_ref()?, facts.stuck_for_ns()?);
    let since = time(facts.time().saturating_sub(before));
    let Some(ended_ns) = hang.ended_ns else {
        return Some(format!("It has been so since {since}."));
    };
    let lasted = duration(
        ended_ns
            .saturating_sub(facts.time_ns)
            .saturating_add(before),
    );
    let how = match hang.recovered {
        true => "recovered",
        false => "failed or was closed",
    };
    Some(format!(
        "It was so from {since}, and {how} within {lasted}."
    ))
}
