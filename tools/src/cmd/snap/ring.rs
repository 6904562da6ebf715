// SPDX-License-Identifier: GPL-2.0

//! The ring's lines, to go with the kernel's records.

use crate::{
    analysis::snapshot::Timeline,
    source::{ring::Entries, snapshot::read_ring},
};

/// Returns `None` if sdpprf is not loaded.
pub fn timeline() -> Option<Timeline> {
    let (ring, stats) = read_ring()?;
    Some(Timeline::new(Entries::new(&ring, stats.origin_ns)))
}
