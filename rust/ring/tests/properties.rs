// SPDX-License-Identifier: GPL-2.0

//! Seeded runs of a [`Journal`] beside a plain list of all that was pushed.

#![cfg(not(loom))]

use fastrand::Rng;
use ring::{Counts, Journal, Slot, LONG_WORDS, WORDS};
use std::cell::{Cell, RefCell};

fn slots<const N: usize>(count: usize) -> Vec<Slot<N>> {
    (0..count).map(|_| Slot::default()).collect()
}

struct Pushed {
    time: u64,
    words: Vec<u64>,
    /// For a long record, how many bodies came before its own.
    body: Option<usize>,
}

struct Run {
    journal: Journal<Vec<Slot>, Vec<Slot<LONG_WORDS>>>,
    capacity: usize,
    long_capacity: usize,
    rng: RefCell<Rng>,
    now: Cell<u64>,
    bodies: Cell<usize>,
    /// Since the last clear.
    pushed: RefCell<Vec<Pushed>>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (capacity, long_capacity) = (2 << rng.u8(0..6), 2 << rng.u8(0..4));
        Self {
            journal: Journal::new(slots(capacity), slots(long_capacity)).unwrap(),
            capacity,
            long_capacity,
            rng: rng.into(),
            now: 0.into(),
            bodies: 0.into(),
            pushed: RefCell::default(),
        }
    }

    fn below(&self, limit: u64) -> u64 {
        self.rng.borrow_mut().u64(..limit)
    }

    /// Pushes a record, which others may interrupt as softirqs, IRQs and NMIs would.
    fn push(&self, depth: u32) {
        let clock = || {
            let time = self.now.replace(self.now.get() + 1);
            if depth < 3 && self.below(8) == 0 {
                (0..=self.below(4)).for_each(|_| self.push(depth + 1));
            }
            time
        };
        let words: [u64; LONG_WORDS] = std::array::from_fn(|_| self.below(u64::MAX));
        let (body, place, words) = if self.below(3) == 0 {
            let body = self.bodies.replace(self.bodies.get() + 1);
            (
                Some(body),
                self.journal.push_long(clock, &words),
                &words[..],
            )
        } else {
            let short = words.first_chunk::<WORDS>().unwrap();
            (None, self.journal.push(clock, short), &short[..])
        };
        let (time, words) = (place.unwrap().time, words.to_vec());
        self.pushed.borrow_mut().push(Pushed { time, words, body });
    }

    fn check(&self, seed: u64) {
        let pushed = self.pushed.borrow();
        let whole = |record: &&Pushed| {
            (record.body).is_none_or(|body| self.bodies.get() - body <= self.long_capacity)
        };
        let held = pushed[pushed.len().saturating_sub(self.capacity)..].iter();
        let expected = held.filter(whole).map(|r| (r.time, r.words.clone()));
        let expected: Vec<_> = expected.collect();
        let counts = Counts {
            logged: pushed.len() as u64,
            lost: (pushed.len() - expected.len()) as u64,
        };

        let mut read = Vec::new();
        let counted = self
            .journal
            .read(|time, words| read.push((time, words.to_vec())));
        assert!(read.is_sorted_by(|a, b| a.0 < b.0), "seed {seed}");
        assert_eq!((read, counted), (expected, counts), "seed {seed}");
        assert_eq!(self.journal.counts(), counts, "seed {seed}");
    }
}

#[test]
fn a_read_gives_just_the_newest_whole_records() {
    for seed in 0..500 {
        let run = Run::new(seed);
        for _ in 0..300 {
            match run.below(40) {
                0 => {
                    run.journal.clear();
                    run.pushed.take();
                }
                1..10 => run.check(seed),
                _ => run.push(0),
            }
        }
        run.check(seed);
    }
}
