// SPDX-License-Identifier: GPL-2.0

//! The one sentence that says what happened. It states only what the record shows.

use super::{
    checks, hang, keys, live,
    phrases::{self, a_request, failed_request, or, process, sharers},
};
use crate::{
    analysis::snapshot::{is_teardown_race, operation_stage, Cause, Stage},
    model::{
        snapshot::{
            Capability, Facts, SharedQueue, Site, Terminate, TerminateReason, Trigger, Unread,
        },
        verbs::{rnr_pause_ns, AsyncEvent},
    },
    render::words::{count, duration, optional},
};
use std::io;

/// Words the cause that was found for `facts`.
pub fn verdict(facts: &Facts, cause: &Cause) -> String {
    let sentence = sentence(facts, cause).unwrap_or_else(|| format!("The cause is {cause}."));
    let sentence = match sentence.strip_prefix("the peer ") {
        Some(rest) => format!("The peer {rest}"),
        None => sentence,
    };
    let race = "That was a race at teardown: its owner closed the QP straight after.";
    let sequel = hang::sequel(facts).or(is_teardown_race(facts).then(|| race.into()));
    sentence + &optional(" ", sequel, "")
}

/// Returns `None` only for the cause of another record, whose evidence this one lacks.
fn sentence(facts: &Facts, cause: &Cause) -> Option<String> {
    use Cause::*;
    let peer = phrases::peer(&facts.peer());
    let (error, stall) = (facts.first_error.as_ref(), facts.stall.as_ref());
    let local = |why: &str| format!("{}: {why}.", failed_request(facts));
    let remote = |why: &str| {
        let (request, name) = (a_request(Some(&error?.request)), &error?.name);
        Some(format!("{peer} refused {request} with {name}: {why}."))
    };
    let given_up = "The QP was given up while stuck";
    Some(match cause {
        RetryExceeded => retry_exceeded(facts, &peer)?,
        RnrRetryExceeded => rnr_retry_exceeded(facts, &peer)?,
        RemoteAccessError => remote("the rkey does not allow that access there")?,
        RemoteInvalidRequest => remote("it found the request invalid")?,
        RemoteOperationError => remote("it could not carry the request out")?,
        LocalProtectionError => local("a local buffer could not be used"),
        LocalLengthError => local("the data does not fit the buffers"),
        LocalOperationError => local(match operation_stage(facts) {
            Stage::Receiving => "an incoming message could not be placed in it",
            Stage::Sending => "the driver could not build or send it",
            Stage::Unknown => "the device could not carry it out",
        }),
        BindError => local("the driver rejected the binding of the window"),
        CompletionError if facts.has_vague_status() => {
            local("this driver gives that status both for the peer's refusal and for its own")
        }
        CompletionError => local(&format!("its status is {}", error?.status)),

        Key { fault, .. } => keys::verdict(facts, facts.key.as_ref()?, fault),
        Refused { .. } => checks::verdict(facts, facts.refusal.as_ref()?),

        CqOverrun => cq_overrun(facts, facts.failed_cq()?),
        SrqError => {
            let srq = facts.failed_srq()?;
            let (id, users) = (srq.id, sharers(srq));
            format!("The device reported an error in SRQ {id}, used by {users}.")
        }
        LinkDown => format!(
            "{} was taken down or removed, and the driver failed all its QPs{}.",
            or(facts.path.netdev.as_ref(), "The network interface"),
            pending(facts),
        ),
        PeerTerminated => match &facts.terminate {
            Some(terminate) => peer_terminated(facts, &peer, terminate),
            None => format!("{peer} ended the connection with a Terminate message."),
        },
        ConnectionLost => {
            let how = match facts.failure.as_ref()?.socket_error {
                Some(code) => format!("failed with \"{}\"", io::Error::from_raw_os_error(code)),
                None => "was closed by the peer".into(),
            };
            format!("The TCP connection to {peer} {how}{}.", pending(facts))
        }
        PostedAfterClose => format!(
            "A send was posted after {peer} had closed the connection{}.",
            pending(facts)
        ),
        AbandonedRetrying => match stall {
            Some(stall) => format!("{given_up} {}", live::retrying(facts, stall)),
            None => "The QP was given up after a request had long been retried.".into(),
        },
        AbandonedRnr => format!("{given_up} {}", live::backing_off(facts, stall?)),

        DeviceError => {
            let side = match facts.site()? {
                Site::Requester => " in carrying out a request of this end",
                Site::Responder => " in serving a request of the peer",
                _ => "",
            };
            let reason = phrases::reason(facts)?;
            format!("The device failed the QP to {peer}{side}, with the reason {reason}.")
        }

        AccessViolation => {
            format!("The device refused a request from {peer} for an access violation.")
        }
        InvalidRequest => format!("The device refused a request from {peer} as invalid."),
        QpFatal => "The device reported a fatal error on the QP.".into(),
        ErrorState if facts.outcome.event.iter().any(AsyncEvent::is_fatal_to_qp) => format!(
            "The QP to {peer} has failed with {}, which on this driver tells neither whose request \
             failed nor how.",
            facts.outcome.event.as_ref()?
        ),
        ErrorState if facts.only_logged().is_some() => {
            "A request was flushed, since its QP had already failed. The log does not say why."
                .into()
        }
        ErrorState => error_state(facts, &peer),

        StuckUnanswered | StuckSend | CompletionsNotPolled | ProcessStopped => {
            hang::verdict(facts, cause)?
        }
        StuckRnr if stall.is_none() => hang::verdict(facts, cause)?,
        StuckRnr => format!("Stuck {}", live::backing_off(facts, stall?)),
        StuckRetrying => format!("Stuck {}", live::retrying(facts, stall?)),
        StuckReadDepth => format!(
            "Stuck: {} can never start, since max_rd_atomic is 0.",
            a_request(facts.oldest_send())
        ),
        StuckCqOverrun => format!(
            "CQ {} has overrun, so some completions will never come.",
            facts.failed_cq()?.id
        ),
        Busy => live::busy(facts),
        Idle => live::idle(facts),
        NotReady => format!(
            "The QP is in {}, where it sends nothing.",
            live::state(facts)
        ),
        InErrorState => live::in_error_state(facts),
        Live if !facts.attributes.queried && !facts.sees(Capability::ErrorCqes) => format!(
            "The QP was last moved to {}; its driver could not be asked whether it is still there.",
            live::state(facts)
        ),
        Live => format!(
            "The QP is in state {}; this driver does not show whether it is getting on.",
            live::state(facts)
        ),

        Closed => format!(
            "No failure was seen: the QP was destroyed{}.",
            optional(" in state ", facts.state.as_ref(), "")
        ),
        ClosedOnRequest | ClosedOrFailed => {
            let action = facts.asked.as_ref()?;
            let closed = format!(
                "{} moved the QP to {}, and it was destroyed {} later",
                process(action),
                or(action.state.as_ref(), "ERR"),
                duration(action.ago_ns),
            );
            match cause {
                ClosedOrFailed => format!(
                    "It may have failed: {closed}. This driver's library does that after an error \
                     too."
                ),
                _ if facts.sees(Capability::Failures) => format!("No failure: {closed}."),
                _ => format!("No failure was seen: {closed}."),
            }
        }
    })
}

fn error_state(facts: &Facts, peer: &str) -> String {
    let when = match facts.trigger {
        Trigger::Destroy => "when it was destroyed",
        _ => "with no error reported",
    };
    let why = match facts.outcome.unread {
        None => {
            return format!(
                "The QP to {peer} was in the error state {when}, and nobody was seen to ask for \
                 that."
            )
        }
        Some(Unread::Overwritten) => "later completions overwrote any error before it was read",
        Some(_) => "its CQ cannot be read",
    };
    format!("The QP to {peer} has failed, and the status is not known: {why}.")
}

fn retry_exceeded(facts: &Facts, peer: &str) -> Option<String> {
    let (error, attributes) = (facts.first_error.as_ref()?, &facts.attributes);
    let settings = (attributes.timeout.zip(attributes.retry_cnt))
        .map(|(timeout, count)| format!("timeout {timeout}, retry_cnt {count}"));
    Some(format!(
        "{peer} did not acknowledge {} within the retry budget{}{}: {}.",
        a_request(Some(&error.request)),
        optional(" of ", attributes.retry_budget_ns().map(duration), ""),
        optional(" (", settings, ")"),
        error.name,
    ))
}

fn rnr_retry_exceeded(facts: &Facts, peer: &str) -> Option<String> {
    let describe = |code| format!("{} (its RNR timer {code})", duration(rnr_pause_ns(code)));
    Some(format!(
        "The receiver was not ready: {peer} had no receive posted for {}{}{}.",
        a_request(Some(&facts.first_error.as_ref()?.request)),
        optional(
            ", asked for a pause of ",
            facts.peer_rnr_timer().map(describe),
            ""
        ),
        optional(", and rnr_retry ", facts.attributes.rnr_retry, " ran out"),
    ))
}

fn cq_overrun(facts: &Facts, cq: &SharedQueue) -> String {
    let lost = facts.outcome.lost_completions;
    format!(
        "CQ overrun: CQ {}{}, used by {}, was full{}.",
        cq.id,
        optional(" of ", cq.size, " entries"),
        sharers(cq),
        optional(
            " and lost ",
            (lost != 0).then(|| count(lost, "completion")),
            ""
        ),
    )
}

fn peer_terminated(facts: &Facts, peer: &str, terminate: &Terminate) -> String {
    use TerminateReason::*;
    let reason = match terminate.reason() {
        InvalidKey => "the key is not valid for the access",
        OutOfBounds => "the range is outside the region",
        NoAccess => "the region does not grant the access",
        WrongPd => "the key is of another protection domain",
        CannotInvalidate => "the key cannot be invalidated",
        NoReadResources => "it has no room for another read",
        NoReceive => "it had no receive posted, or one too small",
        BadCrc => "a frame's CRC was wrong",
        LocalError => "it had an error of its own",
        Protocol => "a frame broke the protocol",
    };
    let request = facts.first_error.as_ref().map(|error| &error.request);
    let request = request.filter(|request| request.opcode.is_some());
    let over = optional(" over ", request.map(Some).map(a_request), "");
    format!("{peer} ended the connection{over}, saying that {reason}.")
}

/// The sends that a failure of the link or the stream cut off.
fn pending(facts: &Facts) -> String {
    match facts.oldest_send() {
        None => String::new(),
        oldest => format!(
            ", with {} outstanding, the first {}",
            count(facts.outstanding_sends(), "send"),
            a_request(oldest)
        ),
    }
}
