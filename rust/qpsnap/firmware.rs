// SPDX-License-Identifier: GPL-2.0

//! Keeping firmware that does not answer from holding up destroys.
//!
//! A query holds its queue pair, and hung firmware takes up to a minute not to answer. That one
//! cannot be taken back. But no other is begun meanwhile, nor for a while after it has timed out.

use support::monotonic_ns;

/// Firmware that takes longer than this for a query has hung.
const PATIENCE_NS: u64 = 2_000_000_000;
/// After a query has timed out, there is none for this many times as long as it took.
const PAUSE: u64 = 10;

/// The queries of one device.
#[derive(Default)]
pub(crate) struct Firmware {
    waiting: u32,
    /// Since when those have waited with no answer to any.
    since_ns: u64,
    paused_until_ns: u64,
}

/// A query that has been begun, and when.
pub(crate) struct Ticket(u64);

impl Firmware {
    /// Whether a query has been waiting for too long.
    pub(crate) fn has_hung(&self) -> bool {
        self.waiting != 0 && monotonic_ns().saturating_sub(self.since_ns) > PATIENCE_NS
    }

    /// Whether it is worth holding a queue pair for a query.
    pub(crate) fn may_answer(&self) -> bool {
        !self.has_hung() && monotonic_ns() >= self.paused_until_ns
    }

    pub(crate) fn begin(&mut self) -> Option<Ticket> {
        let now_ns = self.may_answer().then(monotonic_ns)?;
        if self.waiting == 0 {
            self.since_ns = now_ns;
        }
        self.waiting = self.waiting.saturating_add(1);
        Some(Ticket(now_ns))
    }

    pub(crate) fn end(&mut self, Ticket(began_ns): Ticket, answered: bool) {
        let now_ns = monotonic_ns();
        let took_ns = now_ns.saturating_sub(began_ns);
        self.waiting = self.waiting.saturating_sub(1);
        if answered {
            self.since_ns = now_ns;
        } else if took_ns > PATIENCE_NS {
            self.paused_until_ns = now_ns.saturating_add(took_ns.saturating_mul(PAUSE));
        }
    }
}
