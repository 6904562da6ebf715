// SPDX-License-Identifier: GPL-2.0

//! The counters of ib_pingd and of the ring.

use super::named::named;
use serde::Deserialize;

named! {
    /// Whether a class of MADs is answered on a port.
    #[strum(serialize_all = "snake_case")]
    AgentState { Serving, Off, Taken, Failed, #[strum(serialize = "qp1_failed")] Qp1Failed, }
}

/// `Documentation/ping.rst` has the fields. A counter is `None` if the module does not show it.
#[derive(Deserialize)]
pub struct PingdPort {
    pub device: String,
    pub port: u32,
    pub state: AgentState,
    pub requests: Option<u64>,
    pub replies: Option<u64>,
    pub short: Option<u64>,
    pub ignored: Option<u64>,
    pub dropped: Option<u64>,
    pub limited: Option<u64>,
    pub unresolved: Option<u64>,
    pub busy: Option<u64>,
    pub failed: Option<u64>,
    pub backlog: Option<u64>,
    pub echoes: Option<u64>,
}

/// Events, and the calls that the ring's probes did not see.
#[derive(Deserialize)]
pub struct RingCounters {
    pub logged: u64,
    pub lost: u64,
    pub missed: u64,
}
