// SPDX-License-Identifier: GPL-2.0

//! The records of ib_qpsnap, from the kernel and from files.

mod direct;
mod journal;
mod kernel;
mod listing;
mod migrate;
mod saved;
mod summary;
mod text;

pub use direct::of_lines;
pub use journal::{parse_size, Journal, Past};
pub use kernel::{read_ring, Module, FILE};
pub use listing::Listing;
pub use saved::{facts_of_line, older_parts, read_saved, RECORD_FORMAT, STATUS_FORMAT, VERSION};
pub use summary::parse_summary;
pub(super) use text::fields_of;
pub use text::{add_text, facts_of_text, RECORD_START};
