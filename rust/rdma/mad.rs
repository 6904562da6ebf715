// SPDX-License-Identifier: GPL-2.0

//! Agents that answer management datagrams (MADs) of a vendor class.
//!
//! An agent that outlived its port would reply through a queue pair that has been freed, and a
//! borrow cannot rule that out, since safe code may leak. So a module never owns an agent: its
//! [`Registration`] does, and unregisters them when the device goes.
//!
//! C header: [`include/rdma/ib_mad.h`](srctree/include/rdma/ib_mad.h)

mod agent;
mod registration;

pub use agent::{Filter, Handler, Mad, Reply, Request};
pub use registration::{Agents, MadClient, Registration};
