// SPDX-License-Identifier: GPL-2.0

//! The untyped records, for the commands that do not use [`crate::model::snapshot`] yet.

pub mod diagnosis;
pub mod evidence;
pub mod facts;
pub mod kernel;
pub mod listing;
pub mod parse;
pub mod saved;
pub mod units;
