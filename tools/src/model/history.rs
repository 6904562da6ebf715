// SPDX-License-Identifier: GPL-2.0

//! What ib_qpsnap keeps beside its records. `Documentation/history.rst` gives each field's meaning.
//!
//! Times are on `CLOCK_MONOTONIC`.

mod counters;
mod process;
mod refusal;

pub use counters::{CounterKind, Rise};
pub use process::{Ending, Exit, Owner, Process, Severed};
pub use refusal::{Amounts, Arguments, Modified, Refusal, Route, Verb};

use crate::model::verbs::AsyncEvent;
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct History {
    /// `None` if there was no history to read.
    pub status: Option<HistoryStatus>,
    pub refusals: Vec<Refusal>,
    pub exits: Vec<Exit>,
    pub rises: Vec<Rise>,
    pub timeouts: Vec<MadTimeout>,
    pub links: Vec<LinkEvent>,
    pub owners: Vec<Owner>,
}

#[derive(Deserialize, Serialize)]
pub struct HistoryStatus {
    /// When it was read, by both clocks.
    pub time_ns: u64,
    pub wall_ns: u64,
    pub verbs_watched: bool,
    pub lost_refusals: u64,
    pub lost_exits: u64,
    pub lost_rises: u64,
    pub lost_mad_timeouts: u64,
    pub lost_links: u64,
}

impl HistoryStatus {
    /// Returns a time by the wall clock, as that is set now.
    pub fn wall(&self, time_ns: u64) -> u64 {
        (self.wall_ns.wrapping_sub(self.time_ns)).wrapping_add(time_ns)
    }

    /// Returns the losses, each with its name in the metrics.
    pub fn losses(&self) -> [(&'static str, u64); 5] {
        [
            ("refusals", self.lost_refusals),
            ("exits", self.lost_exits),
            ("rises", self.lost_rises),
            ("mad_timeouts", self.lost_mad_timeouts),
            ("links", self.lost_links),
        ]
    }
}

/// Requests of a process that got no response.
#[derive(Deserialize, Serialize)]
pub struct MadTimeout {
    pub device: String,
    pub time_ns: u64,
    pub last_ns: u64,
    pub count: u64,
    #[serde(flatten)]
    pub process: Process,
    pub class: u8,
    pub method: u8,
    pub attribute: u16,
    pub path: Route,
}

/// A port that went down or came up.
#[derive(Deserialize, Serialize)]
pub struct LinkEvent {
    pub device: String,
    pub port: u32,
    pub time_ns: u64,
    pub event: AsyncEvent,
}
