// SPDX-License-Identifier: GPL-2.0

//! Sharing a port's replies and workers among senders.
//!
//! This uses nothing but `core`, so the same source is tested on the host.

const SECOND_NS: u64 = 1_000_000_000;
/// How many senders are remembered. Each is sure of this fraction of the rate.
const SHARES: usize = 64;
/// However small its share, a sender that has been quiet is sure of this many replies.
const MIN_BURST: u64 = 8;

/// The workers of a port, and so the most requests that wait.
pub(crate) const WORKERS: u8 = 48;
/// Only this many wait for a neighbour, so that the others are left for senders that have one.
const UNRESOLVED_WORKERS: usize = 32;
const WORKERS_OF_A_SENDER: usize = 8;

/// A token bucket, kept as the time at which it will be full again.
#[derive(Clone, Copy)]
struct Bucket(u64);

impl Bucket {
    /// Returns the bucket after `cost_ns` more, unless that makes it owe more than `depth_ns`.
    fn after(self, now_ns: u64, cost_ns: u64, depth_ns: u64) -> Option<Self> {
        let owed_ns = self.0.saturating_sub(now_ns).saturating_add(cost_ns);
        (owed_ns <= depth_ns).then_some(Self(now_ns.saturating_add(owed_ns)))
    }
}

/// The answer to a costly question, which is asked again eight times at once, then once a second.
pub(crate) struct Cached<T> {
    asked: Bucket,
    answer: Option<T>,
}

impl<T: Copy> Cached<T> {
    pub(crate) fn new() -> Self {
        Self {
            asked: Bucket(0),
            answer: None,
        }
    }

    /// Returns what `ask` says now, or if that is too soon, what it said last.
    pub(crate) fn get(&mut self, now_ns: u64, ask: impl FnOnce() -> Option<T>) -> Option<T> {
        if let Some(asked) = self.asked.after(now_ns, SECOND_NS, MIN_BURST * SECOND_NS) {
            (self.asked, self.answer) = (asked, ask());
        }
        self.answer
    }
}

/// On what ground a reply may be sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Grant {
    /// The sender is within its share.
    Share,
    /// Others are not using theirs.
    Spare,
}

/// The rate limit of one port.
///
/// The port's bucket holds two seconds of replies, and only a sender within its share can draw on
/// the second half. So one sender can have the whole rate, yet cannot take it from the others.
pub(crate) struct Limiter<S> {
    rate: u32,
    port: Bucket,
    senders: [(Option<S>, Bucket); SHARES],
}

impl<S: Copy + PartialEq> Limiter<S> {
    pub(crate) fn new() -> Self {
        Self {
            rate: 0,
            port: Bucket(0),
            senders: [(None, Bucket(0)); SHARES],
        }
    }

    /// Counts a reply against `rate` a second, if there is room. A rate of 0 is no limit.
    pub(crate) fn admit(&mut self, sender: S, now_ns: u64, rate: u32) -> Option<Grant> {
        if self.rate != rate {
            self.rate = rate;
            self.port = Bucket(0);
            self.senders.fill((None, Bucket(0)));
        }
        let Some(cost_ns) = SECOND_NS.checked_div(rate.into()) else {
            return Some(Grant::Share);
        };
        // A stranger takes the place of whoever owes least, so those that flood stay known.
        let known = self
            .senders
            .iter()
            .position(|(who, _)| *who == Some(sender));
        let place = match known {
            Some(index) => self.senders.get_mut(index),
            None => self.senders.iter_mut().min_by_key(|(_, bucket)| bucket.0),
        }?;
        let own = if known.is_some() { place.1 } else { Bucket(0) };

        let share_ns = cost_ns.saturating_mul(SHARES as u64);
        let depth_ns = share_ns.saturating_mul(MIN_BURST).max(SECOND_NS);
        let Some(own) = own.after(now_ns, share_ns, depth_ns) else {
            self.port = self.port.after(now_ns, cost_ns, SECOND_NS)?;
            return Some(Grant::Spare);
        };
        self.port = self.port.after(now_ns, cost_ns, 2 * SECOND_NS)?;
        *place = (Some(sender), own);
        Some(Grant::Share)
    }
}

/// Whose requests the workers have.
pub(crate) struct Slots<S>([Option<S>; WORKERS as usize]);

impl<S: Copy + PartialEq> Slots<S> {
    pub(crate) fn new() -> Self {
        Self([None; WORKERS as usize])
    }

    /// Takes a slot for a request, if its sender may have one.
    pub(crate) fn take(&mut self, sender: S, resolved: bool) -> Option<usize> {
        let held = self.0.iter().filter(|slot| **slot == Some(sender)).count();
        let open = if resolved {
            self.0.len()
        } else {
            UNRESOLVED_WORKERS
        };
        let mut slots = self.0.iter_mut().enumerate().take(open);
        let (index, slot) = slots.rfind(|(_, slot)| slot.is_none())?;
        (held < WORKERS_OF_A_SENDER).then(|| {
            *slot = Some(sender);
            index
        })
    }

    pub(crate) fn release(&mut self, index: usize) {
        self.0.get_mut(index).map(Option::take);
    }
}
