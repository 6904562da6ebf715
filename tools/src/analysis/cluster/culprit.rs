// SPDX-License-Identifier: GPL-2.0

//! Where the findings have their origin.
//!
//! Each finding gives `clues`: who failed towards whom, and what had become of that peer. Those of
//! one of the `episodes` are grouped into `suspects`, for which `paths` finds what failed paths have
//! in common. The `ranking` then sets apart the suspects that only followed from another.
//!
//! Clocks may be wrong, so a verdict is of high confidence only if it holds without them, or if
//! several hosts agree on its time.

mod aliases;
mod clues;
mod episodes;
mod fate;
mod paths;
mod processes;
mod ranking;
mod settings;
mod suspect;
mod suspects;
mod verdict;

pub use ranking::verdicts;
pub use verdict::{
    Address, Confidence, Culprit, Direction, Doubt, Reason, Sequel, Setting, Verdict, Witnesses,
};
