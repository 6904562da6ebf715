// SPDX-License-Identifier: GPL-2.0

//! The ring through its public API, alone and under real threads.

#![cfg(not(loom))]

use ring::{Counts, Journal, Place, Record, Ring, Slot, LONG_WORDS, WORDS};
use std::{
    cell::Cell,
    ops::ControlFlow,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

type TestRing = Ring<Vec<Slot>>;

fn ring(capacity: usize) -> Option<TestRing> {
    Ring::new((0..capacity).map(|_| Slot::default()).collect())
}

/// A payload in which every word depends on the first.
fn words(id: u64) -> [u64; WORDS] {
    std::array::from_fn(|i| id.wrapping_mul(2 * i as u64 + 1))
}

fn fill(ring: &TestRing, ids: std::ops::Range<u64>) {
    for id in ids {
        assert_eq!(ring.push(|| id, &words(id)), Some(id));
    }
}

/// Reads the ring, checking all that must hold of any read.
fn read(ring: &TestRing) -> (Vec<u64>, Counts) {
    let mut records: Vec<Record> = Vec::new();
    let counts = ring.read(|record| records.push(record));
    assert!(records.len() <= ring.capacity());
    assert_eq!(counts.logged, counts.lost + records.len() as u64);
    assert!(records.iter().all(|r| r.words == words(r.words[0])));
    assert!(records.is_sorted_by(|a, b| a.time < b.time));
    (records.iter().map(|r| r.words[0]).collect(), counts)
}

#[test]
fn a_slot_is_a_cache_line() {
    assert_eq!(size_of::<Slot>(), 64);
}

#[test]
fn the_capacity_is_a_power_of_two() {
    let accepted: Vec<_> = (0..20).filter_map(ring).map(|r| r.capacity()).collect();
    assert_eq!(accepted, [2, 4, 8, 16]);
}

#[test]
fn the_newest_survive_at_every_fill() {
    for capacity in [2, 8] {
        let ring = ring(capacity).unwrap();
        for logged in 0..40u64 {
            let lost = logged.saturating_sub(capacity as u64);
            let counts = Counts { logged, lost };
            assert_eq!(read(&ring), ((lost..logged).collect(), counts));
            assert_eq!(ring.counts(), counts);
            fill(&ring, logged..logged + 1);
        }
    }
}

#[test]
fn clear_starts_again() {
    let ring = ring(4).unwrap();
    fill(&ring, 0..7);
    ring.clear();
    assert_eq!(read(&ring), (vec![], Counts::default()));
    fill(&ring, 7..9);
    assert_eq!(read(&ring), (vec![7, 8], Counts { logged: 2, lost: 0 }));
    fill(&ring, 9..13);
    assert_eq!(ring.counts(), Counts { logged: 6, lost: 2 });
}

#[test]
fn an_attempt_that_fails_changes_nothing() {
    let ring = ring(4).unwrap();
    assert_eq!(ring.try_push(|| None, &words(9)), None);
    let interrupted = || ring.push(|| 1, &words(1));
    assert_eq!(ring.try_push(interrupted, &words(9)), None);
    assert!(ring.try_push(|| Some(2), &words(2)).is_some());
    assert_eq!(read(&ring), (vec![1, 2], Counts { logged: 2, lost: 0 }));
}

#[test]
fn a_journal_knows_what_it_holds_and_reads_it_backwards() {
    let (short, long): ([Slot; 4], [Slot<LONG_WORDS>; 2]) = Default::default();
    let journal = Journal::new(&short[..], &long[..]).unwrap();
    let places = [1, 2, 3, 4, 5].map(|time| match time {
        1 | 3 => journal.push(|| time, &words(time)).unwrap(),
        _ => journal.push_long(|| time, &[time; LONG_WORDS]).unwrap(),
    });
    // The first has lost its slot, and the second its body.
    let low_bits = |Place { index, time }| Place {
        index: index & 3,
        time,
    };
    let held = places.map(|place| journal.holds(low_bits(place)));
    assert_eq!(held, [false, false, true, true, true]);

    for (last, expected) in [(4, &[5, 4][..]), (0, &[5, 4, 3])] {
        let mut seen = Vec::new();
        journal.read_back(|time, words| {
            seen.push(words[0]);
            match time == last {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn used_slots_make_an_empty_ring() {
    let slots: [Slot; 2] = Default::default();
    Ring::new(&slots[..]).unwrap().push(|| 1, &words(1));
    assert_eq!(Ring::new(&slots[..]).unwrap().counts(), Counts::default());
}

#[test]
fn an_interrupted_writer_takes_a_new_time() {
    for nested in 1..20 {
        let ring = ring(4).unwrap();
        let interrupted = Cell::new(false);
        let clock = || {
            if interrupted.replace(true) {
                return nested + 1;
            }
            fill(&ring, 1..nested + 1);
            0
        };
        assert_eq!(ring.push(clock, &words(nested + 1)), Some(nested + 1));

        let (ids, counts) = read(&ring);
        assert_eq!(counts.logged, nested + 1);
        assert_eq!(ids, Vec::from_iter(counts.lost + 1..nested + 2));
    }
}

#[test]
fn a_read_ends_though_writers_outrun_it() {
    let ring = ring(8).unwrap();
    fill(&ring, 0..8);
    let mut times = Vec::new();
    let counts = ring.read(|record| {
        times.push(record.time);
        fill(&ring, 100..103);
    });
    assert_eq!(times, [0, 3, 6]);
    assert_eq!(counts, Counts { logged: 8, lost: 5 });
}

#[test]
fn threads_race_with_a_reader() {
    const WRITERS: u64 = 4;
    const EACH: u64 = 200_000;

    for capacity in [2, 64, 1 << 20] {
        let (ring, now) = (&ring(capacity).unwrap(), &AtomicU64::new(0));
        thread::scope(|scope| {
            let write = move |writer| {
                for id in writer * EACH..(writer + 1) * EACH {
                    ring.push(|| now.fetch_add(1, Relaxed), &words(id));
                }
            };
            let writers: Vec<_> = (0..WRITERS)
                .map(|writer| scope.spawn(move || write(writer)))
                .collect();
            while !writers.iter().all(|writer| writer.is_finished()) {
                let mut last = [None; WRITERS as usize];
                for id in read(ring).0 {
                    assert!(last[(id / EACH) as usize].replace(id) < Some(id));
                }
            }
        });

        let (ids, counts) = read(ring);
        assert_eq!(counts.logged, WRITERS * EACH);
        assert_eq!(ids.len(), capacity.min((WRITERS * EACH) as usize));
        assert_eq!(ring.counts(), counts);
    }
}
