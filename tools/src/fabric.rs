// SPDX-License-Identifier: GPL-2.0

//! Everything that is sent: verbs, umad and routes.
//!
//! A target becomes a route, a link carries datagrams along that, and a session sends the requests.
//! [`ping`] puts those together, and returns what it measured. [`selftest`] breaks
//! connections within one port.

mod error;
mod infiniband;
mod link;
pub mod packet;
pub mod ping;
mod recorded;
mod roce;
mod route;
pub mod selftest;
mod session;
mod stop;
mod sweep;
mod sys;
pub mod tally;
mod ud;
mod umad;
mod verbs;
#[path = "../../rust/pingd/wire.rs"]
mod wire;

pub use route::Selector;
pub use session::Plan;
pub use stop::Stop;
