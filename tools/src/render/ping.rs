// SPDX-License-Identifier: GPL-2.0

//! The results of pings.

mod finding;
mod json;
mod text;

pub use finding::finding;
pub use json::json;
pub use text::{event, interrupted, summary, table, title};
