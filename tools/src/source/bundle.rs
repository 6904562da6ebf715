// SPDX-License-Identifier: GPL-2.0

//! Bundles from `rdmadiag report`, which anyone may have made or changed.

mod load;
mod ports;
mod records;
mod room;
mod unpack;

use crate::{
    model::bundle::{contents::Bundle, format::Files},
    source::file,
};
use anyhow::{ensure, Context, Result};
use room::Room;
use std::{num::NonZero, path::PathBuf, sync::Mutex, thread};

const MAX_BUNDLES: usize = 4096;
/// Each may hold a whole bundle unpacked.
const MAX_THREADS: usize = 4;

/// Reads the files of a bundle that was never packed.
pub fn of_files(name: &str, files: &Files) -> Result<Bundle> {
    load::load(name.into(), files, &Room::default())
}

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
            let files = room
                .check()
                .and_then(|()| unpack::read(path, load::is_wanted));
            let bundle = files.and_then(|files| load::load(file::name(path), &files, &room));
            *result = Some(bundle.with_context(|| file::name(path)));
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
