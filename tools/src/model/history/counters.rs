// SPDX-License-Identifier: GPL-2.0

//! The counters of ports, and the times in which they rose.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum CounterKind {
    /// Packets that were damaged or dropped at this port.
    LinkError,
    /// Packets that were missed, or sent again.
    Retransmission,
    ReceiverNotReady,
    /// ECN marks and their notifications.
    Congestion,
    /// Pause frames, and on InfiniBand the wait for credits.
    Pause,
    /// Failures that have records of their own, and the like.
    OtherError,
}

/// Parts of the names that the drivers use. The first that matches decides.
#[rustfmt::skip]
const KINDS: [(CounterKind, &[&str]); 6] = [
    (CounterKind::Pause, &["pause", "pfc", "xmit_wait"]),
    (CounterKind::Congestion, &["cnp", "ecn", "slow_restart"]),
    (CounterKind::ReceiverNotReady, &["rnr", "out_of_buffer"]),
    (CounterKind::Retransmission, &[
        "seq_err", "out_of_seq", "duplicate_request", "ack_timeout", "completer_retry", "retrans",
        "to_retransmits", "dup_req", "oos_drop",
    ]),
    (CounterKind::LinkError, &[
        "symbol_err", "crc", "port_rcv_errors", "remote_physical", "link_error", "link_integrity",
        "xmit_discards", "discards_phy", "buffer_overrun",
    ]),
    (CounterKind::OtherError, &["err", "discard", "drop", "downed", "timeout"]),
];

impl CounterKind {
    /// Returns `None` for a counter of what is well.
    pub fn of(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let found = KINDS.iter().find(|(_, parts)| has(parts));
        found.map(|found| found.0).filter(|_| !has(&["deferred"]))
    }
}

/// A time in which a counter kept rising.
#[derive(Deserialize, Serialize)]
pub struct Rise {
    pub device: String,
    pub port: u32,
    pub counter: String,
    /// The last reading before it, and the last that was higher than the one before.
    pub since_ns: u64,
    pub last_ns: u64,
    pub total: u64,
    pub peak_per_s: u64,
    /// Whether it is from the two readings of a collection, and so may have begun before.
    #[serde(default)]
    pub sampled: bool,
}

impl Rise {
    pub fn kind(&self) -> Option<CounterKind> {
        CounterKind::of(&self.counter)
    }

    pub fn per_second(&self) -> f64 {
        self.total as f64 * 1e9 / self.last_ns.saturating_sub(self.since_ns).max(1) as f64
    }

    /// Whether `later` is of the same port, and begins within half a minute of this one's end.
    pub fn runs_into(&self, later: &Self) -> bool {
        (&self.device, self.port) == (&later.device, later.port)
            && later.since_ns.saturating_sub(self.last_ns) < 30_000_000_000
    }

    /// Whether the two are of one port, and of one time.
    pub fn goes_with(&self, other: &Self) -> bool {
        (&self.device, self.port) == (&other.device, other.port)
            && self.since_ns <= other.last_ns
            && other.since_ns <= self.last_ns
    }
}
