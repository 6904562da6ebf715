// SPDX-License-Identifier: GPL-2.0

//! What became of the requests of one port.

use core::fmt;
use kernel::sync::atomic::{Atomic, Relaxed};

/// Every request is in the backlog until it has one of these.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Replied,
    /// Shorter than a MAD.
    Short,
    /// Not meant to be answered.
    Ignored,
    /// Over the rate.
    Limited,
    /// There was no way back to the sender.
    Unresolved,
    /// There was no room to wait or to send.
    Busy,
    /// The send failed, or there was no memory.
    Failed,
}

const OUTCOMES: usize = Outcome::Failed as usize + 1;

pub(crate) struct Counters {
    requests: Atomic<u64>,
    backlog: Atomic<u64>,
    outcomes: [Atomic<u64>; OUTCOMES],
    /// The requests that came to the echo QP, and its present number.
    pub(crate) echoes: Atomic<u64>,
    pub(crate) echo_qpn: Atomic<u32>,
}

impl Counters {
    pub(crate) fn new() -> Self {
        Self {
            requests: Atomic::new(0),
            backlog: Atomic::new(0),
            outcomes: [const { Atomic::new(0) }; OUTCOMES],
            echoes: Atomic::new(0),
            echo_qpn: Atomic::new(0),
        }
    }

    pub(crate) fn begin(&self) {
        self.requests.add(1, Relaxed);
        self.backlog.add(1, Relaxed);
    }

    pub(crate) fn end(&self, outcome: Outcome) {
        if let Some(count) = self.outcomes.get(outcome as usize) {
            count.add(1, Relaxed);
        }
        self.backlog.fetch_sub(1, Relaxed);
    }

    pub(crate) fn backlog(&self) -> u64 {
        self.backlog.load(Relaxed)
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [replies, short, ignored, drops @ ..] =
            self.outcomes.each_ref().map(|n| n.load(Relaxed));
        let [limited, unresolved, busy, failed] = drops;
        write!(
            f,
            "requests={} replies={replies} short={short} dropped={} backlog={} ignored={ignored} \
             limited={limited} unresolved={unresolved} busy={busy} failed={failed} \
             echoes={} echo_qpn={}",
            self.requests.load(Relaxed),
            drops.into_iter().fold(0, u64::wrapping_add),
            self.backlog(),
            self.echoes.load(Relaxed),
            self.echo_qpn.load(Relaxed),
        )
    }
}
