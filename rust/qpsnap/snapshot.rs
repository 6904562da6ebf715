// SPDX-License-Identifier: GPL-2.0

//! What is known of a queue pair, and what goes into a record.

use crate::account::Account;
use kernel::{prelude::*, sync::Arc};
use observe::{
    backend::{Interval, Transport, Unread},
    event::{Contents, Failure, Retry, Site, WorkError},
};
use rdma::{
    attr::Attributes,
    cm::Endpoints,
    names::{Event, QpState, QpType},
    owner::Owner,
    qp::SharedQueues,
};
use support::{
    compat::SpinLockIrq,
    identity::Identity,
    named_enum,
    process::{Process, RunState},
};

/// What never changes about a queue pair.
pub(crate) struct Profile {
    pub(crate) identity: Identity,
    /// What the core knows it by, if it knows it.
    pub(crate) id: Option<u32>,
    pub(crate) number: u32,
    pub(crate) kind: QpType,
    pub(crate) transport: Option<Transport>,
    pub(crate) user: bool,
    pub(crate) queues: SharedQueues,
    pub(crate) owner: Owner,
    pub(crate) account: Account,
    /// `None` if it is older than this module.
    pub(crate) created_ns: Option<u64>,
    /// When it was first seen.
    pub(crate) known_ns: u64,
}

impl Profile {
    /// Returns the ID of the process that owns it, if one does.
    pub(crate) fn pid(&self) -> Option<i32> {
        match &self.owner {
            Owner::User { process, .. } => Some(process.pid),
            Owner::Kernel(_) => None,
        }
    }

    /// Whether a process with its owner's ID that started at this time can be that owner.
    pub(crate) fn is_of(&self, start_ns: u64) -> bool {
        start_ns <= self.known_ns
    }
}

/// Something that a process did.
#[derive(Clone, Copy)]
pub(crate) struct Action {
    pub(crate) by: Process,
    pub(crate) time_ns: u64,
}

impl Action {
    pub(crate) fn now() -> Self {
        Self {
            by: Process::current(),
            time_ns: support::monotonic_ns(),
        }
    }
}

/// A request that the sender keeps trying.
#[derive(Clone, Copy)]
pub(crate) struct Stall {
    pub(crate) psn: u32,
    pub(crate) since_ns: u64,
    pub(crate) resends: u32,
    pub(crate) rnr_naks: u32,
    /// The timer code of the last receiver-not-ready answer.
    pub(crate) rnr_timer: Option<u8>,
    /// Whether the last retry followed such an answer.
    pub(crate) latest_rnr: bool,
    /// Whether a snapshot on request has shown it already.
    pub(crate) taken: bool,
}

impl Stall {
    /// Returns `stall` after one more retry; a new one if that is of a later packet.
    pub(crate) fn after(stall: Option<Self>, retry: Retry) -> Self {
        let stall = stall
            .filter(|stall| stall.psn == retry.psn)
            .unwrap_or_else(|| Self {
                psn: retry.psn,
                since_ns: support::monotonic_ns(),
                resends: 0,
                rnr_naks: 0,
                rnr_timer: None,
                latest_rnr: false,
                taken: false,
            });
        let rnr = retry.rnr_timer.is_some();
        Self {
            resends: stall.resends.saturating_add((!rnr).into()),
            rnr_naks: stall.rnr_naks.saturating_add(rnr.into()),
            rnr_timer: retry.rnr_timer.or(stall.rnr_timer),
            latest_rnr: rnr,
            ..stall
        }
    }

    /// Whether the packet is still unacknowledged in `contents`.
    pub(crate) fn lasts(&self, contents: Option<&Contents>) -> bool {
        let transport = contents.and_then(|contents| contents.transport);
        transport.is_some_and(|transport| transport.unacked_psn == self.psn)
    }
}

/// How a queue pair has been used since it was created or last reset.
#[derive(Clone, Copy, Default)]
pub(crate) struct History {
    /// As the modify calls set them.
    pub(crate) attributes: Attributes,
    pub(crate) endpoints: Endpoints,
    /// Who asked for the error state, or on iWARP for the connection's end.
    pub(crate) asked: Option<(QpState, Action)>,
    pub(crate) stall: Option<Stall>,
    /// When the driver refused a key, if it told of that before a back end could ask why.
    pub(crate) refused_ns: Option<u64>,
}

impl History {
    /// Whether something done at `time_ns` came too late to be why a key was refused.
    pub(crate) fn follows_refusal(&self, time_ns: u64) -> bool {
        self.refused_ns.is_some_and(|refused| refused < time_ns)
    }

    /// Whether to find the queue pair in the error state would mean that it has failed.
    ///
    /// On iWARP, a peer's orderly close leads there too.
    pub(crate) fn may_have_failed(&self, iwarp: bool) -> bool {
        let unused = matches!(self.attributes.state, Some(QpState::Reset | QpState::Init));
        !iwarp && !unused && self.asked.is_none()
    }
}

/// What the owner gets to see of a failure.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    pub(crate) first_error: Option<WorkError>,
    /// Which queue `first_error` is of, if it was read from a CQ.
    pub(crate) side: Option<Site>,
    /// When the failure happened, if it was found some time later.
    pub(crate) interval: Option<Interval>,
    pub(crate) event: Option<Event>,
    pub(crate) flushed: u32,
    /// The answer that it failed on, which its [`Stall`] does not include.
    pub(crate) last_retry: Option<Retry>,
    /// When its owner closed it, unless that was by dying while it was connected.
    pub(crate) closed_ns: Option<u64>,
}

impl Outcome {
    pub(crate) fn count_flush(&mut self) {
        self.flushed = self.flushed.saturating_add(1);
    }
}

named_enum! {
    /// Which queue gets nowhere.
    Stuck {
        /// The send queue.
        Sends => "send",
        /// A CQ.
        Completions => "completion",
    }
}

/// Work that has been outstanding for too long.
#[derive(Clone, Copy)]
pub(crate) struct Hang {
    pub(crate) stuck: Stuck,
    /// When it was first seen waiting.
    pub(crate) since_ns: u64,
    pub(crate) owner: RunState,
}

/// When a [`Hang`] was seen to be over.
#[derive(Clone, Copy)]
pub(crate) struct HangEnd {
    pub(crate) time_ns: u64,
    /// If not, the queue pair failed or was closed.
    pub(crate) recovered: bool,
}

/// The part of a record that goes on changing after the failure.
#[derive(Clone, Copy, Default)]
pub(crate) struct LiveState {
    pub(crate) outcome: Outcome,
    /// Completions that did not fit into the CQ.
    pub(crate) lost: u32,
    pub(crate) hang_end: Option<HangEnd>,
}

pub(crate) type Live = Arc<SpinLockIrq<LiveState>>;

/// Which records a record competes with for room.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    Failure,
    /// Of a healthy queue pair, at level 2.
    Routine,
    Manual,
    /// Of a [`Hang`].
    Stall,
}

/// What made us look.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trigger {
    Event,
    Completion,
    Driver,
    Overrun,
    /// The owner gave up on a [`Stall`].
    Abandoned,
    Destroy,
    Manual,
    Watchdog,
}

/// Why a snapshot is taken.
#[derive(Clone, Copy)]
pub(crate) struct Reason {
    pub(crate) class: Class,
    pub(crate) trigger: Trigger,
    /// Whether this is the queue pair's one record until it is reset.
    pub(crate) fatal: bool,
    /// Whether it is about to be in the error state, whatever a query may say.
    pub(crate) enters_error: bool,
    /// The CQ or SRQ that has failed.
    pub(crate) queue: Option<Identity>,
    pub(crate) hang: Option<Hang>,
}

impl Reason {
    pub(crate) fn failure(trigger: Trigger, fatal: bool) -> Self {
        Self {
            class: Class::Failure,
            trigger,
            fatal,
            enters_error: fatal,
            queue: None,
            hang: None,
        }
    }

    pub(crate) fn inspection(class: Class, trigger: Trigger) -> Self {
        Self {
            class,
            ..Self::failure(trigger, false)
        }
    }
}

/// An event on a port or the whole device.
#[derive(Clone, Copy)]
pub(crate) struct PortEvent {
    pub(crate) event: Event,
    pub(crate) port: Option<u32>,
    pub(crate) time_ns: u64,
}

/// A queue pair at one moment.
pub(crate) struct Snapshot {
    pub(crate) reason: Reason,
    pub(crate) time_ns: u64,
    pub(crate) wall_ns: u64,
    pub(crate) profile: Arc<Profile>,
    pub(crate) history: History,
    /// Tells whether the queue pair has been reset since.
    pub(crate) resets: u32,
    pub(crate) failure: Option<Failure>,
    pub(crate) contents: Option<Contents>,
    /// Why `first_error` may be missing.
    pub(crate) unread: Option<Unread>,
    /// Whether the worker should ask the driver about it, and so hold up its destruction.
    pub(crate) query: bool,
    pub(crate) port_event: Option<PortEvent>,
    /// When the owner of one that failed last deregistered memory.
    pub(crate) revoked_ns: Option<u64>,
    pub(crate) live: Live,
}

impl Snapshot {
    /// Returns the numbers of its own end and of the peer's: TCP ports on iWARP, else QPNs.
    pub(crate) fn ends(&self, findings: &Findings) -> Option<(u32, u32)> {
        let History {
            attributes,
            endpoints,
            ..
        } = &self.history;
        if let Some((local, remote)) = endpoints.local.zip(endpoints.remote) {
            return Some((local.port().into(), remote.port().into()));
        }
        let dest_qpn = findings.queried.as_ref().unwrap_or(attributes).dest_qpn?;
        Some((self.profile.number, dest_qpn))
    }
}

/// The queue pairs that use a CQ or SRQ.
#[derive(Default)]
pub(crate) struct Sharers {
    pub(crate) numbers: KVec<u32>,
    pub(crate) more: bool,
    pub(crate) failed: bool,
}

/// What the worker adds to a [`Snapshot`].
#[derive(Default)]
pub(crate) struct Findings {
    /// `None` if the query failed, or came too late to show the failure.
    pub(crate) queried: Option<Attributes>,
    /// Whether our GID has left the table since the queue pair was connected.
    pub(crate) source_gone: bool,
    pub(crate) revoked: Option<Action>,
    /// Of the send CQ, the receive CQ and the SRQ.
    pub(crate) sharers: [Sharers; 3],
    /// Of the queue pair, its send CQ and its receive CQ.
    pub(crate) contexts: [Option<KVec<u8>>; 3],
}
