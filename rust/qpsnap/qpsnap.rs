// SPDX-License-Identifier: GPL-2.0

//! Keeps a snapshot of each queue pair that fails.
//!
//! Probes tell the [`recorder`] what happens to queue pairs, and the [`rules`] say what counts as
//! a failure. That is noted on the spot in the device's [`table`]. The device's [`worker`] then
//! adds what takes sleeping to find out, and puts the record into the [`store`].

mod coverage;
mod direct;
mod entry;
mod fields;
mod file;
mod params;
mod peer;
mod reading;
mod recorder;
mod render;
mod retention;
mod revoked;
mod rules;
mod snapshot;
mod sources;
mod store;
mod summary;
mod table;
mod worker;

use file::Listing;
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
    _queries: rdma::peer::Registration<Sources>,
    _file: procfs::Entry<Listing>,
    #[pin]
    _client: client::Registration<Sources>,
}

impl InPlaceModule for SnapModule {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(|| {
            let sources = Sources::new()?;
            let listing = Arc::new(Listing(sources.clone()), GFP_KERNEL)?;
            Ok(try_pin_init!(Self {
                _client <- client::Registration::new(c"qpsnap", sources.clone()),
                _file: procfs::Entry::new(Place::Root(c"driver/ib_qpsnap"), 0o600, listing)?,
                _queries: rdma::peer::Registration::new(sources)?,
            }))
        })
    }
}
