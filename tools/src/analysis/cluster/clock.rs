// SPDX-License-Identifier: GPL-2.0

//! How far the hosts' clocks are apart. Nothing is assumed: what is not known is a wide [`Span`].

use crate::model::cluster::{HostId, Moment, Ns, Span, SECOND};
use foldhash::HashMap;
use std::{cmp::Reverse, collections::BinaryHeap};

/// Two clocks gain on each other by at most this: 200 ppm, twice what two crystals do.
const DRIFT_DIVISOR: Ns = 5000;
/// Of the bounds between two hosts, this many of the narrowest and of the latest are kept.
const BOUNDS_KEPT: usize = 32;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Certainty {
    Unknown,
    /// True if the ends are paired rightly, which is in doubt.
    Likely,
    Certain,
}

impl Certainty {
    pub(super) fn of(firm: bool) -> Self {
        match firm {
            true => Self::Certain,
            false => Self::Likely,
        }
    }
}

/// How far one host's clock was ahead of another's, at a time on the other's.
#[derive(Clone, Copy)]
pub struct Bound {
    pub ahead: Span,
    pub time: Ns,
}

impl Bound {
    pub fn at(self, time: Ns) -> Span {
        self.ahead.widened((time - self.time).abs() / DRIFT_DIVISOR)
    }

    pub fn reversed(self) -> Self {
        let (ahead, time) = (-self.ahead, self.time + self.ahead.guess());
        Self { ahead, time }
    }
}

/// A difference of clocks, and whether the connections that it rests on are paired beyond doubt.
#[derive(Clone, Copy)]
pub struct Skew {
    pub ahead: Span,
    pub firm: bool,
}

impl Skew {
    const NONE: Self = Self {
        ahead: Span::at(0),
        firm: true,
    };
    const UNKNOWN: Self = Self {
        ahead: Span::UNKNOWN,
        firm: false,
    };
}

struct Link {
    bounds: Vec<Bound>,
    firm: bool,
}

#[derive(Default)]
pub struct Clocks {
    /// By the host that is behind, if the bounds are positive, and the one that is ahead.
    links: HashMap<(HostId, HostId), Link>,
    /// The next host on the way to a reference, which has none itself.
    parents: Vec<Option<HostId>>,
}

impl Clocks {
    pub fn link(&mut self, from: HostId, to: HostId, mut bounds: Vec<Bound>, firm: bool) {
        if bounds.len() > 2 * BOUNDS_KEPT {
            bounds.sort_by_key(|bound| bound.ahead.width());
            bounds[BOUNDS_KEPT..].sort_by_key(|bound| Reverse(bound.time));
            bounds.truncate(2 * BOUNDS_KEPT);
        }
        let reversed = bounds.iter().map(|bound| bound.reversed()).collect();
        for (key, bounds) in [((to, from), reversed), ((from, to), bounds)] {
            self.links.insert(key, Link { bounds, firm });
        }
    }

    fn direct(&self, from: HostId, to: HostId, time: Ns) -> Option<Skew> {
        let link = self.links.get(&(from, to))?;
        let mut spans = link.bounds.iter().map(|bound| bound.at(time));
        // Bounds that contradict each other show only that something is amiss.
        let ahead = spans.try_fold(Span::UNKNOWN, Span::within)?;
        let firm = link.firm;
        Some(Skew { ahead, firm })
    }

    /// Returns a host's reference, and how far that is ahead of it at a time on its own clock.
    pub fn reference(&self, mut host: HostId, time: Ns) -> (HostId, Skew) {
        let mut total = Skew::NONE;
        while let Some(parent) = self.parents[host] {
            let step = self.direct(host, parent, time + total.ahead.guess());
            let step = step.unwrap_or(Skew::UNKNOWN);
            total.ahead = total.ahead + step.ahead;
            total.firm &= step.firm;
            host = parent;
        }
        (host, total)
    }

    /// Returns a host's time as its reference would most likely show it.
    pub fn corrected(&self, host: HostId, time: Ns) -> Ns {
        time + self.reference(host, time).1.ahead.guess()
    }

    /// Returns how far `to` is ahead of `from`, at a time on the clock of `from`.
    pub fn between(&self, from: HostId, to: HostId, time: Ns) -> Skew {
        let through_others = || {
            let (ours, up) = self.reference(from, time);
            let there = time + up.ahead.guess() - self.reference(to, time).1.ahead.guess();
            let (theirs, down) = self.reference(to, there);
            (ours == theirs).then(|| Skew {
                ahead: up.ahead - down.ahead,
                firm: up.firm && down.firm,
            })
        };
        let skew = (from == to).then_some(Skew::NONE);
        let skew = skew.or_else(|| self.direct(from, to, time));
        skew.or_else(through_others).unwrap_or(Skew::UNKNOWN)
    }

    /// Returns how much later `then` is than `now`.
    pub fn later(&self, now: Moment, then: Moment) -> (Span, Certainty) {
        let skew = self.between(now.host, then.host, now.time.high);
        (then.time - skew.ahead - now.time, Certainty::of(skew.firm))
    }

    /// Returns a time of one host as the other would most likely show it.
    pub fn translated(&self, from: HostId, to: HostId, time: Ns) -> Ns {
        time + self.between(from, to, time).ahead.guess()
    }

    /// Gives each group of linked hosts a reference: the one that most of them agree with.
    ///
    /// `now` has a recent time of each host.
    pub fn choose_references(&mut self, now: &[Ns]) {
        let mut neighbours = vec![Vec::new(); now.len()];
        for &(from, to) in self.links.keys() {
            let width = self
                .direct(from, to, now[from])
                .map(|skew| skew.ahead.width());
            neighbours[from].extend(width.map(|width| (width, to)));
        }
        self.parents = vec![None; now.len()];
        let mut placed = vec![false; now.len()];
        for first in 0..now.len() {
            if placed[first] {
                continue;
            }
            let group = self.grow_tree(first, &neighbours);
            let offset = |&host: &HostId| self.corrected(host, now[host]) - now[host];
            let offsets: Vec<_> = group.iter().map(offset).collect();
            let agree = |own: Ns| offsets.iter().filter(|o| (*o - own).abs() < SECOND).count();
            let choices = group.iter().zip(&offsets);
            let best = choices.min_by_key(|(&host, &own)| (Reverse(agree(own)), host));
            self.grow_tree(best.map_or(first, |best| *best.0), &neighbours);
            group.iter().for_each(|&host| placed[host] = true);
        }
    }

    /// Joins every host that can be reached to `root`, each by its most exact way. Returns them.
    fn grow_tree(&mut self, root: HostId, neighbours: &[Vec<(Ns, HostId)>]) -> Vec<HostId> {
        let (mut group, mut reached) = (Vec::new(), vec![false; neighbours.len()]);
        let mut queue = BinaryHeap::from([Reverse((0, root, None))]);
        while let Some(Reverse((width, host, parent))) = queue.pop() {
            if std::mem::replace(&mut reached[host], true) {
                continue;
            }
            self.parents[host] = parent;
            group.push(host);
            let onward = neighbours[host].iter().filter(|(_, next)| !reached[*next]);
            queue.extend(onward.map(|&(more, next)| Reverse((width + more, next, Some(host)))));
        }
        group
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(low: Ns, high: Ns) -> Vec<Bound> {
        let ahead = Span { low, high };
        vec![Bound { ahead, time: 0 }]
    }

    #[test]
    fn a_bound_loosens_with_age() {
        let span = bound(10, 20)[0].at(3600 * SECOND);
        assert_eq!(span, Span { low: 10, high: 20 }.widened(720_000_000));
    }

    #[test]
    fn the_odd_clock_is_not_the_reference_and_strangers_stay_unknown() {
        let mut clocks = Clocks::default();
        clocks.link(0, 1, bound(60 * SECOND, 61 * SECOND), true);
        clocks.link(1, 2, bound(-1000, 1000), false);
        clocks.choose_references(&[0; 4]);
        assert_eq!(
            [0, 1, 2, 3].map(|host| clocks.reference(host, 0).0),
            [1, 1, 1, 3]
        );

        let skew = clocks.between(0, 2, 0);
        assert!(!skew.firm && skew.ahead.low > 59 * SECOND && skew.ahead.high < 62 * SECOND);
        assert!(!clocks.between(0, 3, 0).ahead.is_bounded());
    }
}
