// SPDX-License-Identifier: GPL-2.0

//! The bundles in the files, archives and folders that a user names. Anyone may have made those.

mod folder;
mod found;
mod load;
mod members;
mod ports;
mod records;
mod room;
mod unpack;

pub use found::Inputs;

use crate::model::bundle::{contents::Bundle, format::Files};
use anyhow::{ensure, Result};
use folder::Job;
use room::Room;
use std::{num::NonZero, path::PathBuf, sync::Mutex, thread};

const MAX_BUNDLES: usize = 4096;
/// Each may hold a whole bundle unpacked.
const MAX_THREADS: usize = 16;

/// Reads the files of a bundle that was never packed.
pub fn of_files(name: &str, files: &Files) -> Result<Bundle> {
    load::load(name.into(), files, &Room::default())
}

/// Returns all that the paths hold, in their order.
pub fn load_all(paths: &[PathBuf]) -> Result<Inputs> {
    let (jobs, room) = (folder::jobs(paths)?, Room::default());
    let mut results = Vec::from_iter(jobs.iter().map(|_| Inputs::default()));
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = threads.min(MAX_THREADS).min(jobs.len());
    let queue = Mutex::new(jobs.into_iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    let work = || {
        while let Some((job, result)) = next() {
            match job {
                Job::File(path) => *result = unpack::file(&path, &room),
                Job::Bundle(path) => *result = unpack::folder(&path, &room),
                Job::Unread(name, why) => result.refuse(&name, why),
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(work);
        }
        work();
    });
    let mut all = Inputs::default();
    results.into_iter().for_each(|more| all.append(more));
    ensure!(
        all.bundles.len() <= MAX_BUNDLES,
        "give at most {MAX_BUNDLES} bundles"
    );
    Ok(all)
}
