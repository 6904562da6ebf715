// SPDX-License-Identifier: GPL-2.0

//! A copy of an event, which outlasts the one in its CPU's ring.

use crate::record::padded;
use prf::Words;
use ring::{Place, Record, WORDS};

/// The words of an [`Extra`](crate::event::Extra).
const EXTRA_WORDS: usize = 3;
/// The words of a stored copy: its location, and the event without or with its extra words.
pub(crate) const SHORT: usize = 1 + WORDS;
pub(crate) const LONG: usize = SHORT + EXTRA_WORDS;

/// In a location: the event has extra words.
const IS_LONG: u64 = 1 << 63;

#[derive(Clone, Copy)]
pub(crate) struct Kept {
    pub(crate) time: u64,
    /// [`IS_LONG`], the CPU, and the low half of the index in its ring.
    location: u64,
    pub(crate) words: [u64; WORDS + EXTRA_WORDS],
}

impl Kept {
    /// Makes a copy that has yet to be located.
    pub(crate) fn new(words: Words, extra: Option<[u64; EXTRA_WORDS]>) -> Self {
        let ([subject, ports, a, b, c, d], [x, y, z]) = (words, extra.unwrap_or_default());
        Self {
            time: 0,
            location: extra.map_or(0, |_| IS_LONG),
            words: [subject, ports, a, b, c, d, x, y, z],
        }
    }

    pub(crate) fn is_long(&self) -> bool {
        self.location & IS_LONG != 0
    }

    /// Notes where the event itself went.
    pub(crate) fn locate(&mut self, cpu: u32, place: Place) {
        self.time = place.time;
        self.location |= (u64::from(cpu) << 32) | u64::from(place.index as u32);
    }

    pub(crate) fn location(&self) -> (u32, Place) {
        let (index, time) = ((self.location as u32).into(), self.time);
        ((self.location << 1 >> 33) as u32, Place { index, time })
    }

    /// Orders events by time, and is equal only for two copies of one.
    pub(crate) fn key(&self) -> (u64, u64) {
        (self.time, self.location & !IS_LONG)
    }

    /// Whether it has the words of an event in a ring.
    pub(crate) fn matches(&self, words: &[u64]) -> bool {
        self.words
            .iter()
            .zip(words)
            .all(|(own, other)| own == other)
    }

    /// Returns the words to store. [`SHORT`] of them will do unless it is long.
    pub(crate) fn to_words<const N: usize>(self) -> [u64; N] {
        core::array::from_fn(|n| match n.checked_sub(1) {
            None => self.location,
            Some(n) => self.words.get(n).copied().unwrap_or(0),
        })
    }
}

impl<const N: usize> From<Record<N>> for Kept {
    fn from(record: Record<N>) -> Self {
        let (&location, words) = record.words.split_first().unwrap_or((&0, &[]));
        Self {
            time: record.time,
            location,
            words: padded(words),
        }
    }
}
