// SPDX-License-Identifier: GPL-2.0

//! This host's RDMA state, collected for a bundle.
//!
//! The host may be in a bad way, so nothing that is collected is trusted to end, to be small or to
//! be there. What could not be had becomes a gap, and stops nothing else.

mod collection;
mod command;
mod counters;
mod deadline;
mod files;
pub mod mask;
mod network;
mod panics;
mod parameters;
mod plan;
mod reader;
mod sysfs;

pub use plan::file_name;
pub use reader::serve as serve_reads;

use super::clock;
use crate::model::bundle::{
    collected::{Collected, Options, Origin},
    format::Devices,
};
use anyhow::{ensure, Result};
use collection::Collection;
use counters::Reading;
use deadline::Budget;
use reader::Reader;
use std::fs;

pub fn origin() -> Origin {
    let system = rustix::system::uname();
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    Origin {
        host: system.nodename().to_string_lossy().into(),
        kernel: system.release().to_string_lossy().into(),
        boot_id: boot_id.ok().map(|id| id.trim().into()),
        wall_ns: clock::wall_ns(),
        monotonic_ns: clock::monotonic_ns(),
    }
}

/// Collects everything. `gid_table` lays out the one file that is made for people to read.
pub fn collect(options: Options, gid_table: impl Fn(&Devices) -> String) -> Result<Collected> {
    let budget = Budget::new(options.timeout)?;
    let (mut collection, mut reader) = (Collection::new(options.keep_keys), Reader::new(&budget));
    // First what changes fastest, and matters most.
    files::modules(&mut collection, &mut reader);
    if !options.brief {
        parameters::collect(&mut collection, &mut reader);
    }
    let devices = sysfs::collect(&mut collection, &mut reader, options.brief, gid_table);
    // Counters ask the firmware, so what has hung once is not asked twice more.
    let reading = (!collection.has_hung()).then(|| Reading::take(&devices, &mut reader, &budget));
    let namespaces = files::namespaces(&mut collection, &mut reader);
    network::collect(&mut collection, &budget, &namespaces);
    if let Some(reading) = reading {
        reading.compare(&mut collection, &devices, &mut reader, &budget);
    }
    let run = |collection: &mut Collection, commands: &[plan::Command]| {
        command::run_all(commands, &budget, |command, capture| {
            collection.add_output(command, capture, &devices);
        });
    };
    run(&mut collection, &plan::essentials());
    // Before the other commands: with many ports, those that hang can use up all the time.
    files::saved(&mut collection, &mut reader);
    panics::collect(&mut collection, &mut reader);
    if !options.brief {
        files::from_disk(&mut collection, &mut reader);
        let extras = plan::extras(&devices, &namespaces, options.keep_keys);
        run(&mut collection, &extras);
        files::congestion_control(&mut collection, &mut reader);
    }
    drop(reader);
    ensure!(!budget.interrupted(), "interrupted; nothing was written");
    Ok(collection.finish())
}
