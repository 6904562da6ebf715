// SPDX-License-Identifier: GPL-2.0

//! Recording the queue pairs that have work outstanding and get nowhere.

use crate::{
    params::{enabled, STALL_MS, SWEEP_MS},
    recorder::Recorder,
    snapshot::{Class, Hang, Reason, Stuck, Trigger},
    stalls::Watch,
    table::Table,
    worker::Tracker,
};
use kernel::sync::Arc;
use observe::backend::{Scan, Waits};
use rdma::qp::QpRef;
use support::{
    identity::Identity,
    monotonic_ns,
    process::{RunState, Status},
    workqueue::{Job, Worker},
    MaySleep,
};

/// How often a queue is inspected before it counts as stuck.
const INSPECTIONS: u32 = 4;

/// Inspects the queue pairs of one device at intervals.
pub(crate) struct Watchdog(pub(crate) Arc<Recorder>, pub(crate) Arc<Worker<Tracker>>);

impl Watchdog {
    pub(crate) fn pause_ms() -> u32 {
        match STALL_MS.get() {
            // Only to look at the parameter again.
            0 => 1000,
            limit => (limit / INSPECTIONS).clamp(25, 2500),
        }
    }

    fn lock<R>(&self, f: impl FnOnce(&mut Table) -> R) -> R {
        self.0.lock(&self.1, f)
    }

    /// Starts to watch each queue that has something waiting.
    fn find(&self, sleep: &MaySleep) {
        if self.lock(|table| table.reader.is_none()) {
            let inspect = |qp: QpRef| self.lock(|table| table.inspect(qp.identity(), Some(&qp)));
            return QpRef::for_each(&self.1.device, sleep, inspect);
        }
        let mut scan = Scan::START;
        let mut step = |table: &mut Table| {
            if let Some(qp) = table.reader.as_mut()?.next_waiting(&mut scan) {
                table.inspect(qp, None);
            }
            (!scan.is_over()).then_some(())
        };
        while self.lock(&mut step).is_some() {
            sleep.yield_cpu();
        }
    }

    /// Records those queues of a queue pair that have waited for too long.
    ///
    /// `swept` says whether the CQs have been read since the last search.
    fn judge(
        &self,
        identity: Identity,
        limit_ns: u64,
        swept: &mut bool,
        sleep: &MaySleep,
    ) -> Option<()> {
        let is_late = |watch: &Watch| {
            watch.recorded.is_none() && monotonic_ns().saturating_sub(watch.since_ns) >= limit_ns
        };
        let in_doubt = |watch: &Watch| watch.recorded.is_none() && watch.head.waits == Waits::Maybe;
        let (profile, late) = self.lock(|table| {
            // The search passes over one that has nothing waiting any more.
            table.inspect(identity, None);
            let watches = || {
                table
                    .stalls
                    .0
                    .get(&identity)
                    .into_iter()
                    .flatten()
                    .flatten()
            };
            let late = watches().any(is_late);
            (late || watches().any(in_doubt)).then_some(())?;
            Some((table.entries.get(&identity)?.profile.clone(), late))
        })?;
        let status = profile.pid().and_then(|pid| Status::of(pid, sleep));
        let owner = status.filter(|status| profile.is_of(status.start_ns));
        let owner = owner.map_or(RunState::Running, |status| status.state);
        if late && !core::mem::replace(swept, true) {
            self.0.sweep(&self.1, sleep);
        }
        let find = |id| QpRef::find(&self.1.device, id, sleep);
        let qp =
            (profile.id.filter(|_| late).and_then(find)).filter(|qp| qp.identity() == identity);

        self.lock(|table| {
            table.inspect(identity, qp.as_ref());
            for (index, stuck) in [Stuck::Sends, Stuck::Completions].into_iter().enumerate() {
                // Without room it is recorded in a later pass.
                let has_room = table.has_room_for_hang();
                let Some(watch) = table.stalls.0.get_mut(&identity)?.get_mut(index)? else {
                    continue;
                };
                // What is in doubt waits only for as long as its owner cannot run.
                if in_doubt(watch) && !matches!(owner, RunState::Stopped | RunState::Frozen) {
                    watch.since_ns = monotonic_ns();
                }
                if !(late && has_room && is_late(watch)) {
                    continue;
                }
                let since_ns = watch.since_ns;
                let reason = Reason {
                    hang: Some(Hang {
                        stuck,
                        since_ns,
                        owner,
                    }),
                    ..Reason::inspection(Class::Stall, Trigger::Watchdog)
                };
                let held = qp.as_ref().and_then(|qp| qp.try_get());
                let live = table.record(identity, held, reason, None);
                let watch = table.stalls.0.get_mut(&identity)?.get_mut(index)?;
                watch.as_mut()?.recorded = Some(live);
            }
            Some(())
        })
    }
}

impl Job for Watchdog {
    fn run(&self, sleep: &MaySleep) {
        let limit_ns = u64::from(STALL_MS.get()).saturating_mul(1_000_000);
        let unread = SWEEP_MS.get() == 0 && self.lock(|table| table.reader.is_some());
        if limit_ns == 0 || unread || !enabled() {
            return;
        }
        // Reclaim may wait for a destroy, and that for the references that are taken here.
        sleep.without_io(|| {
            self.find(sleep);
            let mut swept = false;
            let next = |last: Identity| self.lock(|table| Some(last.next_in(&table.stalls.0)?.0));
            for identity in core::iter::successors(next(Identity::NONE), |&last| next(last)) {
                self.judge(identity, limit_ns, &mut swept, sleep);
                sleep.yield_cpu();
            }
        });
    }
}
