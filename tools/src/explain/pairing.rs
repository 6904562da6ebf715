// SPDX-License-Identifier: GPL-2.0

//! Finding a connection's other end.
//!
//! An address and a number give candidates, of which there are several if the number was used again.
//! Neither end can be told of the other before that exists, so each candidate is possible only if
//! the two clocks differ by a certain amount. The amount that most connections between two hosts
//! allow is taken as true. It picks the candidates, and those then bound the clocks.

use super::{
    clock::{Bound, Clocks, Ns, Span, ENDLESS, SECOND},
    compare,
    host::Host,
    life::Life,
    order,
};
use crate::snap::facts::Facts;
use foldhash::HashMap;

/// Of the QPs that had one number, and the hosts that have one address, so many are weighed.
const MAX_CANDIDATES: usize = 64;
const MAX_OWNERS: usize = 8;
/// Clocks that are this close count as being in step, which is what they most often are.
const IN_STEP: Span = Span::at(0).widened(SECOND);
const IN_STEP_VOTES: u32 = 2;

#[derive(Clone, Copy)]
pub struct End<'a> {
    pub host: usize,
    pub life: &'a Life,
}

/// What a candidate's own record says of us. The better comes first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Regard {
    Mutual,
    /// It has no record, or was not connected.
    Silent,
    Elsewhere,
}

#[derive(Clone, Copy)]
pub struct Match<'a> {
    pub end: End<'a>,
    pub regard: Regard,
    /// Whether no other QP with that number could be meant.
    pub firm: bool,
}

/// How a host finds the QP that a packet is for.
#[derive(Eq, Hash, PartialEq)]
enum Number<'a> {
    Qp(&'a str, u32),
    /// Local and remote, on iWARP.
    Ports(u16, u16),
}

/// The difference of two clocks that most connections allow.
#[derive(Clone, Copy)]
struct Consensus {
    bound: Bound,
    firm: bool,
}

pub struct Fabric<'a> {
    pub hosts: &'a [Host],
    pub clocks: Clocks,
    /// The hosts and devices that have an address.
    owners: HashMap<String, Vec<(usize, String)>>,
    lives: HashMap<(usize, Number<'a>), Vec<&'a Life>>,
    consensus: HashMap<(usize, usize), Consensus>,
}

fn ports(facts: &Facts) -> Option<(u16, u16)> {
    facts.path.source_port.zip(facts.path.destination_port)
}

/// How far the clock of `theirs` is ahead, if the two were connected to each other.
fn set_up(ours: &Life, theirs: &Life, iwarp: bool) -> Bound {
    let time = ours.connected_by(iwarp);
    let low = theirs.created().map_or(-ENDLESS, |created| created - time);
    let Some(created) = ours.created() else {
        let ahead = Span { low, high: ENDLESS };
        return Bound { ahead, time };
    };
    let high = theirs.connected_by(iwarp) - created;
    let ahead = Bound {
        ahead: Span { low, high },
        time: created,
    }
    .at(time);
    Bound { ahead, time }
}

/// Finds the difference that the weighed bounds allow most.
fn vote(votes: &[(Bound, u32)]) -> Option<Consensus> {
    let time = votes.iter().map(|(bound, _)| bound.time).max()?;
    let mut edges = Vec::new();
    for (bound, weight) in votes {
        let span = bound.at(time);
        if span.low <= span.high {
            edges.extend([(span.low, false, *weight), (span.high, true, *weight)]);
        }
    }
    edges.sort_unstable();

    // A peak lies between a start and an end that follows it at once.
    let (mut peaks, mut score, mut start) = (Vec::new(), 0, None);
    for (edge, is_end, weight) in edges {
        if is_end {
            peaks.extend(start.take().map(|low| (score, Span { low, high: edge })));
            score -= weight;
        } else {
            (score, start) = (score + weight, Some(edge));
        }
    }
    let &(score, ahead) = peaks.iter().max_by_key(|(score, span)| {
        let bonus = span.within(IN_STEP).map_or(0, |_| IN_STEP_VOTES);
        (score + bonus, -span.nearest_zero().abs())
    })?;
    let firm = score > 1 && peaks.iter().filter(|peak| peak.0 >= score).count() == 1;
    let bound = Bound { ahead, time };
    Some(Consensus { bound, firm })
}

impl<'a> Fabric<'a> {
    pub fn new(hosts: &'a [Host]) -> Self {
        let mut fabric = Self {
            hosts,
            clocks: Clocks::default(),
            owners: HashMap::default(),
            lives: HashMap::default(),
            consensus: HashMap::default(),
        };
        for (index, host) in hosts.iter().enumerate() {
            for (address, device) in host.addresses() {
                fabric
                    .owners
                    .entry(address)
                    .or_default()
                    .push((index, device));
            }
            for life in &host.lives {
                let ports = life.facts().and_then(ports).or_else(|| life.ports());
                let ports = ports.map(|(local, remote)| Number::Ports(local, remote));
                for number in ports
                    .into_iter()
                    .chain([Number::Qp(&life.device, life.qpn)])
                {
                    fabric.lives.entry((index, number)).or_default().push(life);
                }
            }
        }
        fabric.owners.values_mut().for_each(|owners| owners.sort());
        fabric.find_consensus();
        fabric.bound_clocks();
        fabric
    }

    pub fn ends(&self) -> impl Iterator<Item = End<'a>> {
        let hosts = self.hosts.iter().enumerate();
        hosts.flat_map(|(host, of)| of.lives.iter().map(move |life| End { host, life }))
    }

    /// Returns the hosts and devices that have the address which a QP sends to.
    pub fn owners(&self, end: End<'a>) -> Vec<(usize, &str)> {
        let Some(facts) = end.life.facts() else {
            return Vec::new();
        };
        let all = facts
            .destination()
            .and_then(|address| self.owners.get(&address));
        let all = all
            .into_iter()
            .flatten()
            .map(|(host, device)| (*host, device.as_str()));
        let mut owners: Vec<_> = all
            .filter(|(_, device)| facts.iwarp || !device.is_empty())
            .collect();
        // Many hosts have 127.0.0.1, and each means its own. A LID may be of another subnet.
        if facts.path.destination.is_some() && owners.iter().any(|owner| owner.0 == end.host) {
            let name = |host: usize| self.hosts[host].name.split(' ').next();
            owners.retain(|owner| name(owner.0) == name(end.host));
        }
        owners.dedup_by_key(|owner| (owner.0, (!facts.iwarp).then_some(owner.1)));
        owners.truncate(MAX_OWNERS);
        owners
    }

    fn regard(&self, ours: End, facts: &Facts, theirs: &Life) -> Regard {
        let Some((back, address)) = theirs.facts().and_then(|f| Some((f, f.destination()?))) else {
            return Regard::Silent;
        };
        let addressed = match &facts.path.source {
            Some(source) => *source == address && back.path.source == facts.path.destination,
            None => (self.owners.get(&address).into_iter().flatten())
                .any(|(host, device)| *host == ours.host && **device == *ours.life.device),
        };
        match addressed && (facts.iwarp || back.dest_qpn == Some(facts.qpn)) {
            true => Regard::Mutual,
            false => Regard::Elsewhere,
        }
    }

    fn candidates(&self, ours: End<'a>) -> Vec<(End<'a>, Regard, Bound)> {
        let mut found = Vec::new();
        let Some(facts) = ours.life.facts() else {
            return found;
        };
        for (host, device) in self.owners(ours) {
            let number = match (ports(facts), facts.dest_qpn) {
                (Some((local, remote)), _) => Number::Ports(remote, local),
                (None, Some(qpn)) if facts.kind != "UD" => Number::Qp(device, qpn),
                _ => continue,
            };
            let all: &HashMap<(usize, Number), Vec<&'a Life>> = &self.lives;
            let lives = all.get(&(host, number)).map_or(&[][..], Vec::as_slice);
            let near = lives.partition_point(|life| life.known_by() < ours.life.known_by());
            let near = lives.iter().skip(near.saturating_sub(MAX_CANDIDATES / 2));
            for &life in near.take(MAX_CANDIDATES) {
                if !std::ptr::eq(life, ours.life) {
                    let bound = set_up(ours.life, life, facts.iwarp);
                    found.push((End { host, life }, self.regard(ours, facts, life), bound));
                }
            }
        }
        found
    }

    fn find_consensus(&mut self) {
        let mut votes = HashMap::<_, Vec<_>>::default();
        for ours in self.ends() {
            for (theirs, regard, bound) in self.candidates(ours) {
                let both = ours.life.facts().zip(theirs.life.facts());
                // PSNs start at random, so those that are close are of one connection.
                let close = both.map_or(0, |(ours, theirs)| compare::psns_close(ours, theirs));
                let weight = match regard {
                    // It is counted from the other side.
                    Regard::Mutual if ours.host > theirs.host => 0,
                    Regard::Mutual if both.is_some_and(|both| both.0.iwarp) => 3,
                    Regard::Mutual => 1 + close,
                    Regard::Silent => 1,
                    Regard::Elsewhere => close / 2,
                };
                let (key, bound) = oriented(ours.host, theirs.host, bound);
                if weight != 0 && ours.host != theirs.host {
                    votes.entry(key).or_default().push((bound, weight));
                }
            }
        }
        let decided = votes
            .iter()
            .filter_map(|(key, votes)| Some((*key, vote(votes)?)));
        self.consensus = decided.collect();
    }

    /// Returns the other end of a QP's connection, if a bundle shows it.
    pub fn peer(&self, ours: End<'a>) -> Option<Match<'a>> {
        let fitting = self
            .candidates(ours)
            .into_iter()
            .filter_map(|(end, regard, bound)| {
                let (key, bound) = oriented(ours.host, end.host, bound);
                let assumed = |ahead, firm| Consensus {
                    bound: Bound { ahead, ..bound },
                    firm,
                };
                let consensus = match self.consensus.get(&key) {
                    _ if ours.host == end.host => assumed(Span::at(0), true),
                    Some(consensus) => *consensus,
                    None => assumed(IN_STEP, false),
                };
                let allowed = consensus.bound.ahead;
                let fit = bound.at(consensus.bound.time).within(allowed)?;
                let firm = consensus.firm;
                Some((Match { end, regard, firm }, fit.nearest_zero().abs()))
            });
        let mut fitting: Vec<_> = fitting.collect();
        let apart = |end: End| (end.life.known_by() - ours.life.known_by()).abs();
        fitting.sort_by_key(|(found, skew)| (found.regard, *skew / SECOND, apart(found.end)));
        let (mut best, _) = *fitting.first()?;
        best.firm &= fitting
            .get(1)
            .is_none_or(|(next, _)| next.regard != best.regard);
        Some(best)
    }

    fn bound_clocks(&mut self) {
        let mut links = HashMap::<_, Vec<_>>::default();
        for ours in self.ends() {
            let Some((facts, peer)) = ours.life.facts().zip(self.peer(ours)) else {
                continue;
            };
            let theirs = peer.end;
            let key = (ours.host.min(theirs.host), ours.host.max(theirs.host));
            // Among pairs that are firm, one that is in doubt must not narrow anything.
            let firm_link = self
                .consensus
                .get(&key)
                .is_some_and(|consensus| consensus.firm);
            let doubtful = peer.regard == Regard::Elsewhere || (firm_link && !peer.firm);
            if ours.host == theirs.host || doubtful {
                continue;
            }
            let counted = peer.regard == Regard::Mutual && ours.host > theirs.host;
            let at_set_up = (!counted).then(|| set_up(ours.life, theirs.life, facts.iwarp));
            for bound in at_set_up
                .into_iter()
                .chain(order::refusal_bound(ours.life, theirs.life))
            {
                links
                    .entry(key)
                    .or_default()
                    .push(oriented(ours.host, theirs.host, bound).1);
            }
        }
        for (key, bounds) in links {
            let firm = self
                .consensus
                .get(&key)
                .is_some_and(|consensus| consensus.firm);
            self.clocks.link(key.0, key.1, bounds, firm);
        }
        let now: Vec<Ns> = self.hosts.iter().map(|host| host.now).collect();
        self.clocks.choose_references(&now);
    }
}

/// Turns a bound so that it is from the lower-numbered host to the higher.
fn oriented(from: usize, to: usize, bound: Bound) -> ((usize, usize), Bound) {
    match from <= to {
        true => ((from, to), bound),
        false => ((to, from), bound.reversed()),
    }
}
