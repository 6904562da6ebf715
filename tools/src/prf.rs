// SPDX-License-Identifier: GPL-2.0

//! Old paths, for the modules that are outside the layers.

pub mod entry;
