// SPDX-License-Identifier: GPL-2.0

//! How long to wait for one thing, and for all of them.

use crate::model::bundle::collected::Gap;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::{
    io,
    process::Child,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        Arc,
    },
    thread,
    time::{Duration, Instant},
};

/// The longest sleep between two checks for a signal.
const TICK: Duration = Duration::from_millis(200);
/// The whole report gets this many times the limit of one thing, but at least a minute.
const TOTAL_FACTOR: u32 = 10;

/// The time that a whole report has.
pub struct Budget {
    pub each: Duration,
    end: Instant,
    interrupted: Arc<AtomicBool>,
}

/// The time that one command or one read has.
pub struct Deadline<'a> {
    budget: &'a Budget,
    limit: Duration,
    end: Instant,
}

impl Budget {
    /// Also catches the signals that end a program, so that no child or half a file is left.
    pub fn new(each: Duration) -> io::Result<Self> {
        let interrupted = Arc::<AtomicBool>::default();
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        Ok(Self {
            each,
            end: Instant::now() + (each * TOTAL_FACTOR).max(Duration::from_secs(60)),
            interrupted,
        })
    }

    pub fn interrupted(&self) -> bool {
        self.interrupted.load(Relaxed)
    }

    pub fn deadline(&self, limit: Duration) -> Result<Deadline<'_>, Gap> {
        let (now, limit) = (Instant::now(), limit.min(self.each));
        if self.interrupted() || now >= self.end {
            return Err(Gap::OutOfTime);
        }
        Ok(Deadline {
            budget: self,
            limit,
            end: now + limit,
        })
    }
}

impl Deadline<'_> {
    /// Returns how long to sleep before asking again.
    pub fn next_wait(&self) -> Result<Duration, Gap> {
        let left = self.end.saturating_duration_since(Instant::now());
        if left.is_zero() || self.budget.interrupted() {
            return Err(Gap::TimedOut(self.limit));
        }
        Ok(left.min(TICK))
    }
}

/// Ends a child that leads a process group. One that is stuck in a driver is left behind.
pub fn end_child(child: &mut Child) {
    use rustix::process::{kill_process_group, Pid, Signal};

    // It has not been waited for, so the number is still its own.
    let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    let end = Instant::now() + TICK;
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < end {
        thread::sleep(Duration::from_millis(2));
    }
}
