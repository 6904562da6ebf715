// SPDX-License-Identifier: GPL-2.0

//! Keeps a snapshot of each queue pair that fails.
//!
//! Probes tell the [`recorder`] what happens to queue pairs, and it decides what counts as a
//! failure. It notes that on the spot in the device's [`table`]. The device's [`worker`] then adds
//! what takes sleeping to find out, and puts the record into the [`store`].

mod fields;
mod file;
mod peer;
mod recorder;
mod render;
mod retention;
mod revoked;
mod snapshot;
mod store;
mod table;
mod worker;

use file::Listing;
use kernel::{prelude::*, sync::Arc, InPlaceModule};
use rdma::{
    client::{self, Client},
    device::{Device, DeviceName},
    polling::{Polling, Subscription},
    procfs::{self, Place},
    qp::QpRef,
    watch::Watch,
    workqueue::Worker,
    MaySleep,
};
use recorder::Recorder;
use store::Store;
use worker::Tracker;

module! {
    type: SnapModule,
    name: "ib_qpsnap",
    description: "Snapshots of RDMA queue pairs that fail",
    license: "GPL",
}

rdma::param!(
    LEVEL = "snapdump_dbg_lvl",
    1,
    0..=2,
    0o644,
    "What to record: 0 nothing, 1 failures (default), 2 also every QP at destroy"
);
rdma::param!(
    CAPACITY = "records",
    1024,
    2..=16384,
    0o444,
    "Records kept for each device (default: 1024)"
);
rdma::param!(
    BURST_GAP_MS = "burst_gap_ms",
    5000,
    0..=3_600_000,
    0o644,
    "Failures closer together than this are one burst (default: 5000)"
);
rdma::param!(
    BACKENDS = "backends",
    1,
    0..=1,
    0o444,
    "Look inside rxe and siw (default: 1)"
);
rdma::param!(
    COMPLETIONS = "completions",
    0,
    0..=1,
    0o444,
    "On other drivers, probe every poll_cq of kernel users (default: 0)"
);

rdma::param!(
    CONTEXTS = "contexts",
    1,
    0..=1,
    0o644,
    "Keep the driver's raw QP and CQ contexts, which can hold keys (default: 1)"
);

#[pin_data]
struct SnapModule {
    _witness: rdma::peer::Registration<Sources>,
    _file: procfs::Entry<Listing>,
    #[pin]
    _client: client::Registration<Sources>,
}

impl InPlaceModule for SnapModule {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(|| {
            let store = Arc::pin_init(Store::new(), GFP_KERNEL)?;
            let recorder = Arc::pin_init(Recorder::new(), GFP_KERNEL)?;
            let sources = try_pin_init!(Sources {
                watch: Watch::new(recorder.clone(), BACKENDS.get() != 0)?,
                polling <- Polling::new(recorder.clone()),
                recorder,
                store,
            });
            let sources = Arc::pin_init(sources, GFP_KERNEL)?;
            let listing = Arc::new(Listing(sources.clone()), GFP_KERNEL)?;
            Ok(try_pin_init!(Self {
                _client <- client::Registration::new(c"qpsnap", sources.clone()),
                _file: procfs::Entry::new(Place::Root(c"driver/ib_qpsnap"), 0o600, listing)?,
                _witness: rdma::peer::Registration::new(sources)?,
            }))
        })
    }
}

/// The probes, and what they feed.
#[pin_data]
struct Sources {
    watch: Watch<Recorder>,
    #[pin]
    polling: Polling<Recorder>,
    recorder: Arc<Recorder>,
    store: Arc<Store>,
}

/// A device that is being recorded.
struct Attached<'a> {
    recorder: &'a Recorder,
    tracker: Arc<Worker<Tracker>>,
    _completions: Option<Subscription<'a, Recorder>>,
}

impl Client for Sources {
    type Data<'a> = Attached<'a>;

    fn add<'a>(&'a self, device: &'a Device, sleep: &MaySleep) -> Result<Attached<'a>> {
        let backend = self.watch.backend(device, sleep);
        let subscribe = || {
            self.polling
                .subscribe(device, COMPLETIONS.get() != 0, sleep)
        };
        let completions = backend.is_err().then(subscribe);
        let abilities = store::Abilities {
            driver: device.driver(),
            backend,
            completions: completions
                .as_ref()
                .is_some_and(Subscription::sees_every_poll),
            iwarp: device.is_iwarp(),
        };
        let attached = Attached {
            recorder: &self.recorder,
            tracker: Tracker::new(device, abilities, self.store.clone())?,
            _completions: completions,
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
        Ok(attached)
    }

    fn renamed(&self, attached: &mut Attached<'_>, device: &Device) {
        self.store.rename(attached.tracker.serial, device.name());
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.recorder.remove(&self.tracker);
        self.tracker.close();
    }
}
