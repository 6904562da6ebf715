// SPDX-License-Identifier: GPL-2.0

//! The records of ib_qpsnap, from the kernel and from files.

mod direct;
mod journal;
mod json;
mod kernel;
mod listing;
mod merged;
mod migrate;
mod mirror;
mod packed;
mod saved;
mod stream;
mod summary;
mod text;

pub use direct::of_lines;
pub use journal::{parse_size, Journal, Past};
pub use json::{facts_of_line, RECORD_FORMAT, STATUS_FORMAT, VERSION};
pub use kernel::{Module, FILE};
pub use listing::Listing;
pub use merged::Merged;
pub use mirror::Mirror;
pub use saved::{add_saved, older_parts, read_saved};
pub use summary::parse_summary;
pub(super) use text::fields_of;
pub use text::{add_text, facts_of_text, RECORD_START};
