// SPDX-License-Identifier: GPL-2.0

//! What takes the messages.

use prf::{Ports, Signature, Words};
use support::percpu::CpuGuard;

/// A place in a module's source that logs.
pub struct Site<'a> {
    /// What it prints, in the syntax of [`prf::format`].
    pub format: &'a [u8],
    /// The kinds of its arguments.
    pub signature: Signature,
    /// The function that it is in.
    pub function: &'a [u8],
    /// Its line.
    pub line: u32,
}

/// One argument of a message.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// Anything but text. Bits beyond those of its kind mean nothing.
    Number(u64),
    /// Text.
    Text(&'a [u8]),
}

/// What takes the messages. Every call can come in any context, NMI included.
///
/// A `subject` is a [`prf::Token`] above the 16-bit ID of a site.
pub trait Sink: Send + Sync + 'static {
    /// Copies a site and returns its ID, which is below 2^14 and the same for an equal site.
    fn register(&self, site: &Site<'_>) -> u16;

    /// Takes a message whose arguments are a few numbers.
    ///
    /// If `guard` names no thread, the upper half of the ports may, below its top bit.
    fn words(&self, guard: &CpuGuard, words: Words);

    /// Is [`Sink::words`] if that takes no call. Otherwise it does nothing, and returns `false`.
    fn try_words(&self, guard: &CpuGuard, words: Words) -> bool;

    /// Takes any message.
    fn items<'a>(
        &self,
        guard: &CpuGuard,
        subject: u64,
        ports: Ports,
        items: impl Iterator<Item = Item<'a>>,
    );
}
