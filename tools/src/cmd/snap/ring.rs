// SPDX-License-Identifier: GPL-2.0

//! The ring's lines, to go with the kernel's records.

use crate::{
    analysis::snapshot::Timeline,
    source::ring::{self, Entries, RING, STATS},
};
use std::fs;

/// Returns `None` if sdpprf is not loaded.
pub fn timeline() -> Option<Timeline> {
    let (ring, stats) = (
        fs::read_to_string(RING).ok()?,
        fs::read_to_string(STATS).ok()?,
    );
    let origin_ns = ring::stats(&stats).origin_ns;
    Some(Timeline::new(Entries::new(&ring, origin_ns)))
}
