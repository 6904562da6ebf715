// SPDX-License-Identifier: GPL-2.0

//! The probes that turn calls in the kernel into [events](crate::event).
//!
//! Each set is attached for as long as it lives. Dropping it sleeps until the last call that it
//! has made has returned.

mod core_module;
mod mad;
mod mr;
mod poll;
mod port;
mod qp;
mod relay;
mod verb;
mod work;

pub use mad::{MadCoverage, MadProbes};
pub use mr::MrProbes;
pub use poll::{PollProbes, Subscription};
pub use port::PortProbes;
pub use qp::QpProbes;
pub use relay::relay;
pub use verb::VerbProbes;
pub use work::WorkProbes;
