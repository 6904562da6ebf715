// SPDX-License-Identifier: GPL-2.0

//! The queue pairs of one device, and the snapshots that wait for its worker.
//!
//! All of this runs under a spinlock, in any context up to hard IRQ.

use crate::{
    retention::Missing,
    revoked::Revoked,
    snapshot::{
        Class, History, Live, LiveState, Outcome, PortEvent, Profile, Reason, Sharers, Snapshot,
        Trigger,
    },
};
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::RBTree,
    sync::{new_spinlock_irq, Arc},
};
use observe::{
    backend::{Backend, Capability},
    event::{Failure, Posted},
    PollBaseline,
};
use rdma::{names::QpState, qp::QpRef};
use support::identity::Identity;

/// The most queue pairs of one device that are followed.
const MAX_TRACKED: u32 = 1 << 18;
/// The most snapshots that wait for the worker. Later ones are lost, so the first survive.
const MAX_PENDING: u64 = 4096;
/// The most queue pairs that are listed for one CQ or SRQ.
pub(crate) const MAX_SHARERS: usize = 64;

fn atomic() -> Flags {
    GFP_ATOMIC | __GFP_NOWARN
}

pub(crate) struct Entry {
    pub(crate) profile: Arc<Profile>,
    pub(crate) history: History,
    pub(crate) resets: u32,
    outcome: Outcome,
    /// Whether its failure has been recorded, or counted as lost.
    recorded: bool,
    /// The record of its failure.
    live: Option<Live>,
    /// Whether a failure that it survived is on record.
    pub(crate) warned: bool,
    /// How far its flushes have been counted, once it is in the error state.
    pub(crate) flushed_to: Option<Posted>,
    /// The error completions that are from before its present use.
    pub(crate) poll_baseline: PollBaseline,
}

impl Entry {
    pub(crate) fn recorded(&self) -> bool {
        self.recorded
    }

    /// Notes that this is its one record until it is reset.
    pub(crate) fn attach(&mut self, live: Option<Live>) {
        self.recorded = true;
        self.live = live;
    }

    /// Forgets a failure that it has recovered from with no reset, as a datagram queue pair can.
    pub(crate) fn recover(&mut self) {
        if !self.recorded {
            self.warned = false;
            self.live = None;
            self.outcome = Outcome::default();
        }
    }

    /// Changes the outcome, here and in the record.
    pub(crate) fn update(&mut self, change: impl FnOnce(&mut Outcome)) {
        change(&mut self.outcome);
        if let Some(live) = &self.live {
            live.lock().outcome = self.outcome;
        }
    }
}

/// A CQ or SRQ.
pub(crate) struct Queue {
    /// The numbers of the queue pairs that use it.
    pub(crate) users: RBTree<Identity, u32>,
    /// The record of its failure, once there is one.
    pub(crate) failed: Option<Live>,
}

/// A snapshot, with the reference that keeps its queue pair for the worker if one could be taken.
pub(crate) struct Pending {
    pub(crate) snapshot: KBox<Snapshot>,
    pub(crate) qp: Option<QpRef>,
}

#[derive(Default)]
pub(crate) struct Table {
    /// Whether it takes queue pairs and snapshots.
    pub(crate) open: bool,
    pub(crate) backend: Option<&'static dyn Backend>,
    pub(crate) entries: RBTree<Identity, Entry>,
    pub(crate) queues: RBTree<Identity, Queue>,
    pub(crate) revoked: Revoked,
    pub(crate) port_event: Option<PortEvent>,
    /// What the store has not been told of yet.
    pub(crate) missing: Missing,
    tracked: u32,
    pending: RBTree<u64, Pending>,
    /// How many snapshots have been queued, and how many of those the worker is through with.
    pub(crate) queued: u64,
    pub(crate) finished: u64,
}

impl Table {
    /// Whether a back end reports every failure as it happens.
    pub(crate) fn sees_failures(&self) -> bool {
        self.backend
            .is_some_and(|backend| backend.sees(Capability::Failures))
    }

    /// Gives `qp` an entry, if it has none. After an error, its next event tries again.
    pub(crate) fn adopt(&mut self, qp: &QpRef, just_created: bool) -> Result {
        let identity = qp.identity();
        let known = self
            .entries
            .get(&identity)
            .map(|entry| entry.profile.number);
        // An entry is left over from an earlier queue pair only if a probe was missed.
        if !just_created && known == Some(qp.number()) {
            return Ok(());
        }
        self.forget(identity);
        self.insert(qp, just_created)
            .inspect_err(|_| self.forget(identity))
    }

    fn insert(&mut self, qp: &QpRef, just_created: bool) -> Result {
        if !self.open || self.tracked >= MAX_TRACKED {
            return Err(ENOSPC);
        }
        let (identity, queues) = (qp.identity(), qp.shared_queues());
        let profile = Profile {
            identity,
            id: qp.id(),
            number: qp.number(),
            kind: qp.kind(),
            user: qp.is_user(),
            queues,
            owner: qp.owner(just_created),
            created_ns: just_created.then(support::monotonic_ns),
        };
        let mut entry = Entry {
            profile: Arc::new(profile, atomic())?,
            history: History::default(),
            resets: 0,
            outcome: Outcome::default(),
            recorded: false,
            live: None,
            warned: false,
            flushed_to: None,
            poll_baseline: PollBaseline::of(qp),
        };
        entry.history.attributes.state = just_created.then_some(QpState::Reset);
        self.entries
            .try_create_and_insert(identity, entry, atomic())?;
        self.tracked = self.tracked.saturating_add(1);

        for shared in queues.iter() {
            if self.queues.get(&shared.identity).is_none() {
                let queue = Queue {
                    users: RBTree::new(),
                    failed: None,
                };
                self.queues
                    .try_create_and_insert(shared.identity, queue, atomic())?;
            }
            let queue = self.queues.get_mut(&shared.identity).ok_or(ENOENT)?;
            queue
                .users
                .try_create_and_insert(identity, qp.number(), atomic())?;
        }
        Ok(())
    }

    pub(crate) fn forget(&mut self, identity: Identity) {
        let Some(entry) = self.entries.remove(&identity) else {
            return;
        };
        self.tracked = self.tracked.saturating_sub(1);
        for shared in entry.profile.queues.iter() {
            let unused = self.queues.get_mut(&shared.identity).is_some_and(|queue| {
                queue.users.remove(&identity);
                queue.users.is_empty()
            });
            if unused {
                self.queues.remove(&shared.identity);
            }
        }
    }

    /// Starts afresh with a queue pair that has been reset, and with its queues.
    pub(crate) fn rearm(&mut self, identity: Identity) {
        let Some(entry) = self.entries.get_mut(&identity) else {
            return;
        };
        entry.history = History::default();
        entry.outcome = Outcome::default();
        entry.recorded = false;
        entry.live = None;
        entry.warned = false;
        entry.flushed_to = None;
        for shared in entry.profile.queues.iter() {
            if let Some(queue) = self.queues.get_mut(&shared.identity) {
                queue.failed = None;
            }
        }
    }

    pub(crate) fn sharers(&self, queue: Identity, mut numbers: KVec<u32>) -> Sharers {
        let Some(queue) = self.queues.get(&queue) else {
            return Sharers::default();
        };
        let mut users = queue.users.values();
        for &number in users.by_ref().take(MAX_SHARERS) {
            // The caller has made the room that it could.
            let _ = numbers.push_within_capacity(number);
        }
        Sharers {
            numbers,
            more: users.next().is_some(),
            failed: queue.failed.is_some(),
        }
    }

    /// Returns the room that [`Table::sharers`] wants.
    pub(crate) fn room_for_sharers() -> KVec<u32> {
        KVec::with_capacity(MAX_SHARERS, GFP_KERNEL).unwrap_or_default()
    }

    /// Takes a snapshot of a queue pair in the table.
    pub(crate) fn snapshot(
        &self,
        identity: Identity,
        qp: Option<&QpRef>,
        reason: Reason,
        failure: Option<&Failure>,
    ) -> Result<KBox<Snapshot>> {
        let entry = self.entries.get(&identity).ok_or(ENOSPC)?;
        let mut outcome = entry.outcome;
        outcome.first_error = failure
            .and_then(|failure| failure.error)
            .or(outcome.first_error);
        let live = Arc::pin_init(new_spinlock_irq!(LiveState { outcome, lost: 0 }), atomic())?;
        // A failure is about to flush the queues; otherwise the worker has time.
        let urgent = qp.filter(|_| reason.class == Class::Failure);
        let snapshot = init!(Snapshot {
            reason,
            time_ns: support::monotonic_ns(),
            wall_ns: support::realtime_ns(),
            profile: entry.profile.clone(),
            history: entry.history,
            resets: entry.resets,
            failure: failure.copied(),
            contents: self
                .backend
                .zip(urgent)
                .and_then(|(backend, qp)| backend.contents(qp)),
            port_event: self.port_event,
            live,
        });
        KBox::init(snapshot, atomic())
    }

    /// Takes a snapshot and queues it for the worker. Returns the part that can still change.
    pub(crate) fn record(
        &mut self,
        identity: Identity,
        qp: Option<QpRef>,
        reason: Reason,
        failure: Option<&Failure>,
    ) -> Option<Live> {
        let result = self.enqueue(identity, qp, reason, failure);
        if result.is_err() {
            self.missing.add(reason.class);
        }
        let entry = self.entries.get_mut(&identity)?;
        let live = result.ok();
        if reason.fatal {
            entry.attach(live.clone());
        } else if reason.class == Class::Failure && reason.queue.is_none() {
            entry.warned = true;
            // A datagram queue pair in SQE goes on flushing sends until it recovers.
            if reason.trigger == Trigger::Completion {
                entry.live = live.clone();
            }
        }
        live
    }

    fn enqueue(
        &mut self,
        identity: Identity,
        qp: Option<QpRef>,
        reason: Reason,
        failure: Option<&Failure>,
    ) -> Result<Live> {
        if !self.open || self.queued.saturating_sub(self.finished) >= MAX_PENDING {
            return Err(ENOSPC);
        }
        let snapshot = self.snapshot(identity, qp.as_ref(), reason, failure)?;
        let live = snapshot.live.clone();
        self.pending
            .try_create_and_insert(self.queued, Pending { snapshot, qp }, atomic())?;
        self.queued = self.queued.saturating_add(1);
        Ok(live)
    }

    /// Gives a reference to each snapshot of `qp` that has none, before it is too late to find it.
    pub(crate) fn hand_over(&mut self, qp: &QpRef) {
        for pending in self.pending.values_mut() {
            if pending.qp.is_none() && pending.snapshot.profile.identity == qp.identity() {
                pending.qp = qp.try_get();
            }
        }
    }

    /// Whether the worker has anything to do.
    pub(crate) fn has_work(&self) -> bool {
        !self.pending.is_empty() || self.missing != Missing::default()
    }

    pub(crate) fn first_pending(&self) -> Option<&Pending> {
        self.pending.values().next()
    }

    pub(crate) fn pop_pending(&mut self) -> Option<Pending> {
        let (_, node) = self.pending.cursor_front_mut()?.remove_current();
        Some(node.to_key_value().1)
    }
}
