// SPDX-License-Identifier: GPL-2.0

//! Reading the ring, and logs that were saved from it or from SDP.
//!
//! [`read`] streams a log of any size, in any state. [`Entries`] goes through one that is in memory.
//! Both leave the meaning of a message to one parser.

mod entries;
mod input;
mod line;
mod log;
mod message;
mod paste;
mod query;

pub use entries::{stats, Entries, RING, STATS};
pub use input::Input;
pub use log::{read, Sink};
pub use message::{parse as parse_message, request};
pub use query::about_qps;
