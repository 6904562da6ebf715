// SPDX-License-Identifier: GPL-2.0

//! Everything that is read: procfs, saved files and bundles.

pub mod bundle;
pub mod fields;
pub mod file;
pub mod host;
pub mod mad;
pub mod ring;
pub mod snapshot;
pub mod text;
