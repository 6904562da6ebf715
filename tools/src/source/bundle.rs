// SPDX-License-Identifier: GPL-2.0

//! Bundles from `rdmadiag report`, which anyone may have made or changed.

mod load;
mod ports;
mod records;
mod room;
mod unpack;

use crate::{model::bundle::contents::Bundle, source::file};
use anyhow::{ensure, Context, Result};
use room::Room;
use std::{num::NonZero, path::PathBuf, sync::Mutex, thread};

const MAX_BUNDLES: usize = 4096;
/// Each may hold a whole bundle unpacked.
const MAX_THREADS: usize = 4;

/// Returns the bundles in the order of their paths, or why each was refused.
pub fn load_all(paths: &[PathBuf]) -> Result<Vec<Result<Bundle>>> {
    ensure!(
        paths.len() <= MAX_BUNDLES,
        "give at most {MAX_BUNDLES} bundles"
    );
    let (room, mut results) = (Room::default(), Vec::new());
    results.resize_with(paths.len(), || None);
    let queue = Mutex::new(paths.iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    let work = || {
        while let Some((path, result)) = next() {
            *result = Some(load::load(path, &room).with_context(|| file::name(path)));
        }
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        for _ in 1..threads.min(MAX_THREADS).min(paths.len()) {
            scope.spawn(work);
        }
        work();
    });
    Ok(results.into_iter().flatten().collect())
}
