// SPDX-License-Identifier: GPL-2.0

//! The probes, and following devices as they come and go.

use crate::{
    coverage::Coverage,
    params::{enabled, BACKENDS, COMPLETIONS, REFUSALS, SWEEP_MS},
    recorder::Recorder,
    sampler::Sampler,
    store::Store,
    watchdog::Watchdog,
    worker::{Relief, Tracker},
};
use kernel::{prelude::*, sync::Arc};
use observe::{
    backend::{Absence, Capability},
    probes::{MadProbes, PollProbes, QpProbes, Subscription, VerbProbes},
};
use rdma::{
    client::Client,
    device::{Device, DeviceName},
    driver::Driver,
    qp::QpRef,
};
use support::{
    probe::Tracepoint,
    process::watch_exits,
    ticker::Ticker,
    workqueue::{Job, Worker},
    MaySleep,
};

/// The probes, and what they feed.
#[pin_data]
pub(crate) struct Sources {
    qps: QpProbes<Recorder>,
    #[pin]
    polls: PollProbes<Recorder>,
    pub(crate) verbs: Option<VerbProbes<Recorder>>,
    _mads: MadProbes<Recorder>,
    _exits: Pin<KBox<Tracepoint<Recorder>>>,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) store: Arc<Store>,
}

impl Sources {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let store = Arc::pin_init(Store::new(), GFP_KERNEL)?;
        let recorder = Arc::pin_init(Recorder::new(), GFP_KERNEL)?;
        let verbs = || VerbProbes::new(recorder.clone(), BACKENDS.get() != 0);
        // First, so that no process that is followed can end unseen.
        let exits = watch_exits(recorder.clone())?;
        let verbs = (REFUSALS.get() != 0).then(verbs).transpose()?;
        let sources = try_pin_init!(Self {
            qps: QpProbes::new(recorder.clone(), BACKENDS.get() != 0)?,
            polls <- PollProbes::new(recorder.clone()),
            verbs,
            _mads: MadProbes::new(recorder.clone())?,
            _exits: exits,
            recorder,
            store,
        });
        Arc::pin_init(sources, GFP_KERNEL)
    }

    /// Returns how many probed calls went unseen.
    pub(crate) fn missed(&self, sleep: &MaySleep) -> u64 {
        self.qps
            .missed(sleep)
            .saturating_add(self.polls.missed(sleep))
            .saturating_add(self.verbs.as_ref().map_or(0, |verbs| verbs.missed(sleep)))
    }
}

/// A device that is being recorded.
pub(crate) struct Attached<'a> {
    recorder: &'a Recorder,
    tracker: Arc<Worker<Tracker>>,
    _completions: Option<Subscription<'a, Recorder>>,
    sweeps: Option<Pin<KBox<Ticker<Sweeper>>>>,
    watchdog: Option<Pin<KBox<Ticker<Watchdog>>>>,
    sampler: Option<Pin<KBox<Ticker<Sampler>>>>,
    relief: Option<Pin<KBox<Ticker<Relief>>>>,
}

/// Reads the CQs of one device at intervals.
struct Sweeper(Arc<Recorder>, Arc<Worker<Tracker>>);

impl Sweeper {
    fn pause_ms() -> u32 {
        match SWEEP_MS.get() {
            // Only to look at the parameter again.
            0 => 500,
            pause => pause.max(10),
        }
    }
}

impl Job for Sweeper {
    fn run(&self, sleep: &MaySleep) {
        if SWEEP_MS.get() != 0 && enabled() {
            self.0.sweep(&self.1, sleep);
        }
    }
}

impl Client for Sources {
    type Data<'a> = Attached<'a>;

    fn add<'a>(&'a self, device: &'a Device, sleep: &MaySleep) -> Result<Attached<'a>> {
        let backend = self.qps.backend(device, sleep);
        if backend.err() == Some(Absence::Mismatch) {
            let name: DeviceName = device.name();
            pr_warn!(
                "{}: back end off: built for another version of the driver\n",
                name
            );
        }
        let subscribe = || self.polls.subscribe(device, COMPLETIONS.get() != 0, sleep);
        let inside = backend.is_ok_and(|backend| backend.sees(Capability::Failures));
        let completions = (!inside).then(subscribe);
        let coverage = Coverage {
            module: device.driver(),
            driver: Driver::of(device),
            backend,
            completions: completions
                .as_ref()
                .is_some_and(Subscription::sees_every_poll),
            iwarp: device.is_iwarp(),
        };
        let mut attached = Attached {
            recorder: &self.recorder,
            tracker: Tracker::new(device, coverage, self.store.clone())?,
            _completions: completions,
            sweeps: None,
            watchdog: None,
            sampler: None,
            relief: None,
        };
        attached.tracker.open(sleep)?;
        self.recorder.insert(attached.tracker.clone())?;

        // A polled completion or a CQ's event finds only queue pairs that are in the table.
        let mut adopted = Ok(());
        QpRef::for_each(device, sleep, |qp| {
            adopted = adopted.and(attached.tracker.table.lock().adopt(&qp, false));
        });
        if let Err(error) = adopted {
            let name: DeviceName = device.name();
            pr_warn!("{}: some QPs are not followed yet: {:?}\n", name, error);
        }
        if coverage.sees(Capability::ErrorCqes) {
            let sweeper = Sweeper(self.recorder.clone(), attached.tracker.clone());
            attached.sweeps = Some(Ticker::start(Sweeper::pause_ms, sweeper)?);
        }
        if coverage.sees(Capability::Queues) || coverage.sees(Capability::ErrorCqes) {
            let watchdog = Watchdog(self.recorder.clone(), attached.tracker.clone());
            attached.watchdog = Some(Ticker::start(Watchdog::pause_ms, watchdog)?);
        }
        if coverage.driver.slow_queries {
            let relief = Relief(attached.tracker.clone());
            attached.relief = Some(Ticker::start(Relief::pause_ms, relief)?);
        }
        if let Ok(backend) = backend {
            let sampler = Sampler::new(self.recorder.clone(), device, backend)?;
            attached.sampler = Some(Ticker::start(Sampler::pause_ms, sampler)?);
        }
        Ok(attached)
    }

    fn renamed(&self, attached: &mut Attached<'_>, device: &Device) {
        self.store.rename(attached.tracker.serial, device.name());
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        (self.sweeps, self.watchdog, self.sampler) = (None, None, None);
        self.recorder.remove(&self.tracker);
        self.relief = None;
        self.tracker.close();
    }
}
