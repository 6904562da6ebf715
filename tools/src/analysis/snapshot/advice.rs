// SPDX-License-Identifier: GPL-2.0

//! What a cause suggests, and what to check next.

use super::{
    cause::{Cause, Stage},
    classify::operation_stage,
};
use crate::model::{
    snapshot::{Capability, Check, Facts, KeyFault, Peer, RunState},
    verbs::{ack_timeout_ns, AsyncEvent, QpType},
};

/// Something that may lie behind a cause, but was not seen.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Guess {
    // The peer and the path.
    PeerGone,
    PathLost,
    LinkWentDown {
        ago_ns: u64,
    },
    SourceAddressRemoved,
    PeerEndedOrPathLost,
    DisconnectUnhandled,
    RequestFailed,
    RefusedHere,
    NoRoute(Peer),

    // What the peer found wrong.
    ReceiverBehind,
    BadRkey,
    MtusDiffer {
        ours: Option<u32>,
    },
    PeerForbidsOperation,
    PeerReceiveUnfit,

    // What this end found wrong.
    BadLkey,
    BadLength,
    BadBind,
    MessageTooLong,
    BadReceiveBuffer,
    MalformedOrNoAddressHandle,
    MalformedOrWrongQpType,
    IncomingBadRkey,
    IncomingInvalid,
    /// The usual reason for this fault of a key.
    Key(KeyFault),
    /// The usual reason for failing this check.
    Check(Check),

    // Queues and the device.
    CqTooSmall,
    CqMemoryFault,
    CqOverrunOrDeviceFault,

    // Live queue pairs.
    SetUpUnfinished,
    NeverRetried,
    FirstRetryAfter {
        ns: u64,
    },
    NoReceiveForPeer,
    NotPolling,
    BusyOrHung,
}

/// How to try a path.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Probe {
    InfiniBand {
        lid: u16,
    },
    Roce {
        address: String,
        traffic_class: Option<u8>,
    },
    Ip {
        address: String,
    },
}

/// Something to check or change next.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Step {
    // On the peer.
    ListOnPeer {
        qpn: Option<u32>,
    },
    InspectPeerReceives,

    // Commands on this host.
    ProbePath(Probe),
    PingLike {
        id: u64,
    },
    AskPeer {
        id: u64,
    },
    ShowPeerRecord {
        id: u64,
    },
    FindOverrunRecord,
    FindFailureRecord {
        qpn: u32,
    },
    ComparePsns,
    CompareOldestRequest,
    InspectLink {
        netdev: Option<String>,
    },
    InspectOwner {
        pid: u32,
    },
    Resume {
        pid: u32,
        state: RunState,
    },
    ReadKernelLog,
    ReadApplicationLog,

    // In the application.
    PostReceivesEarlier,
    CompareSegments,
    CompareSizes,
    CompareSizesAndBuffers,
    CompareBind,
    EnlargeCq,
    RaiseReadDepth,
    /// The usual fix for this fault of a key.
    Key(KeyFault),
    /// The usual fix for failing this check.
    Check(Check),
}

impl Step {
    /// Whether it sends the reader to the peer's records.
    pub fn is_on_peer(&self) -> bool {
        matches!(self, Self::ListOnPeer { .. } | Self::InspectPeerReceives)
    }
}

/// Why a peer may not have answered.
fn silence(facts: &Facts) -> Vec<Guess> {
    // Hardware may wait four times as long as it is told to, and a link takes seconds to come up.
    let budget = facts.attributes.retry_budget_ns().map(|ns| 4 * ns);
    let lately_ns = facts
        .stuck_for_ns()
        .or(budget)
        .unwrap_or(0)
        .saturating_add(10_000_000_000);
    let down = facts.port_event.as_ref().filter(|last| {
        last.event == AsyncEvent::PortErr && last.port == facts.port && last.ago_ns < lately_ns
    });
    match down.map(|down| down.ago_ns) {
        Some(ago_ns) => vec![Guess::LinkWentDown { ago_ns }],
        None => vec![Guess::PeerGone, Guess::PathLost],
    }
}

fn has_fatal_event(facts: &Facts) -> bool {
    (facts.outcome.event.as_ref()).is_some_and(AsyncEvent::is_fatal_to_qp)
}

/// Returns the guesses, the likeliest first.
pub(super) fn guesses(facts: &Facts, cause: &Cause) -> Vec<Guess> {
    use Guess::*;
    match cause {
        Cause::AbandonedRetrying if facts.stall.is_none() => vec![],
        Cause::RetryExceeded | Cause::StuckRetrying | Cause::AbandonedRetrying => silence(facts),
        Cause::StuckUnanswered => {
            let endless = (facts.attributes.timeout == Some(0)).then_some(NeverRetried);
            silence(facts).into_iter().chain(endless).collect()
        }
        Cause::StuckSend => [ReceiverBehind].into_iter().chain(silence(facts)).collect(),
        Cause::CompletionsNotPolled => vec![BusyOrHung],
        Cause::RnrRetryExceeded | Cause::StuckRnr | Cause::AbandonedRnr => vec![ReceiverBehind],
        Cause::RemoteAccessError => vec![BadRkey],
        Cause::RemoteInvalidRequest => {
            let ours = facts.attributes.mtu;
            vec![MtusDiffer { ours }, PeerForbidsOperation]
        }
        Cause::RemoteOperationError => vec![PeerReceiveUnfit],
        Cause::LocalProtectionError => vec![BadLkey],
        Cause::LocalLengthError => vec![BadLength],
        Cause::LocalOperationError => match operation_stage(facts) {
            Stage::Receiving => vec![MessageTooLong, BadReceiveBuffer],
            Stage::Sending => vec![NoRoute(facts.peer()), MalformedOrNoAddressHandle],
            Stage::Unknown => vec![MalformedOrWrongQpType],
        },
        Cause::BindError => vec![BadBind],
        Cause::Key { fault, .. } => vec![Key(fault.clone())],
        Cause::Refused { check } => vec![Check(check.clone())],
        Cause::CqOverrun if facts.sees(Capability::Failures) => vec![CqTooSmall],
        Cause::CqOverrun => vec![CqTooSmall, CqMemoryFault],
        Cause::ConnectionLost => vec![PeerEndedOrPathLost],
        Cause::PostedAfterClose => vec![DisconnectUnhandled],
        Cause::AccessViolation => vec![IncomingBadRkey],
        Cause::InvalidRequest => vec![IncomingInvalid],
        Cause::QpFatal => vec![CqOverrunOrDeviceFault],
        Cause::ErrorState if has_fatal_event(facts) => vec![RequestFailed, RefusedHere],
        Cause::ErrorState | Cause::ClosedOrFailed => vec![RequestFailed],
        Cause::CompletionError if facts.has_vague_status() => vec![BadRkey, RefusedHere],
        Cause::NotReady => vec![SetUpUnfinished],
        Cause::Busy => {
            let reliable = facts.kind == QpType::Rc;
            let timeout = facts.attributes.timeout.filter(|_| reliable);
            let guess =
                |code| ack_timeout_ns(code).map_or(NeverRetried, |ns| FirstRetryAfter { ns });
            Vec::from_iter(timeout.map(guess))
        }
        Cause::Idle => {
            let no_receive = facts.rq.as_ref().is_some_and(|rq| rq.outstanding == 0);
            let unpolled = facts.cqs().any(|cq| cq.unpolled > Some(0));
            let no_receive = no_receive.then_some(NoReceiveForPeer).into_iter();
            no_receive.chain(unpolled.then_some(NotPolling)).collect()
        }
        Cause::CompletionError
        | Cause::DeviceError
        | Cause::ProcessStopped
        | Cause::SrqError
        | Cause::LinkDown
        | Cause::PeerTerminated
        | Cause::StuckReadDepth
        | Cause::StuckCqOverrun
        | Cause::InErrorState
        | Cause::Live
        | Cause::Closed
        | Cause::ClosedOnRequest => vec![],
    }
}

fn probe(facts: &Facts) -> Option<Probe> {
    if let Some(lid) = facts.path.dlid {
        return Some(Probe::InfiniBand { lid });
    }
    let address = facts.path.target()?;
    let by_control = facts.only_logged().is_some_and(|logged| logged.by_control);
    Some(match facts.iwarp || by_control {
        true => Probe::Ip { address },
        false => Probe::Roce {
            address,
            traffic_class: facts.path.traffic_class.filter(|&class| class != 0),
        },
    })
}

/// Returns the next steps, in the order in which to take them.
pub(super) fn steps(facts: &Facts, cause: &Cause) -> Vec<Step> {
    use Step::*;
    let peer = ListOnPeer {
        qpn: facts.dest_qpn,
    };
    let path = || probe(facts).map(ProbePath).into_iter();
    let mut steps = match cause {
        Cause::AbandonedRetrying if facts.stall.is_none() => vec![],
        Cause::RetryExceeded
        | Cause::StuckRetrying
        | Cause::StuckUnanswered
        | Cause::AbandonedRetrying
        | Cause::ConnectionLost
        | Cause::ErrorState => path().chain([peer]).collect(),
        Cause::RemoteAccessError
        | Cause::RemoteInvalidRequest
        | Cause::RemoteOperationError
        | Cause::PeerTerminated
        | Cause::PostedAfterClose
        | Cause::AccessViolation
        | Cause::InvalidRequest => vec![peer],
        Cause::RnrRetryExceeded => vec![PostReceivesEarlier, InspectPeerReceives],
        Cause::StuckRnr | Cause::AbandonedRnr => vec![InspectPeerReceives],
        Cause::StuckSend => [InspectPeerReceives].into_iter().chain(path()).collect(),
        Cause::CompletionsNotPolled => Vec::from_iter(facts.pid.map(|pid| InspectOwner { pid })),
        Cause::ProcessStopped => {
            let owner = facts.pid.zip(facts.hang.as_ref());
            Vec::from_iter(owner.map(|(pid, hang)| Resume {
                pid,
                state: hang.owner.clone(),
            }))
        }
        Cause::LocalProtectionError => vec![CompareSegments],
        Cause::LocalLengthError => vec![CompareSizes],
        Cause::LocalOperationError => match operation_stage(facts) {
            Stage::Receiving => vec![CompareSizesAndBuffers],
            Stage::Sending => path().collect(),
            Stage::Unknown => vec![ReadKernelLog],
        },
        Cause::BindError => vec![CompareBind],
        Cause::CompletionError if facts.has_vague_status() => vec![peer],
        Cause::DeviceError => vec![peer, ReadKernelLog],
        Cause::CompletionError | Cause::SrqError | Cause::QpFatal => vec![ReadKernelLog],
        Cause::Key { fault, .. } => vec![Key(fault.clone())],
        Cause::Refused { check } => vec![Check(check.clone())],
        Cause::CqOverrun => vec![EnlargeCq],
        Cause::LinkDown => vec![InspectLink {
            netdev: facts.path.netdev.clone(),
        }],
        Cause::StuckReadDepth => vec![RaiseReadDepth],
        Cause::StuckCqOverrun => vec![FindOverrunRecord],
        Cause::InErrorState if facts.asked.is_some() => vec![],
        Cause::InErrorState => vec![FindFailureRecord { qpn: facts.qpn }],
        Cause::Live => {
            let attributes = &facts.attributes;
            let moving = attributes.queried && attributes.sq_psn.and(attributes.rq_psn).is_some();
            Vec::from_iter(moving.then_some(ComparePsns))
        }
        Cause::Busy => vec![CompareOldestRequest],
        Cause::Idle
        | Cause::NotReady
        | Cause::Closed
        | Cause::ClosedOnRequest
        | Cause::ClosedOrFailed => vec![],
    };
    let status_unknown = matches!(
        cause,
        Cause::AccessViolation
            | Cause::InvalidRequest
            | Cause::QpFatal
            | Cause::ErrorState
            | Cause::DeviceError
            | Cause::ClosedOrFailed
    );
    let unread = facts.user && facts.logged.is_none();
    steps.extend((status_unknown && unread).then_some(ReadApplicationLog));
    steps
}
