// SPDX-License-Identifier: GPL-2.0

//! Turning the snapshots of one device into records, in process context.

use crate::{
    coverage::Coverage,
    params::{CONTEXTS, LEVEL},
    record::Record,
    render,
    retention::Missing,
    revoked::Revoked,
    snapshot::{Class, Findings, Reason, Snapshot, Stall, Trigger},
    store::Store,
    summary::Summary,
    table::{Pending, Table},
};
use core::mem;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    time::{delay::fsleep, Delta},
};
use observe::{backend::Capability, event::KeyFault};
use rdma::{
    device::{Device, DeviceRef},
    driver::{Moment, Quirk},
    names::QpState,
    qp::{Context, QpRef},
};
use support::{
    compat::SpinLockIrq,
    identity::Identity,
    with_class,
    workqueue::{Job, Worker},
    MaySleep,
};

/// A worker that is this far behind leaves out the firmware commands that it can do without.
const HURRY_AFTER_NS: u64 = 1_000_000_000;

static SERIALS: Atomic<u64> = Atomic::new(0);

/// A live queue pair.
pub(crate) enum Target {
    Listed(QpRef),
    /// One that only a back end knows of.
    Unlisted(Identity),
}

/// One device that is being recorded.
#[pin_data]
pub(crate) struct Tracker {
    pub(crate) device: DeviceRef,
    /// Names the device to the store.
    pub(crate) serial: u64,
    coverage: Coverage,
    store: Arc<Store>,
    #[pin]
    pub(crate) table: SpinLockIrq<Table>,
}

impl Tracker {
    pub(crate) fn new(
        device: &Device,
        coverage: Coverage,
        store: Arc<Store>,
    ) -> Result<Arc<Worker<Self>>> {
        Worker::new(try_pin_init!(Self {
            device: device.try_get().ok_or(ENODEV)?,
            serial: SERIALS.fetch_add(1, Relaxed),
            coverage,
            store,
            table <- with_class!(SpinLockIrq, Table::default()),
        }))
    }

    pub(crate) fn open(&self, sleep: &MaySleep) -> Result {
        let backend = self.coverage.backend.ok();
        let keys = self.coverage.sees(Capability::Keys);
        let reader = backend.map_or(Ok(None), |backend| backend.reader(&self.device))?;
        let revoked = keys.then(Revoked::new).transpose()?;
        sleep.without_io(|| {
            self.store
                .open(self.serial, self.device.name(), self.coverage)
        })?;

        let mut table = self.table.lock();
        table.revoked = revoked.unwrap_or_default();
        table.backend = backend;
        table.reader = reader;
        table.open = true;
        Ok(())
    }

    /// Frees the table here, since a probe in an interrupt may hold the last reference to `self`.
    pub(crate) fn close(&self) {
        let table = mem::take(&mut *self.table.lock());
        drop(table);
        self.store.close(self.serial);
    }

    /// Sleeps until the failures so far are in the store, but not past `deadline_ns`: the records
    /// must be readable even if the device has hung.
    pub(crate) fn catch_up(&self, deadline_ns: u64, _: &MaySleep) {
        let queued = self.table.lock().queued;
        // A device that goes gets an empty table.
        let behind = |table: &Table| table.finished < queued.min(table.queued);
        while behind(&self.table.lock()) && support::monotonic_ns() < deadline_ns {
            fsleep(Delta::from_millis(1));
        }
    }

    /// Calls `f` with each live queue pair, or with those that have this number.
    pub(crate) fn for_each(
        &self,
        number: Option<u32>,
        sleep: &MaySleep,
        mut f: impl FnMut(Target),
    ) {
        let listed = |qp| f(Target::Listed(qp));
        match number {
            Some(number) => QpRef::numbered(&self.device, number, sleep).for_each(listed),
            None => QpRef::for_each(&self.device, sleep, listed),
        }
        let mut last = Identity::NONE;
        let next = |last: Identity| {
            let table = self.table.lock();
            table.reader.as_ref()?;
            last.next_in(&table.entries)
                .map(|(_, entry)| entry.profile.clone())
        };
        while let Some(profile) = next(last) {
            last = profile.identity;
            if profile.id.is_none() && number.is_none_or(|number| number == profile.number) {
                f(Target::Unlisted(last));
            }
            sleep.yield_cpu();
        }
    }

    /// Takes a snapshot of a live queue pair. If `kept`, giving up on its stall is no news.
    fn inspect(&self, target: Target, kept: bool) -> Result<Pending> {
        let (identity, qp) = match target {
            Target::Listed(qp) => (qp.identity(), Some(qp)),
            Target::Unlisted(identity) => (identity, None),
        };
        let mut table = self.table.lock();
        qp.as_ref().map_or(Ok(()), |qp| table.adopt(qp, false))?;
        let entry = table.entries.get_mut(&identity).ok_or(ENOENT)?;
        if let Some(stall) = &mut entry.history.stall {
            stall.taken |= kept;
        }
        let reason = Reason::inspection(Class::Manual, Trigger::Manual);
        let snapshot = table.snapshot(identity, None, reason, None)?;
        Ok(Pending { snapshot, qp })
    }

    /// Records a live queue pair on request.
    pub(crate) fn take(&self, target: Target, sleep: &MaySleep) -> Result {
        sleep.without_io(|| {
            let Pending { mut snapshot, qp } = self.inspect(target, true)?;
            self.finish(&mut snapshot, qp, sleep)
        })
    }

    /// Returns a record of a live queue pair, and leaves no trace of that.
    pub(crate) fn peek(&self, target: Target, sleep: &MaySleep) -> Result<Record> {
        sleep.without_io(|| {
            let Pending { mut snapshot, qp } = self.inspect(target, false)?;
            self.complete(&mut snapshot, qp.as_ref(), sleep)?
                .ok_or(ENOENT)
        })
    }

    /// Returns the oldest snapshot, with a reference to its queue pair if that still exists.
    fn next(&self, sleep: &MaySleep) -> Option<Pending> {
        let wanted = {
            let table = self.table.lock();
            let first = table.first_pending()?;
            (first.qp.is_none() && first.snapshot.query).then(|| first.snapshot.profile.clone())
        };
        // Look it up while the snapshot is still queued: a destroy that makes this fail hands its
        // own reference to what it finds there.
        let found = wanted.and_then(|profile| {
            QpRef::find(&self.device, profile.id?, sleep)
                .filter(|qp| qp.identity() == profile.identity)
        });
        let Pending { snapshot, qp } = self.table.lock().pop_pending()?;
        // While the firmware hangs, two threads take from the queue.
        let qp = qp.or(found.filter(|qp| qp.identity() == snapshot.profile.identity));
        Some(Pending { snapshot, qp })
    }

    /// Has `query` ask the driver, unless that would wait for firmware that does not answer.
    fn ask<T>(&self, query: impl FnOnce() -> Option<T>) -> Option<T> {
        if !self.coverage.driver.slow_queries {
            return query();
        }
        if self
            .coverage
            .backend
            .is_ok_and(|backend| !backend.is_alive(&self.device))
        {
            return None;
        }
        let ticket = self.table.lock().firmware.begin()?;
        let answer = query();
        self.table.lock().firmware.end(ticket, answer.is_some());
        answer
    }

    /// Completes a snapshot and stores it. `qp` is held until then, so that the record is there by
    /// the time that a destroy returns.
    fn finish(&self, snapshot: &mut Snapshot, qp: Option<QpRef>, sleep: &MaySleep) -> Result {
        let Some(record) = self.complete(snapshot, qp.as_ref(), sleep)? else {
            return Ok(());
        };
        self.store
            .insert(self.serial, snapshot.reason.class, snapshot.time_ns, record)
    }

    /// Returns the record of a snapshot, unless that turns out to be of no interest.
    fn complete(
        &self,
        snapshot: &mut Snapshot,
        qp: Option<&QpRef>,
        sleep: &MaySleep,
    ) -> Result<Option<Record>> {
        let mut findings = KBox::new(Findings::default(), GFP_KERNEL)?;
        let destroying = snapshot.reason.trigger == Trigger::Destroy;
        // Destroys wait behind the queue, so a slow device is asked only what nothing else tells.
        let hurry = !self.coverage.sees(Capability::Failures)
            && snapshot.reason.class != Class::Manual
            && support::monotonic_ns().saturating_sub(snapshot.time_ns) > HURRY_AFTER_NS;
        let needed = destroying || snapshot.profile.created_ns.is_none();
        let moment = if destroying {
            Moment::Destroy
        } else {
            Moment::Live
        };
        let queried = qp
            .filter(|_| needed || !hurry)
            .and_then(|qp| self.ask(|| qp.query_at(moment, sleep).ok()));
        findings.queried = queried.map(|now| now.with_settings(&snapshot.history.attributes));

        if destroying {
            let suspect = snapshot.history.may_have_failed(self.coverage.iwarp);
            let state = queried.and_then(|attributes| attributes.state);
            let failed = suspect && matches!(state, Some(QpState::Error | QpState::Sqe));
            let anew =
                state == Some(QpState::Error) && self.device.has_quirk(Quirk::GeneralErrorSurvives);
            let mut table = self.table.lock();
            let all_read = self.coverage.sees(Capability::ErrorCqes)
                && snapshot.unread.is_none()
                && snapshot.profile.created_ns.is_some();
            if suspect && state.is_none() && !all_read {
                table.missing.add(Class::Routine);
            }
            // A failure can have come while the destroy waited for us, and has a record of its own.
            match table.entries.get_mut(&snapshot.profile.identity) {
                Some(entry) if entry.recorded() => return Ok(None),
                Some(entry) if failed && (!entry.warned || anew) => {
                    entry.attach(Some(snapshot.live.clone()));
                    snapshot.reason.class = Class::Failure;
                }
                _ if LEVEL.get() < 2 => return Ok(None),
                _ => {}
            }
        }
        if let Some(qp) = qp {
            if snapshot.contents.is_none() {
                snapshot.contents = self.coverage.backend.ok().and_then(|b| b.contents(qp));
            }
            if CONTEXTS.get() != 0 && !hurry {
                let contexts = [Context::Qp, Context::SendCq, Context::RecvCq];
                findings.contexts =
                    contexts.map(|context| self.ask(|| qp.raw_context(context, sleep)));
            }
        }
        self.consult_table(snapshot, &mut findings);

        let attributes = &snapshot.history.attributes;
        let route = attributes.path.and_then(|path| path.route);
        if let Some((route, port)) = route.zip(attributes.port) {
            let now = self.device.gid(port, route.source_index);
            findings.source_gone = route.source.is_some() && now != route.source;
        }

        let hasher = &self.store.hasher;
        let lasting = |stall: &Stall| stall.lasts(snapshot.contents.as_ref());
        Ok(Some(Record {
            body: render::body(&self.device, self.coverage, snapshot, &findings, hasher)?,
            live: snapshot.live.clone(),
            profile: snapshot.profile.clone(),
            ends: snapshot.ends(&findings),
            unread: snapshot.unread,
            time_ns: snapshot.time_ns,
            stall: snapshot.history.stall.filter(lasting),
            peer: Summary::of(snapshot, &findings, self.coverage.driver),
        }))
    }

    fn consult_table(&self, snapshot: &mut Snapshot, findings: &mut Findings) {
        let queues = snapshot.profile.queues;
        let queues = [queues.send_cq, queues.recv_cq, queues.srq];
        for (sharers, queue) in findings.sharers.iter_mut().zip(queues) {
            if let Some(queue) = queue {
                let room = Table::room_for_sharers();
                *sharers = self.table.lock().sharers(queue.identity, room);
                sharers.failed |= snapshot.reason.queue == Some(queue.identity);
            }
        }

        let table = self.table.lock();
        let entry = table.entries.get(&snapshot.profile.identity);
        if entry.is_some_and(|entry| entry.resets != snapshot.resets) {
            findings.queried = None;
            findings.contexts = Default::default();
        }
        let Some(failure) = &mut snapshot.failure else {
            return;
        };
        let key = failure.key;
        let revoked = key.and_then(|key| table.revoked.find(key.access?.key, snapshot.time_ns));
        if revoked.is_some_and(|action| snapshot.history.follows_refusal(action.time_ns)) {
            // The back end has looked the key up too late, and only the event is sure.
            (failure.key, failure.refusal) = (None, None);
        } else if key.is_some_and(|key| matches!(key.fault, KeyFault::Unknown | KeyFault::Stale)) {
            findings.revoked = revoked;
        }
    }

    /// Stores the oldest snapshot, and the count of what is missing. Returns whether there was one.
    fn step(&self, sleep: &MaySleep) -> bool {
        let pending = self.next(sleep);
        let busy = pending.is_some();
        let lost = pending.and_then(|Pending { mut snapshot, qp }| {
            let result = self.finish(&mut snapshot, qp, sleep);
            result.is_err().then_some(snapshot)
        });
        let (mut missing, mut owners) = {
            let table = &mut *self.table.lock();
            (
                mem::take(&mut table.missing),
                mem::take(&mut table.unrecorded),
            )
        };
        if let Some(snapshot) = lost {
            missing.add(snapshot.reason.class);
            if matches!(snapshot.reason.class, Class::Failure | Class::Stall) {
                owners.add(&snapshot.profile, 1, GFP_KERNEL);
            }
        }
        if missing != Missing::default() {
            self.store.count(self.serial, missing, &owners);
        }
        if busy {
            let mut table = self.table.lock();
            table.finished = table.finished.saturating_add(1);
            drop(table);
            sleep.yield_cpu();
        }
        busy
    }
}

impl Job for Tracker {
    fn run(&self, sleep: &MaySleep) {
        sleep.without_io(|| while self.step(sleep) {});
    }
}

/// Does the worker's job, with no queries, while that waits for firmware that has hung.
pub(crate) struct Relief(pub(crate) Arc<Worker<Tracker>>);

impl Relief {
    pub(crate) fn pause_ms() -> u32 {
        500
    }
}

impl Job for Relief {
    fn run(&self, sleep: &MaySleep) {
        let has_hung = || self.0.table.lock().firmware.has_hung();
        sleep.without_io(|| while has_hung() && self.0.step(sleep) {});
    }
}
