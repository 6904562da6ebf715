// SPDX-License-Identifier: GPL-2.0

//! ib_pingd's parser and limits, built from the module's own source.
//!
//! The fuzzing is seeded. `PINGD_SEED=N` picks another seed.

#[path = "../../rust/pingd/limit.rs"]
mod limit;
#[path = "../../rust/pingd/wire.rs"]
mod wire;

use fastrand::Rng;
use limit::{Cached, Limiter, Slots, WORKERS};
use std::{collections::HashSet, env, mem::discriminant};
use wire::{LiveQp, Looked, Mad, Question};

const SECOND: u64 = 1_000_000_000;

fn seeded() -> Rng {
    let seed = env::var("PINGD_SEED").map_or(0x1405, |seed| seed.parse().unwrap());
    eprintln!("PINGD_SEED={seed}");
    Rng::with_seed(seed)
}

/// Returns noise in which each field that the parser reads is likely to be one that it knows.
fn random_mad(rng: &mut Rng) -> Mad {
    let mut mad = [0; 256];
    rng.fill(&mut mad);
    let likely: [(usize, &[u8]); 8] = [
        (0, &[1]),
        (1, &[0x32, 0x33]),
        (2, &[1]),
        (3, &[1, 1, 1, 1, 2, 3, 5, 6, 7, 0x81]),
        (16, &[0]),
        (17, &[0, 0x10, 0x11, 0x12, 0x20, 0x21]),
        (25, &[1, 2, 2]),
        (26, &[0, 0, 1]),
    ];
    for (offset, values) in likely {
        if rng.u8(..10) != 0 {
            mad[offset] = values[rng.usize(..values.len())];
        }
    }
    for offset in [28, 32] {
        let word = [0, 1, rng.u32(..8), u32::MAX, rng.u32(..)][rng.usize(..5)];
        mad[offset..][..4].copy_from_slice(&word.to_be_bytes());
    }
    mad
}

fn answers(request: &Mad, question: &Question) -> Vec<Mad> {
    let live = LiveQp {
        state: 3,
        mtu: 1024,
        dest_qpn: 17,
    };
    match question {
        Question::Name => vec![wire::name(request, &[b'h'; 64], &[b'd'; 64])],
        Question::Alive => vec![wire::reply(request, 0, &[])],
        Question::Unsupported(status) => vec![wire::reply(request, *status, &[])],
        Question::EchoQp => vec![wire::echo_qp(request, 17, 4096)],
        Question::Qp(..) => vec![wire::qp(
            request,
            Looked::AtRecordsToo,
            wire::Presence::Live(live),
            &[b'x'; 300],
        )],
        Question::Cpus(wanted) => {
            let segment = |number| wire::segment(request, &[b'c'; 1000], number);
            wanted.clone().map_while(segment).collect()
        }
    }
}

#[test]
fn fuzzed_mads_get_sound_answers_or_none() {
    let (mut rng, mut kinds) = (seeded(), HashSet::new());
    for _ in 0..300_000 {
        let request = random_mad(&mut rng);
        let Some(question) = wire::parse(&request) else {
            let is_get = request[..4] == [1, 0x32, 1, 1];
            assert!(!is_get, "{request:?} was ignored");
            continue;
        };
        kinds.insert(discriminant(&question));
        assert!(request[3] < 0x80, "a response was answered: {request:?}");
        assert!(
            request[3] == 1 || question == Question::Unsupported(8),
            "{request:?}"
        );

        // All that a reply may depend on.
        let mut bare = [0; 256];
        for range in [0..4, 8..18, 37..40] {
            bare[range.clone()].copy_from_slice(&request[range]);
        }
        let replies = answers(&request, &question);
        assert_eq!(replies, answers(&bare, &question));
        assert!(replies.len() <= 5, "{question:?}");
        for reply in replies {
            assert_eq!(
                (&reply[..3], &reply[8..18]),
                (&request[..3], &request[8..18])
            );
            assert_eq!(wire::parse(&reply), None, "a reply would be answered");
        }
    }
    assert_eq!(kinds.len(), 6, "not every kind of question came up");
}

#[test]
fn fuzzed_echoes_never_grow_and_never_bounce() {
    let (mut rng, mut answered) = (seeded(), 0);
    for _ in 0..100_000 {
        let mut request = vec![
            0;
            if rng.bool() {
                rng.usize(..24)
            } else {
                rng.usize(..=4096)
            }
        ];
        rng.fill(&mut request);
        for (byte, likely) in request.iter_mut().zip(b"RDEC\x01\x01\0") {
            *byte = if rng.u8(..12) == 0 {
                *byte & 3
            } else {
                *likely
            };
        }
        let source_qpn = [0, 1, 2, 17, 17, 0xff_ffff][rng.usize(..6)];
        let mut reply = request.clone();
        let Some(length) = wire::echo(&mut reply, source_qpn) else {
            assert_eq!(reply, request);
            continue;
        };
        answered += 1;
        assert!((16..=request.len()).contains(&length) && [2, 17].contains(&source_qpn));
        assert_eq!(reply[6..], request[6..]);
        assert_eq!(wire::echo(&mut reply[..length], 17), None);
    }
    assert!(answered > 10_000, "only {answered} were answered");
}

#[test]
fn segments_add_up_to_the_text() {
    for length in 1..1200 {
        let text: Vec<u8> = (0..length).map(|index| index as u8).collect();
        let segments: Vec<_> = (1..)
            .map_while(|n| wire::segment(&[0; 256], &text, n))
            .collect();
        let data: Vec<u8> = segments
            .iter()
            .flat_map(|mad| &mad[40..])
            .copied()
            .collect();
        assert_eq!(
            (&data[..length], segments.len()),
            (&text[..], length.div_ceil(216))
        );
        let word =
            |mad: &Mad, offset: usize| u32::from_be_bytes(*mad[offset..].first_chunk().unwrap());
        let [first, middle @ .., last] = &segments[..] else {
            assert_eq!(segments[0][24..36], [0; 12]);
            continue;
        };
        let (count, pad) = (segments.len() as u32, (data.len() - length) as u32);
        assert_eq!(
            (first[26], word(first, 28), word(first, 32)),
            (3, 1, count * 220 - pad)
        );
        assert_eq!(
            (last[26], word(last, 28), word(last, 32)),
            (5, count, 220 - pad)
        );
        assert!(middle.iter().all(|mad| mad[24..27] == [1, 1, 1]));
    }
}

#[test]
fn floods_get_the_rate_and_leave_a_quiet_sender_its_replies() {
    const RATE: u64 = 640;
    for flooders in [1, 5, 40] {
        let (mut limiter, mut flooded) = (Limiter::new(), 0);
        for tick in 0..100_000 {
            let now = SECOND + tick * 100_000;
            flooded += u64::from(limiter.admit(tick % flooders, now, RATE as u32).is_some());
            if tick % 2000 == 1999 {
                assert!(
                    limiter.admit(99, now, RATE as u32).is_some(),
                    "{flooders}: at {tick}"
                );
            }
        }
        assert!(
            (10 * RATE..=12 * RATE).contains(&flooded),
            "{flooders}: {flooded}"
        );
    }
}

#[test]
fn ever_new_senders_stay_within_the_rate_and_zero_lifts_it() {
    let mut limiter = Limiter::new();
    let mut admitted = |rate| {
        (0..10_000)
            .flat_map(|n| limiter.admit(n, n * 100_000, rate))
            .count()
    };
    assert!((290..=300).contains(&admitted(100)));
    assert_eq!(admitted(0), 10_000);
}

#[test]
fn a_cached_answer_is_fresh_for_a_burst_and_then_a_second_old_at_most() {
    let mut cached = Cached::new();
    let times = (0..1000).map(|tick| SECOND + tick * SECOND / 100);
    let ages: Vec<_> = times
        .map(|now| now - cached.get(now, || Some(now)).unwrap())
        .collect();
    assert_eq!(ages[..8], [0; 8]);
    assert_eq!(ages.iter().filter(|age| **age == 0).count(), 8 + 9);
    assert!(ages.iter().all(|age| *age < SECOND));
    assert_eq!(cached.get(100 * SECOND, || None), None);
}

#[test]
fn slots_are_shared_and_some_are_kept_for_resolved_senders() {
    let mut slots = Slots::new();
    let own: Vec<_> = (0..100).flat_map(|_| slots.take(0, false)).collect();
    assert_eq!(own.len(), 8);
    assert_eq!((1..100).flat_map(|n| slots.take(n, false)).count(), 24);
    assert_eq!(
        (100..200).flat_map(|n| slots.take(n, true)).count(),
        usize::from(WORKERS) - 32
    );
    slots.release(own[0]);
    assert_eq!(slots.take(7, false), Some(own[0]));
}
