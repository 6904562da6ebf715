// SPDX-License-Identifier: GPL-2.0

//! Counts MADs by device, port and class.

use kernel::prelude::*;

module! {
    type: MadStat,
    name: "ib_madstat",
    description: "MAD counts by device, port and class",
    license: "GPL",
}

struct MadStat;

impl kernel::Module for MadStat {
    fn init(_: &'static ThisModule) -> Result<Self> {
        Err(ENODEV)
    }
}
