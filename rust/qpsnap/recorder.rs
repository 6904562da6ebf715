// SPDX-License-Identifier: GPL-2.0

//! Applying what the probes see to the table of its device.

use crate::{
    closing::{closing, disconnected, sever},
    direct,
    entry::Entry,
    history::{History, LinkEvent},
    params::{enabled, LEVEL},
    reading::{check_cqs, Pass},
    refusals::Clue,
    rules::{
        check_abandoned, check_completion, check_event, check_unreported, count_flushes, report,
    },
    snapshot::{Action, Class, Outcome, PortEvent, Reason, Stall, Trigger},
    table::{Table, MAX_SHARERS},
    worker::Tracker,
};
use core::any::Any;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Arc,
};
use observe::{
    backend::{Direct, Unread},
    event::{Failure, Key, PollEvents, PolledError, QpEvents, Retry, WorkError},
    PollBaseline,
};
use rdma::{
    attr::Change,
    cm::{Endpoints, Notice},
    device::Device,
    driver::Quirk,
    names::{CmEvent, Event, QpState, Status},
    qp::{Qp, QpRef, SharedQueue},
};
use support::{
    compat::SpinLockIrq,
    identity::Identity,
    monotonic_ns,
    process::{current_is_oom_victim, Process},
    with_class,
    workqueue::{Worker, Workqueue},
    MaySleep,
};

#[pin_data]
pub(crate) struct Recorder {
    #[pin]
    trackers: SpinLockIrq<RBTree<Identity, Arc<Worker<Tracker>>>>,
    #[pin]
    pub(crate) history: SpinLockIrq<History>,
    /// A storage driver that reconnects waits for the workers, so they have to make progress.
    workqueue: Workqueue,
}

impl Recorder {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            trackers <- with_class!(SpinLockIrq, RBTree::new()),
            history <- with_class!(SpinLockIrq, History::default()),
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
            let (identity, tracker) = last.next_in(&trackers)?;
            last = identity;
            Some(tracker.clone())
        })
    }

    /// Reads what is new in the CQs of a device, if its back end can.
    pub(crate) fn sweep(&self, tracker: &Arc<Worker<Tracker>>, sleep: &MaySleep) {
        let mut sweep = Pass::START;
        while self.lock(tracker, |table| sweep.step(table, &tracker.device)) {
            sleep.yield_cpu();
        }
    }

    pub(crate) fn lock<R>(
        &self,
        tracker: &Arc<Worker<Tracker>>,
        f: impl FnOnce(&mut Table) -> R,
    ) -> R {
        let mut table = tracker.table.lock();
        let result = f(&mut table);
        if table.has_work() {
            self.workqueue.wake(tracker);
        }
        result
    }

    /// Keeps what the current task's verb, which is about to fail, will not say itself.
    pub(crate) fn leave_clue(&self, error: Error, clue: Clue) {
        let tid = Process::current().tid;
        (self.history.lock().refusals).leave_clue(tid, error, monotonic_ns(), clue);
    }

    pub(crate) fn tracker(&self, device: Identity) -> Option<Arc<Worker<Tracker>>> {
        self.trackers.lock().get(&device).cloned()
    }

    fn with_table(&self, device: &Device, f: impl FnOnce(&mut Table)) {
        if let Some(tracker) = self.tracker(device.identity()) {
            self.lock(&tracker, f);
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
            closing(table, qp.identity(), Some(&qp));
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
            check_cqs(table, qp.device(), qp.identity());
            let state = change.state();
            if let Some(error) = result.err().filter(|_| qp.is_user()) {
                let entry = table.entries.get(&qp.identity());
                let from = entry.and_then(|entry| entry.history.attributes.state);
                self.leave_clue(error, Clue::not_modified(&qp, from, change));
            }
            table.modified(qp.identity(), state, result, |old| change.apply(old));
            let afresh = result.is_ok() && matches!(state, Some(QpState::Reset | QpState::Rts));
            if let Some(entry) = table.entries.get_mut(&qp.identity()).filter(|_| afresh) {
                entry.poll_baseline = PollBaseline::of(&qp);
            }
        });
    }

    fn destroying(&self, qp: &Qp) {
        self.with_qp(qp, |table, qp| {
            check_unreported(table, &qp);
            closing(table, qp.identity(), Some(&qp));
            sever(table, qp.identity(), &self.history);
            check_abandoned(table, &qp);
            let sees_failures = table.sees_failures();
            let all_read = table.has_read_all(qp.identity());
            let mut entry = table.entries.get_mut(&qp.identity());
            if let Some(entry) = entry.as_mut().filter(|entry| entry.flushed_to.is_some()) {
                count_flushes(table.backend, entry, &qp);
            }
            let entry = entry.as_deref();
            // A back end that has seen all of a queue pair's life would have seen it fail.
            let covered = |entry: &Entry| {
                let recognised = table.backend.is_some_and(|backend| backend.recognises(&qp));
                (sees_failures || all_read) && recognised && entry.profile.created_ns.is_some()
            };
            let wanted = entry.is_none_or(|entry| match LEVEL.get() {
                _ if entry.recorded() => false,
                1 => entry.history.may_have_failed(qp.device().is_iwarp()) && !covered(entry),
                _ => true,
            });
            let doubtful = |entry: &Entry| {
                let asked = entry.history.asked.map(|(state, _)| state);
                let library = qp.is_user() && qp.device().has_quirk(Quirk::LibraryCloses);
                library && asked == Some(QpState::Error) && !entry.recorded()
            };
            let doubtful = entry.is_some_and(doubtful);
            // Only polled completions and the events of CQs leave snapshots with no reference.
            if !sees_failures && entry.is_some_and(|entry| entry.recorded() || entry.warned) {
                table.hand_over(&qp);
            }
            let identity = qp.identity();
            if enabled() && doubtful {
                // No query can tell whether it had failed.
                table.missing.add(Class::Routine);
            }
            if enabled() && wanted && current_is_oom_victim() {
                // The worker needs memory, and may get none before this task has exited.
                table.missing.add(Class::Routine);
            } else if enabled() && wanted {
                // The worker asks the driver for the state, and decides.
                let reason = Reason::inspection(Class::Routine, Trigger::Destroy);
                table.record(identity, Some(qp), reason, None);
            }
            if let Some(reader) = &mut table.reader {
                reader.remove(identity);
            }
        });
    }

    fn destroyed(&self, device: &Device, qp: Identity, _: u32) {
        self.with_table(device, |table| table.forget(qp));
    }

    fn qp_event(&self, qp: &Qp, event: Event) {
        if event.is_fatal_to_qp() || event == Event::QpLastWqeReached {
            self.with_qp(qp, |table, held| {
                check_event(table, qp.device(), qp.identity(), Some(held), event)
            });
        }
    }

    fn driver_notice(&self, device: Identity, notice: &dyn Any) {
        let Some(tracker) = self.tracker(device) else {
            return;
        };
        self.lock(&tracker, |table| {
            if let Some((qp, what)) = table.reader.as_mut().and_then(|r| r.notice(notice)) {
                if matches!(what, Direct::Destroying) {
                    sever(table, qp, &self.history);
                }
                direct::apply(table, &tracker.device, qp, what);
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
        if let Some(port) = port.filter(|_| matches!(event, Event::PortErr | Event::PortActive)) {
            let note = LinkEvent {
                time_ns: monotonic_ns(),
                device: device.name(),
                port,
                event,
            };
            self.history.lock().links.add(note, |_| Some(0));
        }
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
            let action = Action::now();
            if let Some(holder) = table.holders.0.get_mut(&action.by.pid) {
                holder.revoked_ns = Some(action.time_ns);
            }
            table.revoked.push([lkey, rkey], action)
        });
    }

    fn cm_event(&self, notice: &Notice<'_>) {
        let is_over = notice.event == CmEvent::Disconnected;
        if let Some((qp, pid)) = is_over.then(|| notice.qp().zip(notice.pid)).flatten() {
            self.with_table(qp.device(), |table| disconnected(table, qp.identity(), pid));
        }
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
            check_cqs(table, device, qp);
            let counted = table.reader.is_some() && table.unread(qp) != Some(Unread::Unreadable);
            let flush = error.status == Status::WrFlushErr && !counted;
            if let Some(entry) = table.entries.get_mut(&qp).filter(|_| flush) {
                entry.update(Outcome::count_flush);
            }
            check_completion(table, device, qp, None, error);
        });
    }

    fn found(&self, device: &Device, found: PolledError) {
        self.with_table(device, |table| {
            check_cqs(table, device, found.qp);
            // The CQ itself is better evidence than what the driver has left in an array.
            if table.has_read_all(found.qp) {
                return;
            }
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
