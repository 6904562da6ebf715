// SPDX-License-Identifier: GPL-2.0

//! Keeps a snapshot of each queue pair that fails.
//!
//! Probes tell the [`recorder`] what happens to queue pairs, and the [`rules`] say what counts as
//! a failure. That is noted on the spot in the device's [`table`]. The device's [`worker`] then
//! adds what takes sleeping to find out, and puts the record into the [`store`].
//!
//! The [`watchdog`] records the queue pairs that hang. What breaks none goes into the [`history`]:
//! what befalls [`processes`], and what the [`sampler`] reads from the counters.

mod account;
mod closing;
mod coverage;
mod direct;
mod entry;
mod fields;
mod file;
mod firmware;
mod history;
mod history_file;
mod holders;
mod notes;
mod panic;
mod params;
mod peer;
mod processes;
mod reading;
mod record;
mod recorder;
mod refusals;
mod render;
mod retention;
mod revoked;
mod rules;
mod sampler;
mod snapshot;
mod sources;
mod stalls;
mod store;
mod summary;
mod table;
mod tally;
mod watchdog;
mod worker;

use file::Listing;
use history_file::HistoryFile;
use kernel::{prelude::*, sync::Arc, InPlaceModule};
use rdma::client;
use sources::Sources;
use support::procfs::{self, Place};

module! {
    type: SnapModule,
    name: "ib_qpsnap",
    description: "Snapshots of RDMA queue pairs that fail",
    license: "GPL",
}

#[pin_data]
struct SnapModule {
    _panic: support::panic::Registration<store::Store>,
    _queries: rdma::peer::Registration<Sources>,
    _file: procfs::Entry<Listing>,
    _history: procfs::Entry<HistoryFile>,
    #[pin]
    _client: client::Registration<Sources>,
}

impl InPlaceModule for SnapModule {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(|| {
            rdma::ib_core::check(c"ib_qpsnap")?;
            let sources = Sources::new()?;
            let listing = Arc::new(Listing(sources.clone()), GFP_KERNEL)?;
            let history = Arc::new(HistoryFile(sources.clone()), GFP_KERNEL)?;
            Ok(try_pin_init!(Self {
                _client <- client::Registration::new(c"qpsnap", sources.clone()),
                _file: procfs::Entry::new(Place::Root(c"driver/ib_qpsnap"), 0o600, listing)?,
                _history: procfs::Entry::new(
                    Place::Root(c"driver/ib_qpsnap_history"),
                    0o400,
                    history,
                )?,
                _panic: support::panic::Registration::new(sources.store.clone())?,
                _queries: rdma::peer::Registration::new(sources)?,
            }))
        })
    }
}
