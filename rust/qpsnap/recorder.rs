// SPDX-License-Identifier: GPL-2.0

//! Deciding, from what the probes see, when a queue pair has failed.

mod completions;

use crate::{
    snapshot::{Act, Class, Outcome, PortEvent, Reason, Stall, Trigger},
    table::{Entry, Table, MAX_SHARERS},
    worker::Tracker,
    LEVEL,
};
use completions::check_leftovers;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use rdma::{
    attr::Change,
    cm::Endpoints,
    device::Device,
    driver::{Backend, Failure, Retry},
    monotonic_ns,
    names::{Event, QpState, Status},
    owner::current_is_oom_victim,
    polling::Known,
    qp::{Qp, QpRef, SharedQueue},
    secret::{Identity, Key},
    watch::Observer,
    workqueue::{Worker, Workqueue},
};

/// To give up on a request that has been retried for this long is no healthy teardown.
const ABANDONED_AFTER_NS: u64 = 2_000_000_000;

#[pin_data]
pub(crate) struct Recorder {
    #[pin]
    trackers: SpinLockIrq<RBTree<Identity, Arc<Worker<Tracker>>>>,
    /// A storage driver that reconnects waits for the workers, so they have to make progress.
    workqueue: Workqueue,
}

fn enabled() -> bool {
    LEVEL.get() != 0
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

/// Records a failure, unless the queue pair has one like it on record.
fn fail(
    table: &mut Table,
    identity: Identity,
    qp: Option<QpRef>,
    reason: Reason,
    failure: Option<&Failure>,
) {
    let known = |entry: &Entry| entry.recorded() || (entry.warned && !reason.fatal);
    if enabled() && !table.entries.get(&identity).is_some_and(known) {
        table.record(identity, qp, reason, failure);
    }
}

/// Records what a back end has seen, unless the owner had asked for the end before.
fn report(table: &mut Table, qp: QpRef, failure: &Failure) {
    if let Some(entry) = table.entries.get_mut(&qp.identity()) {
        if entry.history.asked.is_some() {
            return;
        }
        if failure.fatal {
            entry.update(|outcome| outcome.first_error = outcome.first_error.or(failure.error));
        }
    }
    let reason = Reason {
        enters_error: failure.fatal && !failure.keeps_state,
        ..Reason::failure(Trigger::Driver, failure.fatal)
    };
    fail(table, qp.identity(), Some(qp), reason, Some(failure));
}

/// Records a failure that the owner has learnt of before us, now that it acts on the queue pair.
fn check_unreported(table: &mut Table, qp: &QpRef) {
    let Some(backend) = table.backend else {
        return check_leftovers(table, qp);
    };
    if let Some((failure, qp)) = backend
        .unreported(qp)
        .and_then(|f| Some((f, qp.try_get()?)))
    {
        report(table, qp, &failure);
    }
}

/// Counts the requests that have been posted to a queue pair in the error state since last time.
fn count_flushes(backend: Option<Backend>, entry: &mut Entry, qp: &QpRef) {
    if let Some(posted) = backend.and_then(|backend| backend.posted(qp)) {
        let more = posted.since(entry.flushed_to.replace(posted));
        entry.update(|outcome| outcome.flushed = outcome.flushed.saturating_add(more));
    }
}

/// Records a queue pair that is being given up while its peer has long not let it get on.
///
/// With endless retries no error ever comes, and this is all that shows of a lost path.
fn check_abandoned(table: &mut Table, qp: &QpRef) {
    let stall = table
        .entries
        .get(&qp.identity())
        .and_then(|entry| entry.history.stall);
    let abandoned = stall.zip(table.backend).is_some_and(|(stall, backend)| {
        !stall.taken
            && monotonic_ns().saturating_sub(stall.since_ns) >= ABANDONED_AFTER_NS
            && stall.lasts(
                backend
                    .contents(qp)
                    .filter(|c| c.sends.outstanding != 0)
                    .as_ref(),
            )
    });
    if abandoned {
        let reason = Reason {
            enters_error: false,
            ..Reason::failure(Trigger::Abandoned, true)
        };
        fail(table, qp.identity(), qp.try_get(), reason, None);
    }
}

#[vtable]
impl Observer for Recorder {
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
                entry.history.asked.get_or_insert((state, Act::now()));
                // rxe can flush for a modify without any hook seeing it begin.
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
                entry.known = Known::of(&qp);
            }
            let history = &mut entry.history;
            if result.is_ok() {
                change.apply(&mut history.attributes);
            } else if history.attributes.state != change.state() {
                let refused = |(state, _): &mut (QpState, Act)| Some(*state) == change.state();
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
            let mut entry = table.entries.get_mut(&qp.identity());
            if let Some(entry) = entry.as_mut().filter(|entry| entry.flushed_to.is_some()) {
                count_flushes(table.backend, entry, &qp);
            }
            let entry = entry.as_deref();
            // A back end that has seen all of a queue pair's life would have seen it fail.
            let covered = |entry: &Entry| {
                let backend = table.backend.filter(|backend| backend.recognises(&qp));
                backend.is_some() && entry.profile.created_ns.is_some()
            };
            let wanted = entry.is_none_or(|entry| match LEVEL.get() {
                _ if entry.recorded() => false,
                1 => entry.history.may_have_failed(qp.device().is_iwarp()) && !covered(entry),
                _ => true,
            });
            // Only a driver without a back end leaves snapshots that have no reference.
            if table.backend.is_none()
                && entry.is_some_and(|entry| entry.recorded() || entry.warned)
            {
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
                let reason = Reason::look(Class::Routine, Trigger::Destroy);
                table.record(qp.identity(), Some(qp), reason, None);
            }
        });
    }

    fn destroyed(&self, device: &Device, qp: Identity, _: u32) {
        self.with_table(device, |table| table.forget(qp));
    }

    fn qp_event(&self, qp: &Qp, event: Event) {
        let fatal = matches!(event, Event::QpFatal | Event::QpReqErr | Event::QpAccessErr);
        if !fatal && event != Event::QpLastWqeReached {
            return;
        }
        self.with_qp(qp, |table, qp| {
            // rxe raises its events before it has settled what went wrong.
            let early = table.backend == Some(Backend::Rxe) && Backend::Rxe.recognises(&qp);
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
        if !enabled() || !matches!(event, Event::CqErr | Event::SrqErr) {
            return;
        }
        self.with_table(device, |table| {
            // A back end reports an overrun itself, with the queue pair that it hit.
            if table.backend.is_some() {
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
        self.with_table(device, |table| table.revoked.push([lkey, rkey], Act::now()));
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
                let mut aftermath = queue.failed.insert(live).lock();
                aftermath.lost = aftermath.lost.saturating_add(1);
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
