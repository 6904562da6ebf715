// SPDX-License-Identifier: GPL-2.0

//! The queue pairs of one device, and the snapshots that wait for its worker.
//!
//! All of this runs under a spinlock, in any context up to hard IRQ.

use crate::{
    account::{Account, Level},
    entry::Entry,
    firmware::Firmware,
    holders::Holders,
    notes::atomic,
    params::{enabled, CONTEXTS},
    retention::Missing,
    revoked::Revoked,
    snapshot::{
        Action, Class, Live, LiveState, PortEvent, Profile, Reason, Sharers, Snapshot, Stuck,
        Trigger,
    },
    stalls::Stalls,
    tally::Tally,
};
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};
use observe::{
    backend::{Backend, Backlog, Capability, CqReader, Transport, Unread},
    event::Failure,
    PollBaseline,
};
use rdma::{attr::Attributes, names::QpState, qp::QpRef};
use support::{compat::SpinLockIrq, identity::Identity, with_class};

/// The most queue pairs of one device that are followed.
const MAX_TRACKED: u32 = 1 << 18;
/// The most snapshots that wait for the worker. Later ones are lost, so the first survive.
const MAX_PENDING: u64 = 4096;
/// Past that, there is this much room for other processes, as much again for other jobs, and as
/// much again for other users.
const RESERVE: u64 = 256;
/// The most queue pairs that are listed for one CQ or SRQ.
pub(crate) const MAX_SHARERS: usize = 64;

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
    pub(crate) reader: Option<KBox<dyn CqReader>>,
    pub(crate) entries: RBTree<Identity, Entry>,
    pub(crate) queues: RBTree<Identity, Queue>,
    pub(crate) holders: Holders,
    pub(crate) stalls: Stalls,
    pub(crate) revoked: Revoked,
    pub(crate) firmware: Firmware,
    pub(crate) port_event: Option<PortEvent>,
    /// What the store has not been told of yet.
    pub(crate) missing: Missing,
    /// Whose failures those were.
    pub(crate) unrecorded: Tally,
    pub(crate) tracked: u32,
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

    /// Returns why the reader, if there is one, may have missed an error of this queue pair.
    pub(crate) fn unread(&self, identity: Identity) -> Option<Unread> {
        self.reader.as_ref()?.unread(identity, false)
    }

    /// Whether a reader has seen every error completion of this queue pair.
    pub(crate) fn has_read_all(&self, identity: Identity) -> bool {
        self.reader.is_some() && self.unread(identity).is_none()
    }

    /// Gives `qp` an entry, if it has none. After an error, its next event tries again.
    pub(crate) fn adopt(&mut self, qp: &QpRef, just_created: bool) -> Result {
        let identity = qp.identity();
        let number = self.backend.map_or(qp.number(), |b| b.number(qp));
        let known = self.entries.get(&identity).filter(|_| !just_created);
        // An entry is left over from an earlier queue pair only if a probe was missed.
        if known.is_some_and(|entry| entry.profile.number == number) {
            return Ok(());
        }
        // This one has only now got its number.
        let earlier = known
            .filter(|entry| entry.profile.number == 0 && entry.profile.transport.is_some())
            .map(|entry| (entry.profile.created_ns, entry.history));
        let created_ns = just_created.then(support::monotonic_ns);
        let transport = self.backend.and_then(|backend| backend.transport(qp));
        self.forget(identity);
        let owner = qp.owner(just_created);
        let profile = Profile {
            identity,
            id: (qp.is_listed() && transport != Some(Transport::Dct)).then(|| qp.id()),
            number,
            kind: qp.kind(),
            transport,
            user: qp.is_user(),
            queues: qp.shared_queues(),
            account: Account::of(&owner),
            owner,
            created_ns: earlier.map_or(created_ns, |earlier| earlier.0),
            known_ns: support::monotonic_ns(),
        };
        let result = self.insert(profile).map(|entry| {
            entry.poll_baseline = PollBaseline::of(qp);
            entry.history.attributes.state = just_created.then_some(QpState::Reset);
            entry.history = earlier.map_or(entry.history, |earlier| earlier.1);
        });
        if result.is_err() {
            self.forget(identity);
        } else if let Some(reader) = &mut self.reader {
            reader.add(qp);
        }
        self.recount(identity);
        result
    }

    /// Makes an entry. After an error, the caller has to forget it.
    pub(crate) fn insert(&mut self, profile: Profile) -> Result<&mut Entry> {
        let (identity, number, queues) = (profile.identity, profile.number, profile.queues);
        self.remove(identity);
        if !self.open || self.tracked >= MAX_TRACKED {
            return Err(ENOSPC);
        }
        let profile = Arc::new(profile, atomic())?;
        self.entries
            .try_create_and_insert(identity, Entry::new(profile.clone()), atomic())?;
        self.tracked = self.tracked.saturating_add(1);
        self.holders.add(&profile)?;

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
                .try_create_and_insert(identity, number, atomic())?;
        }
        self.entries.get_mut(&identity).ok_or(ENOENT)
    }

    pub(crate) fn forget(&mut self, identity: Identity) {
        if let Some(reader) = &mut self.reader {
            reader.remove(identity);
        }
        self.remove(identity);
    }

    fn remove(&mut self, identity: Identity) {
        let Some(entry) = self.entries.remove(&identity) else {
            return;
        };
        self.tracked = self.tracked.saturating_sub(1);
        self.holders.remove(&entry.profile, entry.counted);
        self.stalls.give_up(identity);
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

    /// Follows an attempt to move a queue pair to `state`. `apply` sets the new attributes.
    pub(crate) fn modified(
        &mut self,
        identity: Identity,
        state: Option<QpState>,
        result: Result,
        apply: impl FnOnce(&mut Attributes),
    ) {
        let reached = state.filter(|_| result.is_ok());
        if reached == Some(QpState::Reset) {
            self.rearm(identity);
        }
        let afresh = matches!(reached, Some(QpState::Reset | QpState::Rts));
        if let Some(reader) = self.reader.as_mut().filter(|_| afresh) {
            reader.restart(identity);
        }
        let Some(entry) = self.entries.get_mut(&identity) else {
            return;
        };
        if reached == Some(QpState::Rts) {
            entry.recover();
        }
        let history = &mut entry.history;
        if result.is_ok() {
            apply(&mut history.attributes);
        } else if history.attributes.state != state {
            let refused = |(asked, _): &mut (QpState, Action)| Some(*asked) == state;
            if history.asked.take_if(refused).is_some() && !entry.recorded() {
                entry.flushed_to = None;
                entry.update(|outcome| outcome.flushed = 0);
            }
        }
        self.recount(identity);
    }

    /// Brings its owner's count of connected queue pairs up to date.
    pub(crate) fn recount(&mut self, identity: Identity) {
        if let Some(entry) = self.entries.get_mut(&identity) {
            let connected = entry.is_connected();
            (self.holders).recount(&entry.profile, &mut entry.counted, connected);
        }
    }

    /// Notes what waits in its queues. Without a reader, that takes a reference.
    pub(crate) fn inspect(&mut self, identity: Identity, qp: Option<&QpRef>) {
        let backlog = match (&mut self.reader, self.backend.zip(qp)) {
            (Some(reader), _) => reader.backlog(identity),
            (None, Some((backend, qp))) => backend.backlog(qp),
            (None, None) => return,
        };
        let entry = self.entries.get(&identity);
        let Some(entry) = entry.filter(|entry| entry.is_in_use() && !entry.recorded()) else {
            return self.stalls.give_up(identity);
        };
        // Some kernel users poll only when they need the room.
        let completions = backlog.completions.filter(|_| entry.profile.user);
        let sends = backlog.sends;
        self.stalls.update(identity, Backlog { sends, completions });
    }

    /// Starts afresh with a queue pair that has been reset, and with its queues.
    fn rearm(&mut self, identity: Identity) {
        let Some(entry) = self.entries.get_mut(&identity) else {
            return;
        };
        entry.rearm();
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

    /// With a reader, a failure needs no firmware command, which might never be answered.
    fn wants_query(&self, entry: &Entry, reason: Reason) -> bool {
        let needed = match reason.class {
            Class::Failure => entry.profile.created_ns.is_none(),
            Class::Stall => false,
            Class::Routine | Class::Manual => true,
        };
        entry.profile.id.is_some()
            && self.firmware.may_answer()
            && (self.reader.is_none() || needed || CONTEXTS.get() == 2)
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
        let state = LiveState {
            outcome,
            ..LiveState::default()
        };
        let live = Arc::pin_init(with_class!(SpinLockIrq, state), atomic())?;
        // A failure is about to flush the queues; otherwise the worker has time.
        let urgent = qp.filter(|_| reason.class == Class::Failure);
        let (read, query) = (self.reader.as_ref(), self.wants_query(entry, reason));
        let failed = reason.class == Class::Failure;
        let unread = read.and_then(|reader| reader.unread(identity, failed));
        let holder = entry.profile.pid().and_then(|pid| self.holders.0.get(&pid));
        let stuck = reason.hang.is_some_and(|hang| hang.stuck == Stuck::Sends);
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
                .and_then(|(backend, qp)| backend.contents(qp))
                .or_else(|| read?.contents(identity))
                .or_else(|| read.filter(|_| stuck)?.waiting(identity)),
            unread: unread.filter(|_| reason.class != Class::Stall),
            revoked_ns: holder
                .and_then(|holder| holder.revoked_ns)
                .filter(|&time_ns| failed && !entry.history.follows_refusal(time_ns)),
            query,
            port_event: self.port_event,
            live,
        });
        KBox::init(snapshot, atomic())
    }

    /// Records a failure, unless the queue pair has one like it on record.
    pub(crate) fn fail(
        &mut self,
        identity: Identity,
        qp: Option<QpRef>,
        reason: Reason,
        failure: Option<&Failure>,
    ) {
        let known = |entry: &Entry| entry.recorded() || (entry.warned && !reason.fatal);
        if enabled() && !self.entries.get(&identity).is_some_and(known) {
            self.record(identity, qp, reason, failure);
        }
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
        if live.is_none() && matches!(reason.class, Class::Failure | Class::Stall) {
            self.unrecorded.add(&entry.profile, 1, atomic());
        }
        // A later snapshot may have no query to tell it.
        if reason.enters_error && self.reader.is_some() {
            entry.history.attributes.state = Some(QpState::Error);
        }
        if let Some(stall) = entry
            .history
            .stall
            .as_mut()
            .filter(|_| reason.hang.is_some())
        {
            stall.taken = true;
        }
        if reason.fatal {
            entry.attach(live.clone());
            self.stalls.give_up(identity);
        } else if reason.class == Class::Failure && reason.queue.is_none() {
            entry.warned = true;
            // A datagram queue pair in SQE goes on flushing sends until it recovers.
            if reason.trigger == Trigger::Completion {
                entry.live = live.clone();
            }
        }
        live
    }

    /// Whether a snapshot of this queue pair can wait for the worker.
    fn has_room(&self, identity: Identity) -> bool {
        let Some(excess) = (self.queued.saturating_sub(self.finished)).checked_sub(MAX_PENDING)
        else {
            return true;
        };
        let level = Level::NARROWEST_FIRST.get((excess / RESERVE) as usize);
        let (Some(&level), Some(entry)) = (level, self.entries.get(&identity)) else {
            return false;
        };
        // Whoever floods is among the latest, and is found at once.
        let latest = (self.queued.saturating_sub(RESERVE)..self.queued).rev();
        let mut waiting = latest.filter_map(|number| self.pending.get(&number));
        let own = entry.profile.account;
        !waiting.any(|other| other.snapshot.profile.account.shares(own, level))
    }

    fn enqueue(
        &mut self,
        identity: Identity,
        qp: Option<QpRef>,
        reason: Reason,
        failure: Option<&Failure>,
    ) -> Result<Live> {
        if !self.open || !self.has_room(identity) {
            return Err(ENOSPC);
        }
        let snapshot = self.snapshot(identity, qp.as_ref(), reason, failure)?;
        let (live, qp) = (snapshot.live.clone(), qp.filter(|_| snapshot.query));
        self.pending
            .try_create_and_insert(self.queued, Pending { snapshot, qp }, atomic())?;
        self.queued = self.queued.saturating_add(1);
        Ok(live)
    }

    /// Gives a reference to each snapshot of `qp` that has none, before it is too late to find it.
    pub(crate) fn hand_over(&mut self, qp: &QpRef) {
        for pending in self.pending.values_mut() {
            let snapshot = &pending.snapshot;
            if pending.qp.is_none() && snapshot.query && snapshot.profile.identity == qp.identity()
            {
                pending.qp = qp.try_get();
            }
        }
    }

    /// Whether a hang can be recorded now, and leave most of the room to failures.
    pub(crate) fn has_room_for_hang(&self) -> bool {
        self.queued.saturating_sub(self.finished) < MAX_PENDING / 4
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
