// SPDX-License-Identifier: GPL-2.0

//! Models of the ring under weak memory ordering.
//!
//! Run them with `RUSTFLAGS="--cfg loom" cargo test --release --test loom`.

#![cfg(loom)]

use loom::{model::Builder, thread};
use ring::{Counts, Ring, Slot, WORDS};
use std::sync::{
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    Arc,
};

/// A ring of two slots, with a clock that loom cannot see and so orders nothing.
struct Model {
    ring: Ring<Vec<Slot>>,
    now: AtomicU64,
}

impl Model {
    /// Pushes a record whose time ends in its payload, so that a mixture of two shows.
    fn push(&self, id: u64) -> bool {
        let clock = || self.now.fetch_add(10, Relaxed) + id;
        self.ring.push(clock, &[id; WORDS]).is_some()
    }

    /// Reads the ring, checking all that must hold of any read.
    fn read(&self) -> (Vec<u64>, Counts) {
        let (mut ids, mut last) = (Vec::new(), 0);
        let counts = self.ring.read(|record| {
            assert_eq!(record.words, [record.time % 10; WORDS], "torn");
            assert!(record.time > last, "out of order");
            last = record.time;
            ids.push(record.words[0]);
        });
        assert_eq!(counts.logged, counts.lost + ids.len() as u64);
        (ids, counts)
    }

    fn writer(self: &Arc<Self>, ids: &'static [u64]) -> thread::JoinHandle<bool> {
        let model = self.clone();
        thread::spawn(move || ids.iter().filter(|&&id| !model.push(id)).count() == 0)
    }
}

fn check(preemptions: Option<usize>, test: fn(Arc<Model>)) {
    let mut builder = Builder::new();
    builder.preemption_bound = preemptions;
    builder.check(move || {
        test(Arc::new(Model {
            ring: Ring::new(vec![Slot::default(), Slot::default()]).unwrap(),
            now: AtomicU64::new(10),
        }))
    });
}

#[test]
fn two_writers_get_a_slot_each() {
    check(None, |model| {
        let writer = model.writer(&[1]);
        assert!(model.push(2));
        assert!(writer.join().unwrap());

        let (mut ids, counts) = model.read();
        ids.sort();
        assert_eq!((ids, counts.lost), (vec![1, 2], 0));
    });
}

#[test]
fn a_reader_is_overtaken() {
    check(Some(4), |model| {
        let writer = model.writer(&[1, 2, 3]);
        let reader = thread::spawn(move || {
            let (ids, counts) = model.read();
            assert!(ids.is_sorted() && counts.logged <= 3 && counts.lost <= 1);
        });
        assert!(writer.join().unwrap());
        reader.join().unwrap();
    });
}

#[test]
fn a_reader_races_two_writers() {
    check(Some(2), |model| {
        let writers = [model.writer(&[1]), model.writer(&[2])];
        let reader = thread::spawn(move || assert_eq!(model.read().1.lost, 0));
        for writer in writers {
            assert!(writer.join().unwrap());
        }
        reader.join().unwrap();
    });
}

#[test]
fn a_claim_shows_the_earlier_ones() {
    check(Some(2), |model| {
        let shared = model.clone();
        let reader = thread::spawn(move || assert!(shared.read().1.lost <= 1));
        assert!(model.push(1) && model.push(2));
        // On another thread, so that no fence of the first two pushes covers its claim.
        assert!(model.writer(&[3]).join().unwrap());
        reader.join().unwrap();
    });
}

#[test]
fn a_writer_is_lapped() {
    static DROPPED: AtomicBool = AtomicBool::new(false);

    check(Some(4), |model| {
        for writer in [model.writer(&[1]), model.writer(&[2, 3, 4])] {
            DROPPED.fetch_or(!writer.join().unwrap(), Relaxed);
        }
        let counts = Counts { logged: 4, lost: 2 };
        assert_eq!((model.read().1, model.ring.counts()), (counts, counts));
    });
    assert!(DROPPED.load(Relaxed), "no execution lapped a writer");
}

#[test]
fn a_clear_races_a_writer() {
    check(None, |model| {
        model.push(1);
        let writer = model.writer(&[2, 3]);
        model.ring.clear();
        assert!(writer.join().unwrap());

        let (ids, counts) = model.read();
        assert!([2, 3].ends_with(&ids) && counts.lost == 0);
    });
}
