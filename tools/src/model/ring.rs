// SPDX-License-Identifier: GPL-2.0

//! The events of sdpprf's ring, and of SDP's before it.

mod event;
mod log;

pub use event::{Event, Message, Queue, Request, Subject};
pub use log::{ring_name, Entry, Line, Micros, Ports, RingStats, Summary, SLACK_NS};
