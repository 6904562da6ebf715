// SPDX-License-Identifier: GPL-2.0

//! The words of a record.
//!
//! The first is the subject: a token above the ID of a kind or a site. The second is the
//! [`Ports`], with the thread in their unused bits. The rest is an event's body, or a message's arguments: a word for each number,
//! and for each text a byte with its length and then its bytes, padded to a word.

use kernel::prelude::*;
use prf::{Ports, Signature, INLINE_ARGUMENTS, MAX_MESSAGE};
use prf_sink::Item;
use ring::{LONG_WORDS, WORDS};
use support::percpu::CpuGuard;

const HEAD_WORDS: usize = 2;
/// The bits of a token that a subject keeps.
const TOKEN_MASK: u64 = (1 << 48) - 1;

const _: () = assert!(HEAD_WORDS + INLINE_ARGUMENTS == WORDS);
const _: () =
    assert!(HEAD_WORDS + Signature::MAX_ARGUMENTS + MAX_MESSAGE.div_ceil(8) <= LONG_WORDS);

/// Turns a message into a record, in place.
#[inline(always)]
pub(crate) fn stamp<const N: usize>(guard: &CpuGuard, words: &mut [u64; N]) {
    if let Some(second) = words.get_mut(1) {
        *second |= u64::from(guard.thread()) << 32;
    }
}

/// Returns the first `N` of `words`, with zeroes for those that it lacks.
pub(crate) fn padded<const N: usize>(words: &[u64]) -> [u64; N] {
    core::array::from_fn(|n| words.get(n).copied().unwrap_or(0))
}

/// A message of up to `N` words that is being put together.
pub(crate) struct Builder<const N: usize> {
    pub(crate) words: [u64; N],
    used: usize,
    /// No message shows more text than this.
    text_left: usize,
}

impl Builder<WORDS> {
    #[inline]
    pub(crate) fn new(subject: u64, ports: Ports) -> Self {
        Self {
            words: [subject, ports.0, 0, 0, 0, 0],
            used: HEAD_WORDS,
            text_left: MAX_MESSAGE,
        }
    }

    pub(crate) fn grown(&self) -> Builder<LONG_WORDS> {
        Builder {
            words: padded(&self.words),
            used: self.used,
            text_left: self.text_left,
        }
    }
}

impl<const N: usize> Builder<N> {
    /// Appends an argument, or changes nothing if there is no room for it.
    #[inline(always)]
    pub(crate) fn push(&mut self, item: Item<'_>) -> Option<()> {
        let room = self.words.get_mut(self.used..)?;
        let taken = match item {
            Item::Number(number) => {
                *room.first_mut()? = number;
                1
            }
            Item::Text(text) => {
                let text = text.get(..self.text_left).unwrap_or(text);
                let (length, bytes) = room.as_mut_bytes().split_first_mut()?;
                text.write_to_prefix(bytes).ok()?;
                *length = text.len() as u8;
                self.text_left = self.text_left.saturating_sub(text.len());
                words_of_text(text.len())
            }
        };
        self.used = self.used.wrapping_add(taken);
        Some(())
    }
}

fn words_of_text(length: usize) -> usize {
    (length / 8).saturating_add(1)
}

/// Returns what a token is hashed by.
pub(crate) fn token(bits: u64) -> u64 {
    bits & TOKEN_MASK
}

/// A record that has been read.
pub(crate) struct View<'a> {
    pub(crate) id: u16,
    pub(crate) token: u64,
    pub(crate) thread: u64,
    pub(crate) ports: Ports,
    rest: &'a [u64],
}

impl<'a> View<'a> {
    pub(crate) fn new(words: &'a [u64]) -> Option<Self> {
        let (&[subject, second], rest) = words.split_first_chunk()?;
        Some(Self {
            id: subject as u16,
            token: token(subject >> 16),
            thread: second << 1 >> 33,
            ports: Ports(second),
            rest,
        })
    }

    /// Takes the next words.
    pub(crate) fn words<const N: usize>(&mut self) -> Option<[u64; N]> {
        let words;
        (words, self.rest) = self.rest.split_first_chunk()?;
        Some(*words)
    }

    /// Takes the next argument, which is text.
    pub(crate) fn text(&mut self) -> Option<&'a [u8]> {
        let (&length, bytes) = self.rest.as_bytes().split_first()?;
        self.rest = self.rest.get(words_of_text(length.into())..)?;
        bytes.get(..length.into())
    }
}
