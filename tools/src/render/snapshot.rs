// SPDX-License-Identifier: GPL-2.0

//! Snapshots and their diagnoses, as text and as JSON.
//!
//! Any string in a record may come from a process or a file. The functions that write escape it;
//! those that return a `String` leave that to their caller.

mod advice;
mod answer;
mod checks;
mod evidence;
mod hang;
mod json;
mod keys;
mod live;
mod phrases;
mod report;
mod status;
mod text;
mod verdict;
mod visibility;

pub use advice::{guess, step};
pub use answer::Reply;
pub use json::{journal_line, Versioned};
pub use phrases::{a_request, access, owner, peer, request};
pub use report::Report;
pub use status::{cleared, gap, status};
pub use text::{account, row, Table};
pub use verdict::verdict;
