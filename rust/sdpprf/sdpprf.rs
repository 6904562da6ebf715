// SPDX-License-Identifier: GPL-2.0

//! Logs RDMA activity into per-CPU rings, and shows them in `/proc/net/sdpprf` as SDP did.

mod capture;
mod control;
mod counters;
mod event;
mod groups;
mod keep;
mod kept;
mod line;
mod lives;
mod log;
mod message;
mod panic;
mod query;
mod reader;
mod reasons;
mod record;
mod sites;
mod sources;
mod stats;
mod wording;
mod work;

use control::Control;
use kernel::{prelude::*, sync::Arc};
use log::{Log, Size};
use panic::Dump;
use reader::{Listing, Queries};
use stats::{State, Statistics};
use support::procfs::{Entry, Place::Net};

module! {
    type: RingModule,
    name: "sdpprf",
    description: "Lock-free log of RDMA events behind /proc/net/sdpprf",
    license: "GPL",
}

support::param!(
    ENTRIES = "entries",
    0,
    0..=1 << 20,
    0o444,
    "Events kept for each CPU, rounded up to a power of two (0: 65536, within 64 MiB in all)"
);
support::param!(
    LONG_ENTRIES = "long_entries",
    0,
    0..=1 << 20,
    0o444,
    "How many of those can have long arguments (0: up to a quarter)"
);
support::param!(
    BACKENDS = "backends",
    1,
    0..=1,
    0o444,
    "Look inside bnxt_re, irdma, rxe and siw too (default: 1)"
);
support::param!(
    KEPT_QPS = "kept_qps",
    keep::USUAL_QPS,
    64..=1 << 18,
    0o444,
    "QPs whose set-up is kept however busy the rings are; sizes all that is kept (default: 16384)"
);

struct RingModule {
    _panic: support::panic::Registration<Dump>,
    _queries: Entry<Queries>,
    _listing: Entry<Listing>,
    _state: Entry<State>,
    _statistics: Entry<Statistics>,
    _control: Entry<Control>,
}

impl kernel::Module for RingModule {
    fn init(_: &'static ThisModule) -> Result<Self> {
        rdma::ib_core::check(c"sdpprf")?;
        let size = Size::new(ENTRIES.get(), LONG_ENTRIES.get())?;
        let log = Arc::new(Log::new(size, KEPT_QPS.get())?, GFP_KERNEL)?;
        let control = Control::new(log.clone(), BACKENDS.get() != 0)?;
        let listing = Arc::new(Listing(log.clone()), GFP_KERNEL)?;
        let queries = Arc::new(Queries(log.clone()), GFP_KERNEL)?;
        let state = Arc::new(State(control.clone()), GFP_KERNEL)?;
        let statistics = Arc::new(Statistics::new(control.clone()), GFP_KERNEL)?;
        Ok(Self {
            _panic: support::panic::Registration::new(Arc::new(Dump(log), GFP_KERNEL)?)?,
            _queries: Entry::new(Net(c"sdpprf_query"), 0o600, queries)?,
            _listing: Entry::new(Net(c"sdpprf"), 0o600, listing)?,
            _state: Entry::new(Net(c"sdpprf_stats"), 0o400, state)?,
            _statistics: Entry::new(Net(c"sdpstats"), 0o600, statistics)?,
            _control: Entry::new(Net(c"sdpprf_control"), 0o600, control)?,
        })
    }
}
