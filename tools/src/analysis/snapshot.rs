// SPDX-License-Identifier: GPL-2.0

//! From the facts of a record to its cause, and what to do about it.
//!
//! A [`Cause`] states only what the record shows. What the record suggests is a [`Guess`].

mod advice;
mod answer;
mod cause;
mod classify;
mod diagnosis;
mod gaps;
mod peers;
mod teardown;
mod timeline;
mod visibility;

pub use advice::{Guess, Probe, Step};
pub use answer::Answer;
pub use cause::{Cause, Stage};
pub use classify::{cause, is_still_stuck, operation_stage};
pub use diagnosis::{diagnose, Diagnosis};
pub use gaps::{gaps, Gap};
pub use peers::Peers;
pub use teardown::is_teardown_race;
pub use timeline::Timeline;
pub use visibility::{not_visible, NotVisible};
