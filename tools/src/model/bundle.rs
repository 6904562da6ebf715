// SPDX-License-Identifier: GPL-2.0

//! Support bundles: their format, and what is collected for one.

pub mod collected;
pub mod format;
