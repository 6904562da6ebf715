// SPDX-License-Identifier: GPL-2.0

//! What failed first, from the bundles of one or more hosts.
//!
//! [`gather`] makes a host of each boot, whose QPs each have a life. [`explain`] then pairs each
//! connection's ends, and learns from that how the clocks differ. A [`Finding`] is a failed
//! [`Connection`], an [`Incident`] that only the ring tells of, or a note of a host's history.
//! Each [`Kind`] of finding comes from a module of its own. A [`Verdict`] says which findings have
//! one origin, and where that is.

mod boots;
mod clock;
mod compare;
mod connection;
mod culprit;
mod directory;
mod ends;
mod exits;
mod explanation;
mod finding;
mod host_findings;
mod hosts;
mod incidents;
mod lives;
mod logs;
mod network;
mod order;
mod pairing;
mod refusal;
mod refused;
mod root_cause;
mod selection;
mod suggestions;
mod timeline;

pub use boots::{gather, Repeat};
pub use clock::Certainty;
pub use compare::{Disagreement, Side};
pub use connection::{Connection, NextStep};
pub use culprit::{
    Address, Confidence, Culprit, Direction, Doubt, Reason, Sequel, Setting, Verdict, Witnesses,
};
pub use ends::{Condition, EndState, OtherEnd, SeenEnd, Trace, UnseenEnd};
pub use exits::{Bereaved, Departed, Departure};
pub use explanation::{explain, Explanation, First};
pub use finding::{Finding, FindingCause, Kind};
pub use hosts::{ClockOffset, HostState, Note};
pub use incidents::{ConnectFailure, Incident, Remedy};
pub use logs::add_logs;
pub use network::{Fault, NetworkCause, Place};
pub use order::{Basis, Ending, Order, Sequence};
pub use refused::Refused;
pub use root_cause::RootCause;
pub use selection::{Period, Selection};
pub use suggestions::{Removal, Suggestion};
pub use timeline::TimedEntry;
