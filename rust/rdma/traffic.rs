// SPDX-License-Identifier: GPL-2.0

//! Watching the MADs that pass through the core and through umad.
