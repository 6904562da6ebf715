// SPDX-License-Identifier: GPL-2.0

pub use crate::report::{run, Args};
