// SPDX-License-Identifier: GPL-2.0

//! A bundle as it is written, and what `report` says of it.

mod archive;
mod gids;
mod manifest;
mod summary;

pub use archive::Destination;
pub use gids::gid_table;
pub use manifest::{gap_line, manifest, name};
pub use summary::summary;
