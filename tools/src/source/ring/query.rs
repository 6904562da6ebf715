// SPDX-License-Identifier: GPL-2.0

//! Asking sdpprf for some of its events.

use super::entries::{stats, RING, STATS};
use crate::model::ring::RingStats;
use std::{
    fs::{self, File},
    io::{self, Write},
};

const QUERY: &str = "/proc/net/sdpprf_query";
/// So many of the longest numbers fit into one write, beside the other words.
const MAX_RANGES: usize = 4;
/// Of each CPU's posts and completions. A record shows only a few, but flushes follow it.
const MAX_WORK: usize = 1024;

pub(super) fn open(words: &str) -> io::Result<File> {
    let mut file = File::options().read(true).write(true).open(QUERY)?;
    file.write_all(words.as_bytes())?;
    Ok(file)
}

/// Covers the numbers with a few ranges, by leaving out the widest gaps.
fn ranges(mut qpns: Vec<u32>) -> String {
    qpns.sort_unstable();
    qpns.dedup();
    let mut gaps = Vec::from_iter(qpns.windows(2).map(|pair| (pair[1] - pair[0], pair[0])));
    gaps.sort_unstable();
    let widest = &gaps[gaps.len().saturating_sub(MAX_RANGES - 1)..];
    let runs = qpns.chunk_by(|last, _| widest.iter().all(|gap| gap.1 != *last));
    Vec::from_iter(runs.map(|run| format!("{}-{}", run[0], run[run.len() - 1]))).join(",")
}

/// Returns the events after a time of these QPs and of the ports, and perhaps others besides.
///
/// Gives `None` if sdpprf is not loaded.
pub fn about_qps(qpns: Vec<u32>, after_ns: u64) -> Option<(String, RingStats)> {
    let words = format!("qp={} after={after_ns} work={MAX_WORK}", ranges(qpns));
    if let Ok(text) = open(&words).and_then(io::read_to_string) {
        let stats = stats(text.lines().next().unwrap_or_default());
        return Some((text, stats));
    }
    // A module of an earlier release gives only the whole.
    let read = |path| fs::read_to_string(path).ok();
    Some((read(RING)?, stats(&read(STATS)?)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_widest_gaps_part_the_ranges() {
        assert_eq!(super::ranges(vec![18, 17, 17]), "17-17,18-18");
        let many = vec![900, 1, 2, 4, 50, 51, 4000, 903];
        assert_eq!(super::ranges(many), "1-4,50-51,900-903,4000-4000");
    }
}
