// SPDX-License-Identifier: GPL-2.0

//! How the ring's cost grows with writers and with size, natively. The last line is JSON.
//!
//! Each figure is the least of several rounds, which alternate so that all meet the same noise.

use ring::{Journal, Merge, Record, Slot, LONG_WORDS, WORDS};
use std::{hint::black_box, sync::Barrier, thread, time::Instant};

const ROUNDS: usize = 100;
const ENTRIES: usize = 65536;
const EVENTS: u64 = 250_000;

type Ring = Journal<Vec<Slot>, Vec<Slot<LONG_WORDS>>>;

fn slots<const N: usize>(count: usize) -> Vec<Slot<N>> {
    (0..count).map(|_| Slot::default()).collect()
}

fn ring(entries: usize) -> Ring {
    Journal::new(slots(entries), slots(2)).expect("a power of two")
}

fn ours(ring: &Ring, n: u64, origin: Instant) {
    black_box(ring.push(|| origin.elapsed().as_nanos() as u64, &[n; WORDS]));
}

/// The control, which shares nothing: what two threads cost each other on this machine anyway.
fn clock_alone(_: &Ring, _: u64, origin: Instant) {
    black_box(origin.elapsed().as_nanos() as u64);
}

/// Returns the nanoseconds for an event of each writer. Each has its own ring, as a CPU has.
///
/// The time runs from the first start to the last end, so that taking turns does not look fast.
fn writers(rings: &[Ring], event: impl Fn(&Ring, u64, Instant) + Sync) -> f64 {
    let barrier = Barrier::new(rings.len());
    let timed = |ring| {
        barrier.wait();
        let start = Instant::now();
        (0..EVENTS).for_each(|n| event(ring, n, start));
        [start, Instant::now()]
    };
    thread::scope(|scope| {
        let threads: Vec<_> = rings
            .iter()
            .map(|ring| scope.spawn(|| timed(ring)))
            .collect();
        let mut times: Vec<_> = threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("no panic"))
            .collect();
        times.sort();
        (times[times.len() - 1] - times[0]).as_nanos() as f64 / EVENTS as f64
    })
}

/// Returns two rings that hold so many records each, with their times interleaved.
fn filled(records: usize) -> [Ring; 2] {
    let rings = [(); 2].map(|()| ring(records.next_power_of_two()));
    let mut rng = fastrand::Rng::with_seed(1);
    for ring in &rings {
        for n in 0..records as u64 {
            let time = n * 16 + rng.u64(..16);
            ring.push(|| time, &[n; WORDS]);
        }
    }
    rings
}

/// Returns the milliseconds that it takes to copy and merge the rings, as a read of the file does.
fn read(rings: &[Ring], records: &mut Vec<Record>) -> f64 {
    let start = Instant::now();
    records.clear();
    let mut runs = Vec::new();
    for ring in rings {
        let first = records.len();
        ring.read(|time, words| {
            records.extend(words.try_into().map(|words| Record { time, words }))
        });
        runs.push(first..records.len());
    }
    let mut merge = Merge::new(runs, records);
    let merged = std::iter::from_fn(|| merge.next(records)).map(black_box);
    assert_eq!(merged.count(), records.len());
    start.elapsed().as_secs_f64() * 1000.0
}

fn main() {
    let rings = [ring(ENTRIES), ring(ENTRIES)];
    let (small, large, mut copy) = (filled(ENTRIES), filled(10 * ENTRIES), Vec::new());
    let mut best = [f64::MAX; 6];
    for _ in 0..ROUNDS {
        let round = [
            writers(&rings[..1], ours),
            writers(&rings, ours),
            writers(&rings[..1], clock_alone),
            writers(&rings, clock_alone),
            read(&small, &mut copy),
            read(&large, &mut copy),
        ];
        best = std::array::from_fn(|n| best[n].min(round[n]));
    }

    let [one, two, one_clock, two_clocks, small, large] = best;
    let (sharing, control, growth) = (two / one, two_clocks / one_clock, large / small);
    println!("Natively, with a ring for each writer");
    println!("  one writer {one:.1} ns an event, each of two {two:.1} ns: {sharing:.2} times");
    println!("  the clock alone {one_clock:.1} ns and {two_clocks:.1} ns: {control:.2} times");
    println!(
        "  reading {ENTRIES} a CPU {small:.2} ms, ten times that {large:.2} ms: {growth:.1} times"
    );
    println!(
        "{{\"one_writer_ns\": {one:.1}, \"two_writers_ns\": {two:.1}, \
         \"one_clock_ns\": {one_clock:.1}, \"two_clocks_ns\": {two_clocks:.1}, \
         \"read_ms\": {small:.2}, \"read_ten_times_ms\": {large:.2}}}"
    );
}
