// SPDX-License-Identifier: GPL-2.0

//! The hosts of a cluster, and the lives of their queue pairs.

mod host;
mod life;
mod time;

pub use host::{End, Host, HostId, Moment};
pub use life::{Closure, Life};
pub use time::{Ns, Span, ENDLESS, SECOND};
