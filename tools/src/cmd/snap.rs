// SPDX-License-Identifier: GPL-2.0

pub use crate::snap::{run, Args};
