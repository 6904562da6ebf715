// SPDX-License-Identifier: GPL-2.0

//! Applying what the probes see to the table of its device.

use crate::{
    params::LEVEL,
    rules::{
        check_abandoned, check_completion, check_unreported, count_flushes, enabled, fail, report,
    },
    snapshot::{Action, Class, Outcome, PortEvent, Reason, Stall, Trigger},
    table::{Entry, Table, MAX_SHARERS},
    worker::Tracker,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use observe::{
    backend::Quirk,
    event::{Failure, Key, PollEvents, PolledError, QpEvents, Retry, WorkError},
    PollBaseline,
};
use rdma::{
    attr::Change,
    cm::Endpoints,
    device::Device,
    names::{Event, QpState, Status},
    qp::{Qp, QpRef, SharedQueue},
};
use support::{
    identity::Identity,
    monotonic_ns,
    process::current_is_oom_victim,
    workqueue::{Worker, Workqueue},
};

#[pin_data]
pub(crate) struct Recorder {
    #[pin]
    trackers: SpinLockIrq<RBTree<Identity, Arc<Worker<Tracker>>>>,
    /// A storage driver that reconnects waits for the workers, so they have to make progress.
    workqueue: Workqueue,
}

impl Recorder {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            trackers <- new_spinlock_irq!(RBTree::new()),
            workqueue: Workqueue::for_reclaim(c"ib_qpsnap")?,
        })
    }

    pub(crate) fn insert(&self, tracker: Arc<Worker<Tracker>>) -> Result {
        let node = RBTreeNode::new(tracker.device.identity(), tracker, GFP_KERNEL)?;
        self.trackers.lock().insert(node);
        Ok(())
    }

    /// Stops recording on a device, and sleeps until its snapshots are in the store.
    pub(crate) fn remove(&self, tracker: &Arc<Worker<Tracker>>) {
        self.trackers.lock().remove(&tracker.device.identity());
        tracker.table.lock().open = false;
        self.workqueue.wake(tracker);
        tracker.flush();
    }

    /// Returns every device's tracker.
    pub(crate) fn trackers(&self) -> impl Iterator<Item = Arc<Worker<Tracker>>> + '_ {
        let mut last = Identity::NONE;
        core::iter::from_fn(move || {
            let trackers = self.trackers.lock();
            let cursor = trackers.cursor_lower_bound(&last)?;
            let (&identity, tracker) = match cursor.current() {
                (&identity, _) if identity == last => cursor.peek_next()?,
                current => current,
            };
            last = identity;
            Some(tracker.clone())
        })
    }

    fn with_table(&self, device: &Device, f: impl FnOnce(&mut Table)) {
        let Some(tracker) = self.trackers.lock().get(&device.identity()).cloned() else {
            return;
        };
        let mut table = tracker.table.lock();
        f(&mut table);
        if table.has_work() {
            self.workqueue.wake(&tracker);
        }
    }

    /// Calls `f` with `qp` in the table, if there is room. Not for one that is nearly destroyed.
    fn with_qp(&self, qp: &Qp, f: impl FnOnce(&mut Table, QpRef)) {
        if let Some(reference) = qp.try_get() {
            self.with_table(qp.device(), |table| {
                // Without an entry, a failure is counted as lost.
                let _ = table.adopt(&reference, false);
                f(table, reference);
            });
        }
    }

    fn with_entry(&self, qp: &Qp, f: impl FnOnce(&mut Entry)) {
        self.with_qp(qp, |table, qp| {
            table.entries.get_mut(&qp.identity()).map_or((), f)
        });
    }
}

#[vtable]
impl QpEvents for Recorder {
    const PACKETS: bool = true;

    fn created(&self, qp: &Qp) {
        self.with_table(qp.device(), |table| match qp.try_get() {
            Some(qp) => _ = table.adopt(&qp, true),
            // The core could not enter it among its resources, so it can never be held.
            None => table.missing.add(Class::Routine),
        });
    }

    fn modifying(&self, qp: &Qp, change: &Change<'_>) {
        let state = match change.state() {
            Some(state @ (QpState::Error | QpState::Reset)) => state,
            // These are how an iWARP connection is closed and terminated.
            Some(state @ (QpState::Sqd | QpState::Sqe)) if qp.device().is_iwarp() => state,
            // This is how a datagram queue pair recovers from a failed send.
            Some(QpState::Rts) if !qp.is_user() => {
                return self.with_qp(qp, |table, qp| check_unreported(table, &qp));
            }
            _ => return,
        };
        self.with_qp(qp, |table, qp| {
            check_unreported(table, &qp);
            if let Some(entry) = table.entries.get_mut(&qp.identity()) {
                entry.history.asked.get_or_insert((state, Action::now()));
                // A driver can flush for a modify without any hook seeing it begin.
                if state == QpState::Error || entry.flushed_to.is_some() {
                    count_flushes(table.backend, entry, &qp);
                }
            }
            check_abandoned(table, &qp);
            if let (Some(entry), QpState::Reset) = (table.entries.get_mut(&qp.identity()), state) {
                entry.resets = entry.resets.wrapping_add(1);
            }
        });
    }

    fn modified(&self, qp: &Qp, change: &Change<'_>, result: Result) {
        self.with_qp(qp, |table, qp| {
            if result.is_ok() && change.state() == Some(QpState::Reset) {
                table.rearm(qp.identity());
            }
            let Some(entry) = table.entries.get_mut(&qp.identity()) else {
                return;
            };
            if result.is_ok() && change.state() == Some(QpState::Rts) {
                entry.recover();
            }
            if result.is_ok() && matches!(change.state(), Some(QpState::Reset | QpState::Rts)) {
                entry.poll_baseline = PollBaseline::of(&qp);
            }
            let history = &mut entry.history;
            if result.is_ok() {
                change.apply(&mut history.attributes);
            } else if history.attributes.state != change.state() {
                let refused = |(state, _): &mut (QpState, Action)| Some(*state) == change.state();
                if history.asked.take_if(refused).is_some() && !entry.recorded() {
                    entry.flushed_to = None;
                    entry.update(|outcome| outcome.flushed = 0);
                }
            }
        });
    }

    fn destroying(&self, qp: &Qp) {
        self.with_qp(qp, |table, qp| {
            check_unreported(table, &qp);
            check_abandoned(table, &qp);
            let sees_failures = table.sees_failures();
            let mut entry = table.entries.get_mut(&qp.identity());
            if let Some(entry) = entry.as_mut().filter(|entry| entry.flushed_to.is_some()) {
                count_flushes(table.backend, entry, &qp);
            }
            let entry = entry.as_deref();
            // A back end that has seen all of a queue pair's life would have seen it fail.
            let covered = |entry: &Entry| {
                let recognised = table.backend.is_some_and(|backend| backend.recognises(&qp));
                sees_failures && recognised && entry.profile.created_ns.is_some()
            };
            let wanted = entry.is_none_or(|entry| match LEVEL.get() {
                _ if entry.recorded() => false,
                1 => entry.history.may_have_failed(qp.device().is_iwarp()) && !covered(entry),
                _ => true,
            });
            // Only polled completions and the events of CQs leave snapshots with no reference.
            if !sees_failures && entry.is_some_and(|entry| entry.recorded() || entry.warned) {
                table.hand_over(&qp);
            }
            if !enabled() || !wanted {
                return;
            }
            if current_is_oom_victim() {
                // The worker needs memory, and may get none before this task has exited.
                table.missing.add(Class::Routine);
            } else {
                // The worker asks the driver for the state, and decides.
                let reason = Reason::inspection(Class::Routine, Trigger::Destroy);
                table.record(qp.identity(), Some(qp), reason, None);
            }
        });
    }

    fn destroyed(&self, device: &Device, qp: Identity, _: u32) {
        self.with_table(device, |table| table.forget(qp));
    }

    fn qp_event(&self, qp: &Qp, event: Event) {
        let fatal = event.is_fatal_to_qp();
        if !fatal && event != Event::QpLastWqeReached {
            return;
        }
        self.with_qp(qp, |table, qp| {
            // Then the back end reports the failure, a moment later.
            let early = table.backend.is_some_and(|backend| {
                backend.has_quirk(Quirk::EarlyEvents) && backend.recognises(&qp)
            });
            let entry = table.entries.get_mut(&qp.identity());
            let asked = entry
                .as_ref()
                .is_some_and(|entry| entry.history.asked.is_some());
            // With an SRQ, entering the error state raises an event whatever the reason.
            let explained = !fatal && (asked || early);
            if let Some(entry) = entry.filter(|_| !explained) {
                entry.update(|outcome| outcome.event = outcome.event.or(Some(event)));
            }
            // On iWARP a close cuts off what is being sent, and that raises events too.
            let closing = asked && qp.device().is_iwarp();
            if !(explained || early || closing) {
                fail(
                    table,
                    qp.identity(),
                    Some(qp),
                    Reason::failure(Trigger::Event, true),
                    None,
                );
            }
        });
    }

    fn queue_event(&self, device: &Device, queue: SharedQueue, event: Event) {
        if !enabled() || !event.is_fatal_to_queue() {
            return;
        }
        self.with_table(device, |table| {
            // A back end reports an overrun itself, with the queue pair that it hit.
            if table.sees_failures() {
                return;
            }
            let Some(shared) = table.queues.get(&queue.identity) else {
                return table.missing.add(Class::Failure);
            };
            if shared.failed.is_some() {
                return;
            }
            // The event does not say whose work it was, so the lowest number stands for them all.
            let healthy = |user| table.entries.get(user).is_some_and(|e| !e.recorded());
            let users = shared.users.iter().take(MAX_SHARERS);
            let first = users
                .filter(|user| healthy(user.0))
                .min_by_key(|user| user.1);
            let Some((&first, _)) = first else {
                return;
            };
            if let Some(entry) = table.entries.get_mut(&first) {
                entry.update(|outcome| outcome.event = Some(event));
            }
            let reason = Reason {
                enters_error: false,
                queue: Some(queue.identity),
                ..Reason::failure(Trigger::Event, true)
            };
            let live = table.record(first, None, reason, None);
            if let Some(shared) = table.queues.get_mut(&queue.identity) {
                shared.failed = live;
            }
        });
    }

    fn port_event(&self, device: &Device, port: Option<u32>, event: Event) {
        if matches!(
            event,
            Event::PortErr | Event::DeviceFatal | Event::LidChange | Event::PkeyChange
        ) {
            let time_ns = monotonic_ns();
            self.with_table(device, |table| {
                table.port_event = Some(PortEvent {
                    event,
                    port,
                    time_ns,
                })
            });
        }
    }

    fn revoking(&self, device: &Device, lkey: Key, rkey: Key) {
        self.with_table(device, |table| {
            table.revoked.push([lkey, rkey], Action::now())
        });
    }

    fn connecting(&self, qp: &Qp, endpoints: Endpoints) {
        self.with_entry(qp, |entry| entry.history.endpoints = endpoints);
    }

    fn failing(&self, qp: &Qp, failure: &Failure) {
        self.with_qp(qp, |table, qp| report(table, qp, failure));
    }

    fn flushing(&self, qp: &Qp) {
        self.with_qp(qp, |table, qp| {
            if let Some(entry) = table.entries.get_mut(&qp.identity()) {
                count_flushes(table.backend, entry, &qp);
            }
        });
    }

    fn flushed(&self, qp: &Qp) {
        self.with_entry(qp, |entry| entry.update(Outcome::count_flush));
    }

    fn overrun(&self, qp: &Qp, cq: SharedQueue, fatal: bool) {
        self.with_qp(qp, |table, qp| {
            let identity = qp.identity();
            let mut live = table
                .queues
                .get(&cq.identity)
                .and_then(|queue| queue.failed.clone());
            let recorded = table.entries.get(&identity).is_some_and(Entry::recorded);
            if enabled() && !recorded && (fatal || live.is_none()) {
                let reason = Reason {
                    queue: Some(cq.identity),
                    ..Reason::failure(Trigger::Overrun, fatal)
                };
                let record = table.record(identity, Some(qp), reason, None);
                live = live.or(record);
            }
            if let (Some(live), Some(queue)) = (live, table.queues.get_mut(&cq.identity)) {
                let mut state = queue.failed.insert(live).lock();
                state.lost = state.lost.saturating_add(1);
            }
        });
    }

    fn retrying(&self, qp: &Qp, retry: Retry) {
        self.with_entry(qp, |entry| {
            entry.history.stall = Some(Stall::after(entry.history.stall, retry));
            // The answer that uses up the retries is seen only after the failure.
            entry.update(|outcome| {
                let status = outcome.first_error.map(|error| error.status);
                let last = Some(retry).filter(|_| status == Some(Status::RnrRetryExcErr));
                outcome.last_retry = outcome.last_retry.or(last);
            });
        });
    }
}

impl PollEvents for Recorder {
    fn polled(&self, device: &Device, qp: Identity, error: WorkError) {
        self.with_table(device, |table| {
            let flush = error.status == Status::WrFlushErr;
            if let Some(entry) = table.entries.get_mut(&qp).filter(|_| flush) {
                entry.update(Outcome::count_flush);
            }
            check_completion(table, device, qp, None, error);
        });
    }

    fn found(&self, device: &Device, found: PolledError) {
        self.with_table(device, |table| {
            let entry = table.entries.get(&found.qp);
            // In any other CQ, it is of an earlier queue pair that had this address.
            let own = |entry: &&Entry| {
                entry
                    .profile
                    .queues
                    .iter()
                    .any(|cq| cq.identity == found.cq)
            };
            if entry
                .filter(own)
                .is_some_and(|entry| !entry.poll_baseline.has(&found))
            {
                check_completion(table, device, found.qp, None, found.error);
            }
        });
    }
}
