// SPDX-License-Identifier: GPL-2.0

//! What our modules wrote to the kernel's log as it panicked.

use super::{ring::Entry, snapshot::Facts};

#[derive(Default)]
pub struct Panic {
    /// The host that a console's log names, if it does.
    pub host: Option<String>,
    /// The kernel's own words.
    pub reason: Option<String>,
    /// When it was, by both clocks.
    pub time_ns: u64,
    pub wall_ns: u64,
    /// How many failures ib_qpsnap had seen, if it said so.
    pub failures: Option<u64>,
    /// The latest of those.
    pub records: Vec<Facts>,
    /// The latest events of QPs and ports.
    pub entries: Vec<Entry>,
}

/// What is kept of a panic once its records and events are those of a host.
pub struct Summary {
    pub reason: Option<String>,
    pub failures: Option<u64>,
    /// How many of those failures the log has.
    pub written: usize,
}

impl Panic {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        4096 * self.records.len() + 512 * (1 + self.entries.len())
    }
}
