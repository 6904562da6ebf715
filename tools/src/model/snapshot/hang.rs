// SPDX-License-Identifier: GPL-2.0

//! Work that was outstanding and got nowhere.

use crate::model::named::named;
use serde::Deserialize;

named! {
    /// Which queue got nowhere.
    #[strum(serialize_all = "snake_case")]
    StuckQueue { Send, Completion, }
}

named! {
    /// Whether anything keeps a process from running.
    #[strum(serialize_all = "snake_case")]
    RunState { Running, Stopped, Traced, Frozen, }
}

#[derive(Deserialize)]
pub struct Hang {
    pub queue: StuckQueue,
    /// How long before the record it was first seen waiting.
    pub for_ns: u64,
    pub owner: RunState,
    /// When it was seen to be over, on the clock of the record's `time_ns`.
    pub ended_ns: Option<u64>,
    /// Whether that was by making progress, and not by a failure or a close.
    #[serde(default)]
    pub recovered: bool,
}
