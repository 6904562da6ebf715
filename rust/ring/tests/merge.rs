// SPDX-License-Identifier: GPL-2.0

//! The merge, against a stable sort.

#![cfg(not(loom))]

use ring::{Merge, Record, WORDS};
use std::ops::Range;

fn merged(runs: Vec<Range<usize>>, records: &[Record]) -> Vec<Record> {
    let mut merge = Merge::new(runs, records);
    let all = std::iter::from_fn(|| merge.next(records)).collect();
    assert_eq!(merge.next(records), None);
    all
}

#[test]
fn it_is_a_stable_sort() {
    let mut state = 1u64;
    let mut random = |below| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 33) % below
    };

    for round in 0..1000 {
        let (mut records, mut runs) = (Vec::new(), Vec::new());
        for _ in 0..round % 20 {
            let (start, mut time) = (records.len(), 0);
            for _ in 0..random(8) {
                time += random(3);
                let words = [records.len() as u64; WORDS];
                records.push(Record { time, words });
            }
            runs.push(start..records.len());
        }

        let mut sorted = records.clone();
        sorted.sort_by_key(|record| record.time);
        assert_eq!(merged(runs, &records), sorted);
    }
}

#[test]
fn odd_runs_and_times_are_harmless() {
    let records = [u64::MAX, 0, u64::MAX].map(|time| Record {
        time,
        words: [0; WORDS],
    });
    let backwards = Range { start: 2, end: 0 };
    let runs = vec![7..9, backwards, 0..1, 1..usize::MAX];
    assert_eq!(merged(runs, &records), [1, 0, 2].map(|i| records[i]));
}
