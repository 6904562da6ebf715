// SPDX-License-Identifier: GPL-2.0

//! Breaking connections between two QPs of one port, and noting what libibverbs returns.

mod connection;
mod end;
mod loopback;
mod recipe;
mod run;

pub use loopback::Loopback;
pub use run::run;
