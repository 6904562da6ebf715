// SPDX-License-Identifier: GPL-2.0

//! Merging the records of several rings by time.

use crate::record::Record;
use core::ops::{DerefMut, Range};

/// A merge of `k` runs of one buffer, each in time order, at O(log `k`) a record.
///
/// It does not borrow the buffer, so the two can be kept in one structure between calls. Pass
/// the same buffer every time. Records of equal time come out in their order in the buffer.
///
/// # Examples
///
/// ```
/// use ring::{Merge, Record};
///
/// let records = [1, 4, 2, 3].map(|time| Record { time, words: [0; ring::WORDS] });
/// let mut merge = Merge::new(vec![0..2, 2..4], &records);
/// let times = std::iter::from_fn(|| merge.next(&records)).map(|record| record.time);
/// assert!(times.eq(1..=4));
/// ```
pub struct Merge<H> {
    /// What is left of each run, as a binary heap with the least [`Key`] first.
    runs: H,
}

/// The rank of a run. One that has ended stays in the heap, behind all that have not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Next { time: u64, position: usize },
    Ended,
}

impl<H: DerefMut<Target = [Range<usize>]>> Merge<H> {
    /// Starts to merge `runs`, which are ranges of `records`.
    ///
    /// A run may be empty. One that reaches past the buffer ends with it.
    pub fn new(runs: H, records: &[Record]) -> Self {
        let mut merge = Self { runs };
        for node in (0..merge.runs.len() / 2).rev() {
            merge.sift_down(node, records);
        }
        merge
    }

    /// Takes the earliest record that is left.
    pub fn next(&mut self, records: &[Record]) -> Option<Record> {
        let record = *records.get(self.runs.first_mut()?.next()?)?;
        self.sift_down(0, records);
        Some(record)
    }

    fn key(&self, node: usize, records: &[Record]) -> Key {
        let next = || {
            let position = self.runs.get(node)?.clone().next()?;
            let time = records.get(position)?.time;
            Some(Key::Next { time, position })
        };
        next().unwrap_or(Key::Ended)
    }

    fn sift_down(&mut self, mut node: usize, records: &[Record]) {
        let key = self.key(node, records);
        loop {
            let left = node.saturating_mul(2).saturating_add(1);
            let right = left.saturating_add(1);
            let (least, child) =
                (self.key(left, records), left).min((self.key(right, records), right));
            if key <= least {
                return;
            }
            // Unlike `slice::swap`, this has no path that panics.
            if let Some([parent, .., child]) = self.runs.get_mut(node..=child) {
                core::mem::swap(parent, child);
            }
            node = child;
        }
    }
}
