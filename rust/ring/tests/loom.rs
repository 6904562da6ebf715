// SPDX-License-Identifier: GPL-2.0

//! Models of the ring under weak memory ordering.
//!
//! Run them with `RUSTFLAGS="--cfg loom" cargo test --release --test loom`.

#![cfg(loom)]

use loom::{model::Builder, thread};
use ring::{Counts, Journal, Ring, Slot, LONG_WORDS, WORDS};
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

#[test]
fn a_writer_is_interrupted_during_a_read() {
    check(Some(3), |model| {
        let shared = model.clone();
        let reader = thread::spawn(move || assert!(shared.read().1.lost <= 1));
        // The clock is the one place inside a push where a test can run. The models with two
        // writers cover the other places, since a thread can do all that an interrupt can.
        let interrupted = AtomicBool::new(false);
        let clock = || {
            let time = model.now.fetch_add(10, Relaxed) + 1;
            if !interrupted.swap(true, Relaxed) {
                assert!(model.push(2) && model.push(3));
            }
            time
        };
        assert!(model.ring.push(clock, &[1; WORDS]).is_some());
        reader.join().unwrap();
        assert_eq!(model.read(), (vec![3, 1], Counts { logged: 3, lost: 1 }));
    });
}

#[test]
fn a_clear_races_a_reader_and_a_wrap() {
    check(Some(2), |model| {
        model.push(1);
        let (writer, shared) = (model.writer(&[2, 3]), model.clone());
        let reader = thread::spawn(move || assert!(shared.read().1.logged <= 3));
        model.ring.clear();
        assert!(writer.join().unwrap());
        reader.join().unwrap();
        assert!([2, 3].ends_with(&model.read().0));
    });
}

#[test]
fn a_long_record_is_whole_or_lost() {
    let mut builder = Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(|| {
        let short = (0..4).map(|_| Slot::default()).collect::<Vec<_>>();
        let journal =
            Arc::new(Journal::new(short, vec![Slot::default(), Slot::default()]).unwrap());
        let read = |journal: &Journal<Vec<Slot>, Vec<Slot<LONG_WORDS>>>| {
            let mut times = Vec::new();
            let counts = journal.read(|time, words| {
                assert_eq!(words, [time; LONG_WORDS], "torn, or another record's body");
                times.push(time);
            });
            assert_eq!(counts.logged, counts.lost + times.len() as u64);
            assert!(counts.lost <= 1);
            times
        };

        let shared = journal.clone();
        let reader = thread::spawn(move || read(&shared));
        for time in 1..=3 {
            let place = journal.push_long(|| time, &[time; LONG_WORDS]);
            assert_eq!(place.map(|place| place.time), Some(time));
        }
        reader.join().unwrap();
        assert_eq!(read(&journal), [2, 3]);
    });
}
