// SPDX-License-Identifier: GPL-2.0

//! The rules that give a record its cause.

use super::cause::{Cause, Stage};
use crate::model::{
    snapshot::{
        Capability, Check, Class, Facts, KeyFault, KeyRole, QueueKind, RunState, Site, StallKind,
        StuckQueue, Summary, SummaryClass, Trigger, Wait,
    },
    verbs::{ack_timeout_ns, AsyncEvent, Opcode, QpState, WcStatus, ENDLESS_RETRIES},
};

/// Returns the cause of a record, which rests on that record alone.
pub fn cause(facts: &Facts) -> Cause {
    match facts.class {
        Class::Failure => Symptoms::of(facts).cause(),
        Class::Routine if facts.may_have_been_closed_by_library() => Cause::ClosedOrFailed,
        Class::Routine => closed(facts.asked.is_some()),
        Class::Manual => live(facts),
        Class::Stall => hang(facts),
    }
}

/// Whether a record is of a hang that had not ended when it was read.
pub fn is_still_stuck(facts: &Facts) -> bool {
    (facts.hang.as_ref()).is_some_and(|hang| hang.ended_ns.is_none())
}

/// Returns the cause that the summary's own host gives its record, if this version can tell.
pub(super) fn cause_of_summary(summary: &Summary) -> Option<Cause> {
    let key = match &summary.role {
        Some(role) => Some((role, summary.fault.as_ref()?)),
        None => None,
    };
    let symptoms = Symptoms {
        site: summary.site.as_ref(),
        has_terminate: false,
        key,
        deregistered: summary.deregistered,
        check: summary.check.as_ref(),
        status: summary.error.as_ref(),
        vague_status: false,
        has_reason: summary.reason_code.is_some(),
        event: summary.event.as_ref(),
        failed_queue: summary.queue.clone(),
        abandoned: summary.abandoned.clone(),
    };
    match summary.class {
        SummaryClass::Failure => Some(symptoms.cause()),
        SummaryClass::Routine => Some(closed(summary.asked)),
        SummaryClass::Other(_) => None,
    }
}

pub fn operation_stage(facts: &Facts) -> Stage {
    match facts.site() {
        Some(Site::Responder) => Stage::Receiving,
        _ if facts.sees(Capability::Failures) => Stage::Sending,
        _ => Stage::Unknown,
    }
}

/// All that the cause of a failure depends on.
struct Symptoms<'a> {
    site: Option<&'a Site>,
    has_terminate: bool,
    key: Option<(&'a KeyRole, &'a KeyFault)>,
    deregistered: bool,
    check: Option<&'a Check>,
    status: Option<&'a WcStatus>,
    vague_status: bool,
    has_reason: bool,
    event: Option<&'a AsyncEvent>,
    failed_queue: Option<QueueKind>,
    abandoned: Option<StallKind>,
}

impl<'a> Symptoms<'a> {
    fn of(facts: &'a Facts) -> Self {
        let key = facts.key.as_ref();
        let failed_cq = facts.failed_cq().map(|_| QueueKind::Cq);
        Self {
            site: facts.site(),
            has_terminate: facts.terminate.is_some(),
            key: key.map(|key| (&key.role, &key.fault)),
            deregistered: key.is_some_and(|key| key.deregistered.is_some()),
            check: facts.refusal.as_ref().map(|refusal| &refusal.check),
            status: facts.first_error.as_ref().map(|error| &error.name),
            vague_status: facts.has_vague_status(),
            has_reason: (facts.failure.iter()).any(|failure| failure.reason_code.is_some()),
            event: facts.telling_event(),
            failed_queue: failed_cq.or(facts.failed_srq().map(|_| QueueKind::Srq)),
            // With no stall, the request got through at the last moment.
            abandoned: (facts.trigger == Trigger::Abandoned)
                .then(|| stall_kind(facts).unwrap_or(StallKind::Retry)),
        }
    }

    /// The most exact symptom decides.
    fn cause(&self) -> Cause {
        self.shared_queue()
            .or_else(|| self.key())
            .or_else(|| self.check.cloned().map(|check| Cause::Refused { check }))
            .or_else(|| self.connection())
            .or_else(|| self.own_refusal())
            .or_else(|| self.vague_status.then_some(Cause::CompletionError))
            .or_else(|| self.status.map(of_status))
            .or_else(|| self.has_reason.then_some(Cause::DeviceError))
            .or_else(|| self.abandoned())
            .unwrap_or(match self.event {
                Some(AsyncEvent::QpAccessErr) => Cause::AccessViolation,
                Some(AsyncEvent::QpReqErr) => Cause::InvalidRequest,
                Some(event) if event.is_fatal_to_qp() => Cause::QpFatal,
                _ => Cause::ErrorState,
            })
    }

    /// A shared queue's failure explains a queue pair's only where nothing more exact does.
    fn shared_queue(&self) -> Option<Cause> {
        let vague = self.site.is_none() && self.status.is_none() && self.abandoned.is_none();
        match self.failed_queue.as_ref().filter(|_| vague)? {
            QueueKind::Cq => Some(Cause::CqOverrun),
            QueueKind::Srq => Some(Cause::SrqError),
            QueueKind::Other(_) => None,
        }
    }

    fn key(&self) -> Option<Cause> {
        let (role, fault) = self.key?;
        let fault = match self.deregistered {
            true => KeyFault::Deregistered,
            false => fault.clone(),
        };
        let role = role.clone();
        Some(Cause::Key { role, fault })
    }

    /// The failures of the link or the stream, rather than of one request.
    fn connection(&self) -> Option<Cause> {
        match self.site? {
            Site::LinkDown => Some(Cause::LinkDown),
            Site::PeerTerminated => {
                (self.has_terminate || self.has_reason).then_some(Cause::PeerTerminated)
            }
            Site::ConnectionLost => Some(Cause::ConnectionLost),
            Site::PostedAfterClose => Some(Cause::PostedAfterClose),
            Site::Requester | Site::Responder | Site::Device | Site::Other(_) => None,
        }
    }

    /// A responder gives the receive that a refused request had taken the requester's status.
    fn own_refusal(&self) -> Option<Cause> {
        match (self.site?, self.status?) {
            (Site::Responder, WcStatus::RemAccessErr) => Some(Cause::AccessViolation),
            (Site::Responder, WcStatus::RemInvReqErr) => Some(Cause::InvalidRequest),
            _ => None,
        }
    }

    fn abandoned(&self) -> Option<Cause> {
        Some(match self.abandoned.as_ref()? {
            StallKind::Rnr => Cause::AbandonedRnr,
            _ => Cause::AbandonedRetrying,
        })
    }
}

fn of_status(status: &WcStatus) -> Cause {
    match status {
        WcStatus::RetryExcErr => Cause::RetryExceeded,
        WcStatus::RnrRetryExcErr => Cause::RnrRetryExceeded,
        WcStatus::RemAccessErr => Cause::RemoteAccessError,
        WcStatus::RemInvReqErr => Cause::RemoteInvalidRequest,
        WcStatus::RemOpErr => Cause::RemoteOperationError,
        WcStatus::LocProtErr => Cause::LocalProtectionError,
        WcStatus::LocLenErr => Cause::LocalLengthError,
        WcStatus::LocQpOpErr => Cause::LocalOperationError,
        WcStatus::MwBindErr => Cause::BindError,
        _ => Cause::CompletionError,
    }
}

fn closed(on_request: bool) -> Cause {
    match on_request {
        true => Cause::ClosedOnRequest,
        false => Cause::Closed,
    }
}

fn stall_kind(facts: &Facts) -> Option<StallKind> {
    let stall = facts.stall.as_ref()?;
    let rnr = stall.latest_rnr || facts.waiting() == Some(&Wait::RnrTimer);
    Some(if rnr {
        StallKind::Rnr
    } else {
        StallKind::Retry
    })
}

/// Hardware does not show its retries, but its settings say how long silence could have lasted.
fn unseen_retries(facts: &Facts, for_ns: u64) -> Cause {
    // A ConnectX waits at least as long as timeout 16 says, and any card up to four times the time.
    const LEAST_TIMEOUT: u8 = 16;
    let attributes = &facts.attributes;
    let timeout = attributes.timeout.filter(|&code| code != 0);
    let longest = timeout.and_then(|code| ack_timeout_ns(code.max(LEAST_TIMEOUT)));
    let tries = attributes.retry_cnt.map(|count| u64::from(count) + 1);
    let answers = (longest.zip(tries)).is_some_and(|(ns, tries)| 4 * ns * tries < for_ns);
    let opcode = facts.oldest_send().and_then(|send| send.opcode.as_ref());
    match (opcode.map(Opcode::takes_receive), attributes.rnr_retry) {
        (Some(true), Some(ENDLESS_RETRIES)) if answers => Cause::StuckRnr,
        (_, Some(..ENDLESS_RETRIES)) | (Some(false), _) if !answers => Cause::StuckUnanswered,
        _ => Cause::StuckSend,
    }
}

fn hang(facts: &Facts) -> Cause {
    let Some(hang) = &facts.hang else {
        return live(facts);
    };
    match (&hang.queue, stall_kind(facts)) {
        (StuckQueue::Completion, _) if hang.owner == RunState::Running => {
            Cause::CompletionsNotPolled
        }
        (StuckQueue::Completion, _) => Cause::ProcessStopped,
        _ if has_no_reads(facts) => Cause::StuckReadDepth,
        (_, Some(StallKind::Rnr)) => Cause::StuckRnr,
        (_, Some(_)) => Cause::StuckRetrying,
        _ if facts.sees(Capability::Retries) => Cause::StuckUnanswered,
        _ if facts.iwarp => Cause::StuckSend,
        _ => unseen_retries(facts, hang.for_ns),
    }
}

fn has_no_reads(facts: &Facts) -> bool {
    facts.waiting() == Some(&Wait::ReadDepth) && facts.attributes.max_rd_atomic == Some(0)
}

/// A queue pair that was inspected on request.
fn live(facts: &Facts) -> Cause {
    use QpState::*;
    if facts.failed_cq().is_some() {
        return Cause::StuckCqOverrun;
    }
    match (&facts.state, &facts.sq, stall_kind(facts)) {
        (Some(Error | Sqe), ..) => Cause::InErrorState,
        (Some(Reset | Init | Rtr | Sqd), ..) => Cause::NotReady,
        (_, None, _) => Cause::Live,
        (_, Some(sq), _) if sq.outstanding == 0 => Cause::Idle,
        (.., Some(StallKind::Rnr)) => Cause::StuckRnr,
        (.., Some(_)) => Cause::StuckRetrying,
        _ if has_no_reads(facts) => Cause::StuckReadDepth,
        _ => Cause::Busy,
    }
}
