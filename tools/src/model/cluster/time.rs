// SPDX-License-Identifier: GPL-2.0

//! Times that are known only within bounds.

use std::ops::{Add, Neg, Sub};

/// Nanoseconds, wide enough for any sum of what a bundle may claim.
pub type Ns = i128;
pub const SECOND: Ns = 1_000_000_000;
pub const ENDLESS: Ns = 1 << 100;

/// A time, or a difference of times, that lies between two ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub low: Ns,
    pub high: Ns,
}

impl Span {
    pub const UNKNOWN: Self = Self::at(0).widened(ENDLESS);

    pub const fn at(time: Ns) -> Self {
        let (low, high) = (time, time);
        Self { low, high }
    }

    pub const fn widened(self, by: Ns) -> Self {
        let (low, high) = (self.low - by, self.high + by);
        Self { low, high }
    }

    pub fn within(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        (low <= high).then_some(Self { low, high })
    }

    pub fn width(self) -> Ns {
        self.high - self.low
    }

    pub fn is_bounded(self) -> bool {
        self.width() < ENDLESS / 2
    }

    pub fn nearest_zero(self) -> Ns {
        0.max(self.low).min(self.high)
    }

    /// The best guess at a difference of clocks: none, if that is possible.
    pub fn guess(self) -> Ns {
        match self.nearest_zero() {
            nearest if nearest == 0 || !self.is_bounded() => nearest,
            _ => self.low + self.width() / 2,
        }
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (low, high) = (self.low + other.low, self.high + other.high);
        Self { low, high }
    }
}

impl Neg for Span {
    type Output = Self;

    fn neg(self) -> Self {
        let (low, high) = (-self.high, -self.low);
        Self { low, high }
    }
}

impl Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}
