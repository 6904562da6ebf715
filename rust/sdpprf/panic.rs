// SPDX-License-Identifier: GPL-2.0

//! The last events, for the kernel's log on a panic.

use crate::{line::Line, log::Log};
use core::ops::ControlFlow;
use kernel::{prelude::*, sync::Arc};
use support::{panic::Handler, realtime_ns};

/// The version of the lines.
const FORMAT: u32 = 1;
const MAX_EVENTS: usize = 64;
/// How far back a rare event is looked for. Before kdump, other CPUs log on while we print.
const LOOK_BACK: usize = 4096;

support::param!(
    EVENTS = "panic_events",
    8,
    0..=MAX_EVENTS as u32,
    0o644,
    "Events that go to the kernel's log on a panic, half of them rare ones (default: 8)"
);

/// Adds `time` to the largest so far, which are in rising order and all different.
fn rank(times: &mut [u64], time: u64) {
    if times.contains(&time) {
        return;
    }
    let mut carried = time;
    for other in times.iter_mut().rev() {
        if carried > *other {
            core::mem::swap(&mut carried, other);
        }
    }
}

pub(crate) struct Dump(pub(crate) Arc<Log>);

impl Dump {
    /// Hands `out` the last `count` events of each CPU, but none from before `since`.
    fn read_last(&self, count: usize, since: u64, mut out: impl FnMut(u64, &[u64])) {
        for ring in self.0.rings() {
            let mut left = 0..count;
            ring.read_back(|time, words| match left.next().filter(|_| time >= since) {
                Some(_) => {
                    out(time, words);
                    ControlFlow::Continue(())
                }
                None => ControlFlow::Break(()),
            });
        }
    }
}

impl Handler for Dump {
    /// There is no room for the events themselves. So this picks their times, and looks each up.
    fn panicking(&self) {
        let (log, count) = (&*self.0, EVENTS.get() as usize);
        let mut times = [0; MAX_EVENTS];
        let Some(times @ [_, ..]) = times.get_mut(..count) else {
            return;
        };
        // The rare ones take their half first, and the latest of any kind fill the rest.
        let half = count / 2;
        let rare = times.get_mut(..half).unwrap_or_default();
        log.keep.read_last(count, |kept| rank(rare, kept.time));
        rare.reverse();
        let taken = rare.iter().take_while(|&&time| time != 0).count();
        let (rare, rest) = times.split_at_mut_checked(taken).unwrap_or_default();
        self.read_last(count, 0, |time, _| {
            if !rare.contains(&time) {
                rank(rest, time);
            }
        });

        let (origin, mut last) = (log.origin(), 0);
        pr_emerg!(
            "panic format={} time_ns={} wall_ns={} origin_ns={}\n",
            FORMAT,
            log.clock.now(),
            realtime_ns(),
            origin
        );
        for index in 0..count as u64 {
            let Some(next) = times.iter().copied().filter(|&time| time > last).min() else {
                break;
            };
            let mut print = |time: u64, words: &[u64]| {
                if time == next && core::mem::replace(&mut last, next) != next {
                    let line = Line {
                        log,
                        index,
                        elapsed: time.saturating_sub(origin),
                        nanoseconds: false,
                        words,
                    };
                    pr_emerg!("{}\n", line);
                }
            };
            log.keep
                .read_last(LOOK_BACK, |kept| print(kept.time, &kept.words));
            self.read_last(usize::MAX, next, &mut print);
            last = next;
        }
    }
}
