// SPDX-License-Identifier: GPL-2.0

//! The explanation of `rdmadiag explain`.
//!
//! Each finding and host is put into words once, as a part of the `document`. The JSON is that
//! document, and the text is laid out from its parts.

mod connection;
mod document;
mod ends;
mod events;
mod evidence;
mod finding;
mod hosts;
mod html;
mod incidents;
mod json;
mod names;
mod order;
mod overview;
mod root_cause;
mod text;
mod verdict;

pub use hosts::{earlier, repeat};
pub use html::html;
pub use json::json;
pub use text::text;
