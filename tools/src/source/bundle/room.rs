// SPDX-License-Identifier: GPL-2.0

//! The limit on the memory that all bundles take together.

use anyhow::{ensure, Result};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_BYTES: usize = 4 << 30;

#[derive(Default)]
pub struct Room(AtomicUsize);

impl Room {
    pub fn take(&self, bytes: usize) -> Result<()> {
        let taken = self.0.fetch_add(bytes, Relaxed) + bytes;
        ensure!(
            taken <= MAX_BYTES,
            "the bundles need more than {} GiB of memory: give fewer at once",
            MAX_BYTES >> 30
        );
        Ok(())
    }

    /// Fails if the limit has been passed, by whichever bundle.
    pub fn check(&self) -> Result<()> {
        self.take(0)
    }
}
