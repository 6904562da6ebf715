// SPDX-License-Identifier: GPL-2.0

//! Counts MADs by device, port and class, and shows the counts in `/proc/driver/ib_madstat`.

mod counts;
mod file;
mod ledger;
mod writers;

use file::Report;
use kernel::{prelude::*, sync::Arc};
use ledger::Ledger;
use rdma::{
    client,
    procfs::{self, Place},
    traffic::Tap,
};

module! {
    type: MadStat,
    name: "ib_madstat",
    description: "MAD counts by device, port and class",
    license: "GPL",
}

rdma::param!(
    MAX_PORTS = "max_ports",
    256,
    1..=4096,
    0o444,
    "The most ports to keep counts for (default: 256)"
);

/// The file owns the hooks. They come after the ports and go before them, so that they find every
/// port that exists.
struct MadStat {
    _file: procfs::Entry<Report>,
    _client: Pin<KBox<client::Registration<Ledger>>>,
}

impl kernel::Module for MadStat {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let ledger = Arc::pin_init(Ledger::new(MAX_PORTS.get() as usize), GFP_KERNEL)?;
        let client = client::Registration::new(c"madstat", ledger.clone());
        let client = KBox::pin_init(client, GFP_KERNEL)?;
        let tap = Tap::new(ledger.clone())?;
        let report = Arc::new(Report::new(ledger, tap), GFP_KERNEL)?;
        Ok(Self {
            _file: procfs::Entry::new(Place::Root(c"driver/ib_madstat"), 0o600, report)?,
            _client: client,
        })
    }
}
