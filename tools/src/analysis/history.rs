// SPDX-License-Identifier: GPL-2.0

//! What one host's history shows by itself.

mod loss;
mod processes;
mod refusal;

pub use loss::{losses, PortLoss};
pub use processes::{exits, is_worth_telling, owners, ExitCause, Holding};
pub use refusal::{diagnose, is_failure, RefusalCause};
