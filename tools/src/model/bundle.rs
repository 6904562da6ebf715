// SPDX-License-Identifier: GPL-2.0

//! Support bundles: their format, what is collected for one, and what is read from one.

pub mod collected;
pub mod contents;
pub mod format;
