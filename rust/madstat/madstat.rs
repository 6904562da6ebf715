// SPDX-License-Identifier: GPL-2.0

//! Counts MADs by device, port and class, and shows the counts in `/proc/driver/ib_madstat`.

mod counts;
mod devices;
mod file;
mod writers;

use devices::Devices;
use file::Report;
use kernel::{prelude::*, sync::Arc};
use observe::probes::MadProbes;
use rdma::client;
use support::procfs::{self, Place};

module! {
    type: MadStat,
    name: "ib_madstat",
    description: "MAD counts by device, port and class",
    license: "GPL",
}

support::param!(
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
    _client: Pin<KBox<client::Registration<Devices>>>,
}

impl kernel::Module for MadStat {
    fn init(_: &'static ThisModule) -> Result<Self> {
        rdma::ib_core::check(c"ib_madstat")?;
        let devices = Arc::pin_init(Devices::new(MAX_PORTS.get() as usize), GFP_KERNEL)?;
        let client = client::Registration::new(c"madstat", devices.clone());
        let client = KBox::pin_init(client, GFP_KERNEL)?;
        let probes = MadProbes::new(devices.clone())?;
        let report = Arc::new(Report::new(devices, probes), GFP_KERNEL)?;
        Ok(Self {
            _file: procfs::Entry::new(Place::Root(c"driver/ib_madstat"), 0o600, report)?,
            _client: client,
        })
    }
}
