// SPDX-License-Identifier: GPL-2.0

//! A lock-free ring of timestamped records that overwrites its oldest.
//!
//! Writers may nest (task, softirq, IRQ, NMI) or run concurrently. A push costs one
//! compare-exchange, and a reader writes to nothing. The crate neither allocates nor panics.
//!
//! # Protocol
//!
//! Every record has a 64-bit index and lives in slot `index % capacity`. A slot's stamp holds
//! the index that last claimed it, and a bit that is set while that record is being written.
//!
//! - A writer claims an index by exchanging the stamp, and only after it has seen the previous
//!   index claimed. So the claimed indices have no holes.
//! - It reads the clock between those two steps. So time order is index order.
//! - A busy slot is never claimed: a writer that laps an interrupted one drops its record. So a
//!   slot has one writer at a time, and its stamp only grows.
//! - A reader keeps a copy only if the stamp was the same, and not busy, before and after.
//!
//! The atomics are those of `core`. They are never shared with C, and the kernel's own cost a
//! function call for each access.
//!
//! # Examples
//!
//! ```
//! use ring::{Counts, Ring, Slot, WORDS};
//!
//! let slots: [Slot; 2] = Default::default();
//! let ring = Ring::new(&slots[..]).unwrap();
//! for time in [10, 20, 30] {
//!     ring.push(|| time, &[0; WORDS]);
//! }
//!
//! let mut times = Vec::new();
//! let counts = ring.read(|record| times.push(record.time));
//! assert_eq!(times, [20, 30]);
//! assert_eq!(counts, Counts { logged: 3, lost: 1 });
//! ```

// Kbuild passes `no_std` itself.
#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod atomic;
mod journal;
mod merge;
mod record;
mod ring;
mod slot;

pub use journal::{Journal, LONG_WORDS};
pub use merge::Merge;
pub use record::{Place, Record, WORDS};
pub use ring::{Counts, Ring};
pub use slot::Slot;
