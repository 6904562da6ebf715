// SPDX-License-Identifier: GPL-2.0

//! Logs RDMA activity into per-CPU rings, and shows them in `/proc/net/sdpprf` as SDP did.

mod entry;
mod log;
mod reader;
mod sources;

use core::fmt::Write;
use kernel::{prelude::*, sync::Arc};
use log::Log;
use rdma::{
    procfs::{self, Place},
    text::Text,
    watch::Watch,
    MaySleep,
};
use reader::Listing;

module! {
    type: RingModule,
    name: "sdpprf",
    description: "Lock-free log of RDMA events behind /proc/net/sdpprf",
    license: "GPL",
}

rdma::param!(
    ENTRIES = "entries",
    0,
    0..=1 << 20,
    0o444,
    "Events kept for each CPU, rounded up to a power of two (0: by the number of CPUs)"
);
rdma::param!(
    BACKENDS = "backends",
    1,
    0..=1,
    0o444,
    "Log the errors inside rxe and siw too (default: 1)"
);

struct RingModule {
    _listing: procfs::Entry<Listing>,
    _stats: procfs::Entry<Stats>,
}

impl kernel::Module for RingModule {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let log = Arc::new(Log::new(ENTRIES.get())?, GFP_KERNEL)?;
        let watch = Watch::new(log.clone(), BACKENDS.get() != 0)?;
        let listing = Arc::new(Listing::new(log.clone()), GFP_KERNEL)?;
        let stats = Arc::new(Stats { log, watch }, GFP_KERNEL)?;
        Ok(Self {
            _listing: procfs::Entry::new(Place::Net(c"sdpprf"), 0o600, listing)?,
            _stats: procfs::Entry::new(Place::Net(c"sdpprf_stats"), 0o400, stats)?,
        })
    }
}

/// `/proc/net/sdpprf_stats`.
struct Stats {
    log: Arc<Log>,
    watch: Watch<Log>,
}

impl procfs::File for Stats {
    const PIECE: usize = 256;

    /// Whether the line has been read.
    type Cursor = bool;

    fn open(&self) -> Result<bool> {
        Ok(false)
    }

    fn read(&self, done: &mut bool, text: &mut Text, sleep: &MaySleep) -> Result {
        if !core::mem::replace(done, true) {
            let counts = self.log.counts();
            writeln!(
                text,
                "logged={} lost={} missed={} entries={} origin_ns={}",
                counts.logged,
                counts.lost,
                self.watch.missed(sleep),
                self.log.entries(),
                self.log.origin(),
            )?;
        }
        Ok(())
    }
}
