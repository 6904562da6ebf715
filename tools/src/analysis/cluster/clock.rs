// SPDX-License-Identifier: GPL-2.0

//! How far the hosts' clocks are apart. Nothing is assumed: what is not known is a wide [`Span`].

use crate::model::cluster::{HostId, Moment, Ns, Span, ENDLESS, SECOND};
use foldhash::{HashMap, HashSet};
use std::{cmp::Reverse, collections::BinaryHeap};

/// Two clocks gain on each other by at most this: 200 ppm, twice what two crystals do.
const DRIFT_DIVISOR: u64 = 5000;
/// Clocks that NTP keeps are this close.
const AGREEMENT: Ns = SECOND / 10;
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
        // Dividing 64 bits is many times faster, and they hold 584 years.
        let age = u64::try_from((time - self.time).abs());
        (self.ahead).widened(age.map_or(ENDLESS, |age| (age / DRIFT_DIVISOR).into()))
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
    /// The best guess. Clocks seldom drift as far as they may.
    pub likely: Ns,
    pub firm: bool,
}

impl Skew {
    const NONE: Self = Self {
        ahead: Span::at(0),
        likely: 0,
        firm: true,
    };
    const UNKNOWN: Self = Self {
        ahead: Span::UNKNOWN,
        likely: 0,
        firm: false,
    };
}

struct Link {
    bounds: Vec<Bound>,
    /// The latest difference that is known to within a second.
    measured: Option<Ns>,
    firm: bool,
}

/// The way from a host to its reference.
#[derive(Clone, Copy)]
struct Way {
    next: HostId,
    reference: HostId,
    /// The whole way, summed up once, so that a long one costs no more than a short one.
    whole: Bound,
    likely: Ns,
    firm: bool,
}

#[derive(Default)]
pub struct Clocks {
    /// By the host that is behind, if the bounds are positive, and the one that is ahead.
    links: HashMap<(HostId, HostId), Link>,
    /// A reference has none.
    ways: Vec<Option<Way>>,
    checked: HashSet<HostId>,
}

impl Clocks {
    pub fn link(&mut self, from: HostId, to: HostId, mut bounds: Vec<Bound>, firm: bool) {
        if bounds.len() > 2 * BOUNDS_KEPT {
            bounds.sort_by_key(|bound| bound.ahead.width());
            bounds[BOUNDS_KEPT..].sort_by_key(|bound| Reverse(bound.time));
            bounds.truncate(2 * BOUNDS_KEPT);
        }
        let reversed = Vec::from_iter(bounds.iter().map(|bound| bound.reversed()));
        for (key, bounds) in [((to, from), reversed), ((from, to), bounds)] {
            let narrow = |bound: &&Bound| (0..SECOND).contains(&bound.ahead.width());
            let latest = bounds.iter().filter(narrow).max_by_key(|bound| bound.time);
            let measured = latest.map(|bound| bound.ahead.guess());
            self.checked
                .extend(measured.filter(|_| firm).map(|_| key.0));
            self.links.insert(
                key,
                Link {
                    bounds,
                    measured,
                    firm,
                },
            );
        }
    }

    fn direct(&self, from: HostId, to: HostId, time: Ns) -> Option<Skew> {
        let link = self.links.get(&(from, to))?;
        let mut spans = link.bounds.iter().map(|bound| bound.at(time));
        // Bounds that contradict each other show only that something is amiss.
        let ahead = spans.try_fold(Span::UNKNOWN, Span::within)?;
        let measured = link.measured.filter(|_| ahead.width() > SECOND);
        Some(Skew {
            ahead,
            likely: measured.map_or(ahead.guess(), |one| one.clamp(ahead.low, ahead.high)),
            firm: link.firm,
        })
    }

    /// Whether a host's clock has been compared with another to within a second.
    pub fn is_checked(&self, host: HostId) -> bool {
        self.checked.contains(&host)
    }

    fn through(&self, host: HostId, next: HostId, time: Ns) -> (HostId, Skew) {
        let step = self.direct(host, next, time).unwrap_or(Skew::UNKNOWN);
        let Some(way) = self.ways[next] else {
            return (next, step);
        };
        let skew = Skew {
            ahead: step.ahead + way.whole.at(time + step.likely),
            likely: step.likely + way.likely,
            firm: step.firm && way.firm,
        };
        (way.reference, skew)
    }

    /// Returns a host's reference, and how far that is ahead of it at a time on its own clock.
    pub fn reference(&self, host: HostId, time: Ns) -> (HostId, Skew) {
        self.ways[host].map_or((host, Skew::NONE), |way| self.through(host, way.next, time))
    }

    /// Returns a host's time as its reference would most likely show it.
    pub fn corrected(&self, host: HostId, time: Ns) -> Ns {
        time + self.reference(host, time).1.likely
    }

    /// Returns how far `to` is ahead of `from`, at a time on the clock of `from`.
    pub fn between(&self, from: HostId, to: HostId, time: Ns) -> Skew {
        let through_others = || {
            let (ours, up) = self.reference(from, time);
            let there = time + up.likely - self.reference(to, time).1.likely;
            let (theirs, down) = self.reference(to, there);
            (ours == theirs).then(|| Skew {
                ahead: up.ahead - down.ahead,
                likely: up.likely - down.likely,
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
        time + self.between(from, to, time).likely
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
        self.ways = vec![None; now.len()];
        let mut placed = vec![false; now.len()];
        for first in 0..now.len() {
            if placed[first] {
                continue;
            }
            let group = self.grow_tree(first, &neighbours);
            let offset = |&host: &HostId| (self.corrected(host, now[host]) - now[host], host);
            let mut offsets = Vec::from_iter(group.iter().map(offset));
            offsets.sort_unstable();
            let below = |limit: Ns| offsets.partition_point(|other| other.0 < limit);
            let agree = |own: Ns| below(own + AGREEMENT) - below(own - AGREEMENT);
            let best = (offsets.iter()).min_by_key(|(own, host)| (Reverse(agree(*own)), *host));
            if let Some(&(_, best)) = best.filter(|best| best.1 != first) {
                self.grow_tree(best, &neighbours);
            }
            group.iter().for_each(|&host| placed[host] = true);
        }
    }

    fn way(&self, host: HostId, next: HostId) -> Way {
        let bounds = self.links[&(host, next)].bounds.iter();
        let time = bounds.map(|bound| bound.time).max().unwrap_or(0);
        let (
            reference,
            Skew {
                ahead,
                likely,
                firm,
            },
        ) = self.through(host, next, time);
        Way {
            next,
            reference,
            whole: Bound { ahead, time },
            likely,
            firm,
        }
    }

    /// Joins every host that can be reached to `root`, each by its most exact way. Returns them.
    fn grow_tree(&mut self, root: HostId, neighbours: &[Vec<(Ns, HostId)>]) -> HashSet<HostId> {
        let mut group = HashSet::default();
        let mut queue = BinaryHeap::from([Reverse((0, root, None))]);
        while let Some(Reverse((width, host, parent))) = queue.pop() {
            if !group.insert(host) {
                continue;
            }
            self.ways[host] = parent.map(|parent| self.way(host, parent));
            let onward = (neighbours[host].iter()).filter(|(_, next)| !group.contains(next));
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
