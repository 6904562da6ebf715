// SPDX-License-Identifier: GPL-2.0

//! Finding a connection's other end.
//!
//! An address and a number give candidates, of which there are several if the number was used again.
//! Neither end can be told of the other before that exists, so each candidate is possible only if
//! the two clocks differ by a certain amount. The amount that most connections between two hosts
//! allow is taken as true. It picks the candidates, and those then bound the clocks.
//!
//! The next job, or the next boot, uses the same numbers and looks just like a clock that is ahead.
//! So clocks are taken to differ only if the ends prove to be of one connection, or if the ring
//! rules out that they agree and the times of the bundles differ by as much.

use super::{
    clock::{Bound, Certainty, Clocks},
    compare, refusal,
};
use crate::model::{
    cluster::{End, Host, HostId, Life, Ns, Span, ENDLESS, SECOND},
    ring::{ring_name, Event},
    snapshot::{Destination, Facts},
    verbs::{QpState, QpType},
};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use std::ptr;

/// Of the QPs that had one number, and the hosts that have one address, so many are weighed.
const MAX_CANDIDATES: usize = 64;
const MAX_OWNERS: usize = 8;
/// Clocks that are this close count as being in step, which is what they most often are.
const IN_STEP: Span = Span::at(0).widened(SECOND);
const IN_STEP_VOTES: u32 = 2;
/// Where the ring no longer shows it, a QP is taken to have been connected this soon.
const SET_UP_TIME: Ns = 60 * SECOND;
/// The bundles of a cluster are most often made within this time.
const COLLECTION_TIME: Ns = 30 * SECOND;
/// NCCL and UCX start every connection at PSN 0, so low PSNs tell none from another.
const LEAST_TELLING_PSN: u32 = 1 << 16;

/// A host that has an address, and the device as the ring names it. There is no device for an
/// address that is known only from an interface, as on iWARP.
type Owner = (HostId, Option<String>);

/// What a candidate's own record says of us. The better comes first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Reciprocity {
    Mutual,
    /// It has no record, or was not connected.
    Silent,
    Elsewhere,
}

#[derive(Clone, Copy)]
pub struct Pairing<'a> {
    pub end: End<'a>,
    pub reciprocity: Reciprocity,
    /// Whether no other QP with that number could be meant.
    pub firm: bool,
}

/// A QP with the address and the number that ours sends to.
struct Candidate<'a> {
    end: End<'a>,
    reciprocity: Reciprocity,
    /// How far its clock is ahead, if it is the other end.
    bound: Bound,
    /// Whether PSNs or TCP ports show that, whatever the clocks say.
    proven: bool,
    /// Whether it can be the other end by the clocks as they stand.
    timely: bool,
    /// Whether it can be so, if the two bundles were made at about one time.
    together: bool,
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

/// The hosts, with what relates them to each other.
pub struct Cluster<'a> {
    pub hosts: &'a [Host],
    pub clocks: Clocks,
    owners: HashMap<Destination, Vec<Owner>>,
    lives: HashMap<(HostId, Number<'a>), Vec<&'a Life>>,
    consensus: HashMap<(HostId, HostId), Consensus>,
    /// By the address of a life.
    peers: HashMap<usize, Pairing<'a>>,
    /// The time of each host's oldest event.
    ring_starts: Vec<Option<Ns>>,
}

fn ports(facts: &Facts) -> Option<(u16, u16)> {
    facts.path.source_port.zip(facts.path.destination_port)
}

/// Returns the addresses that a host has or had, each with its device.
fn addresses(host: &Host) -> HashSet<(Destination, Option<String>)> {
    let ip = |address: &dyn ToString| Destination::Address(address.to_string());
    let mut found = HashSet::default();
    for port in host.ports() {
        let gids = port.gids.iter().map(|gid| ip(gid));
        let all = gids.chain(port.lids().map(Destination::Lid));
        found.extend(all.map(|address| (address, Some(ring_name(&port.device)))));
    }
    let sources = (host.lives.iter())
        .filter_map(|life| Some((life.facts()?.path.source.as_ref()?, &life.device)));
    for (source, device) in HashSet::from_iter(sources) {
        found.insert((ip(source), Some(device.to_string())));
    }
    for entry in host.entries.values().flatten() {
        if let Event::GidAdded(address) | Event::GidRemoved(address) = &*entry.event {
            found.insert((ip(address), Some(entry.device.to_string())));
        }
    }
    // Logs name no device of a peer.
    let logged = host.logged.iter().flatten().map(|address| ip(address));
    let logged = logged.filter(|address| found.iter().all(|(known, _)| known != address));
    found.extend(Vec::from_iter(
        logged.map(|address| (address, Some(String::new()))),
    ));
    let interfaces = host.latest.iter().flat_map(|bundle| &bundle.interfaces);
    let addresses = interfaces.flat_map(|interface| &interface.addr_info);
    found.extend(addresses.filter_map(|address| Some((ip(&address.local?), None))));
    found
}

fn ring_start(host: &Host) -> Option<Ns> {
    let all = (host.entries.values()).chain(host.lives.iter().map(|life| &life.entries));
    let first = all
        .filter_map(|entries| Some(entries.first()?.time_ns))
        .min();
    first.map(|first| host.time(first))
}

/// The earliest that a QP can have been made.
fn born(life: &Life) -> Ns {
    life.created().unwrap_or(life.epoch)
}

fn last_seen(life: &Life) -> Ns {
    let of_ring = life.entries.last().map(|entry| entry.time_ns);
    let of_records = life.records.last().map(|facts| facts.time_ns);
    life.time(of_ring.max(of_records).unwrap_or(0))
}

/// When a QP was told of its peer, if the ring still shows that.
fn told(life: &Life) -> Option<Ns> {
    let entry = life.entries.iter().find(|entry| match &*entry.event {
        Event::QpState { state, .. } => *state == QpState::Rtr,
        _ => false,
    });
    entry.map(|entry| life.time(entry.time_ns))
}

/// About when a QP's peer existed. Its host was up by then.
fn peer_existed(life: &Life) -> Ns {
    (told(life).or(life.created())).unwrap_or_else(|| life.known_by())
}

fn psns_prove(ours: &Facts, theirs: &Facts) -> bool {
    let telling = |facts: &Facts| {
        let (sent, expected) = (facts.attributes.sq_psn, facts.attributes.rq_psn);
        sent >= Some(LEAST_TELLING_PSN) && sent != expected
    };
    compare::psns_close(ours, theirs) == 2 && (telling(ours) || telling(theirs))
}

/// Narrows the bound of an unproven pair to a set-up of the usual length, within one boot.
fn usual(ours: &Life, theirs: &Life, mut bound: Bound) -> Bound {
    let low = match (told(ours), ours.created()) {
        (None, Some(created)) => (born(theirs) - SET_UP_TIME).max(theirs.epoch) - created,
        _ => theirs.epoch - bound.time,
    };
    bound.ahead.low = bound.ahead.low.max(low);
    bound
}

/// Whether two QPs existed at one time by the clocks as they stand, with no reboot in between.
fn coexisted(ours: &Life, theirs: &Life) -> bool {
    let outlasts = |one: &Life, other: &Life| {
        born(other) <= last_seen(one) + SECOND && other.epoch <= peer_existed(one) + SECOND
    };
    outlasts(ours, theirs) && outlasts(theirs, ours)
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

impl<'a> Cluster<'a> {
    pub fn new(hosts: &'a [Host]) -> Self {
        let mut cluster = Self {
            hosts,
            clocks: Clocks::default(),
            owners: HashMap::default(),
            lives: HashMap::default(),
            consensus: HashMap::default(),
            peers: HashMap::default(),
            ring_starts: hosts.par_iter().map(ring_start).collect(),
        };
        let all = Vec::from_par_iter(hosts.par_iter().map(addresses));
        for (host, addresses) in hosts.iter().zip(all) {
            for (address, device) in addresses {
                cluster
                    .owners
                    .entry(address)
                    .or_default()
                    .push((host.id, device));
            }
            for life in &host.lives {
                let ports = life.facts().and_then(ports).or_else(|| life.ports());
                let ports = ports.map(|(local, remote)| Number::Ports(local, remote));
                for number in ports
                    .into_iter()
                    .chain([Number::Qp(&life.device, life.qpn)])
                {
                    cluster
                        .lives
                        .entry((host.id, number))
                        .or_default()
                        .push(life);
                }
            }
        }
        cluster.owners.values_mut().for_each(|owners| owners.sort());
        let ends = Vec::from_iter(cluster.ends()).into_par_iter();
        let all = ends.map(|ours| (ours, cluster.candidates(ours)));
        let all = Vec::from_par_iter(all.filter(|(_, candidates)| !candidates.is_empty()));
        cluster.find_consensus(&all);
        let pair = |(ours, candidates): (End<'a>, Vec<_>)| {
            Some((ours, cluster.choose(ours, &candidates)?))
        };
        let pairs = Vec::from_par_iter(all.into_par_iter().filter_map(pair));
        cluster.bound_clocks(&pairs);
        let by_life = |(ours, peer): (End, _)| (ptr::from_ref(ours.life).addr(), peer);
        cluster.peers = pairs.into_iter().map(by_life).collect();
        cluster
    }

    pub fn ends(&self) -> impl Iterator<Item = End<'a>> {
        let hosts = self.hosts.iter();
        hosts.flat_map(|host| host.lives.iter().map(move |life| End { host, life }))
    }

    /// Returns the hosts and devices that have the address which a QP sends to.
    pub fn owners(&self, end: End<'a>) -> Vec<(&'a Host, Option<&str>)> {
        let Some(facts) = end.life.facts() else {
            return Vec::new();
        };
        let all = facts
            .destination()
            .and_then(|address| self.owners.get(&address));
        let mut owners: Vec<_> = (all.into_iter().flatten())
            .map(|(host, device)| (&self.hosts[*host], device.as_deref()))
            .filter(|(_, device)| facts.iwarp || device.is_some())
            .collect();
        // Many hosts have 127.0.0.1, and each means its own. A LID may be of another subnet.
        let is_own = owners.iter().any(|(host, _)| host.id == end.host.id);
        if facts.path.destination.is_some() && is_own {
            owners.retain(|(host, _)| host.name == end.host.name);
        }
        owners.dedup_by_key(|(host, device)| (host.id, device.filter(|_| !facts.iwarp)));
        owners.truncate(MAX_OWNERS);
        owners
    }

    fn reciprocity(&self, ours: End, facts: &Facts, theirs: &Life) -> Reciprocity {
        let Some((back, address)) = theirs.facts().and_then(|f| Some((f, f.destination()?))) else {
            return Reciprocity::Silent;
        };
        let addressed = match facts.path.source {
            Some(_) => {
                back.path.destination == facts.path.source
                    && back.path.source == facts.path.destination
            }
            None => (self.owners.get(&address).into_iter().flatten()).any(|(host, device)| {
                *host == ours.host.id && device.as_deref() == Some(&ours.life.device)
            }),
        };
        match addressed && (facts.iwarp || back.dest_qpn == Some(facts.qpn)) {
            true => Reciprocity::Mutual,
            false => Reciprocity::Elsewhere,
        }
    }

    fn candidate(&self, ours: End<'a>, facts: &Facts, end: End<'a>) -> Candidate<'a> {
        let reciprocity = self.reciprocity(ours, facts, end.life);
        let proven = facts.iwarp
            || ours.host.id == end.host.id
            || (end.life.facts()).is_some_and(|theirs| psns_prove(facts, theirs));
        let mut bound = set_up(ours.life, end.life, facts.iwarp);
        let timely = match reciprocity {
            // Each held its number while the other sent to it, so no other job can have had that.
            Reciprocity::Mutual => coexisted(ours.life, end.life),
            _ => {
                if !proven {
                    bound = usual(ours.life, end.life, bound);
                }
                bound.ahead.within(IN_STEP).is_some()
            }
        };
        let apart = Span::at(end.host.now - ours.host.now).widened(COLLECTION_TIME);
        Candidate {
            end,
            reciprocity,
            bound,
            proven,
            timely,
            together: bound.ahead.within(apart).is_some(),
        }
    }

    fn candidates(&self, ours: End<'a>) -> Vec<Candidate<'a>> {
        let mut found = Vec::new();
        let Some(facts) = ours.life.facts() else {
            return found;
        };
        for (host, device) in self.owners(ours) {
            let number = match (ports(facts), device.zip(facts.dest_qpn)) {
                (Some((local, remote)), _) => Number::Ports(remote, local),
                (None, Some((device, qpn))) if facts.kind != QpType::Ud => Number::Qp(device, qpn),
                _ => continue,
            };
            let all: &HashMap<(HostId, Number), Vec<&'a Life>> = &self.lives;
            let lives = all.get(&(host.id, number)).map_or(&[][..], Vec::as_slice);
            let near = match lives.len() > MAX_CANDIDATES {
                true => lives.partition_point(|life| life.known_by() < ours.life.known_by()),
                false => 0,
            };
            let near = lives.iter().skip(near.saturating_sub(MAX_CANDIDATES / 2));
            for &life in near.take(MAX_CANDIDATES) {
                if !ptr::eq(life, ours.life) {
                    found.push(self.candidate(ours, facts, End { host, life }));
                }
            }
        }
        // A line of a log is paired only by both ends' word, and only in place of a missing bundle.
        found.retain(
            |&Candidate {
                 end, reciprocity, ..
             }| {
                let stands_in =
                    |end: End| reciprocity == Reciprocity::Mutual && end.host.is_only_logged();
                [ours, end]
                    .into_iter()
                    .all(|end| !end.life.is_only_logged() || stands_in(end))
            },
        );
        found
    }

    /// Whether the ring of a host would show a QP's peer being made, were the clocks in step.
    fn would_show(&self, host: &Host, ours: End) -> bool {
        let covers = |start| start < born(ours.life) - SET_UP_TIME;
        self.ring_starts[host.id].is_some_and(covers) && ours.life.created().is_some()
    }

    fn find_consensus(&mut self, all: &[(End, Vec<Candidate>)]) {
        let mut votes = HashMap::<_, Vec<_>>::default();
        for &(ours, ref candidates) in all {
            let none_timely = !candidates.iter().any(|one| one.timely);
            for candidate in candidates {
                let theirs = candidate.end;
                // The peer did exist. If not when the clocks say, they are wrong.
                let skewed =
                    none_timely && candidate.together && self.would_show(theirs.host, ours);
                let both = ours.life.facts().zip(theirs.life.facts());
                // PSNs that are close are more likely of one connection.
                let close = both.map_or(0, |(ours, theirs)| compare::psns_close(ours, theirs));
                let weight = match candidate.reciprocity {
                    _ if !(candidate.proven || candidate.timely || skewed) => 0,
                    // It is counted from the other side.
                    Reciprocity::Mutual if ours.host.id > theirs.host.id => 0,
                    Reciprocity::Mutual if both.is_some_and(|both| both.0.iwarp) => 3,
                    Reciprocity::Mutual => 1 + close,
                    // It is no chance that both were set up in the same second.
                    Reciprocity::Silent => 1 + u32::from(candidate.bound.ahead.width() < SECOND),
                    Reciprocity::Elsewhere => u32::from(candidate.proven) * close / 2,
                };
                let (key, bound) = oriented(ours.host.id, theirs.host.id, candidate.bound);
                if weight != 0 && ours.host.id != theirs.host.id {
                    votes.entry(key).or_default().push((bound, weight));
                }
            }
        }
        let decided = votes
            .iter()
            .filter_map(|(key, votes)| Some((*key, vote(votes)?)));
        self.consensus = decided.collect();
    }

    /// Returns a candidate's pairing and the least skew that it needs, if the clocks allow it.
    fn fit(
        &self,
        ours: End<'a>,
        candidate: &Candidate<'a>,
        rivalled: bool,
    ) -> Option<(Pairing<'a>, Ns)> {
        let Candidate {
            end, reciprocity, ..
        } = *candidate;
        let (key, bound) = oriented(ours.host.id, end.host.id, candidate.bound);
        let assumed = |ahead, firm| Consensus {
            bound: Bound { ahead, ..bound },
            firm,
        };
        let Consensus {
            bound: agreed,
            firm,
        } = match self.consensus.get(&key) {
            _ if ours.host.id == end.host.id => assumed(Span::at(0), true),
            Some(consensus) => *consensus,
            None => assumed(IN_STEP, false),
        };
        let skewed = agreed.ahead.within(IN_STEP).is_none();
        let fit = bound.at(agreed.time).within(agreed.ahead)?;
        let pairing = Pairing {
            end,
            reciprocity,
            firm: firm && (candidate.proven || candidate.together || !(skewed || rivalled)),
        };
        (candidate.proven || candidate.timely || skewed)
            .then_some((pairing, fit.nearest_zero().abs()))
    }

    /// Returns the other end of a QP's connection, if a bundle shows it.
    pub fn peer(&self, ours: End<'a>) -> Option<Pairing<'a>> {
        self.peers.get(&ptr::from_ref(ours.life).addr()).copied()
    }

    fn choose(&self, ours: End<'a>, candidates: &[Candidate<'a>]) -> Option<Pairing<'a>> {
        let rivalled = candidates.iter().any(|one| one.together);
        let fitting = candidates
            .iter()
            .filter_map(|one| self.fit(ours, one, rivalled));
        let mut fitting = Vec::from_iter(fitting);
        let apart = |end: End| (end.life.known_by() - ours.life.known_by()).abs();
        fitting.sort_by_key(|(found, skew)| (found.reciprocity, *skew / SECOND, apart(found.end)));
        let (mut best, _) = *fitting.first()?;
        best.firm &= fitting
            .get(1)
            .is_none_or(|(next, _)| next.reciprocity != best.reciprocity);
        Some(best)
    }

    /// Says how sure it is that a host has booted since a QP was connected to it, if it seems so.
    pub fn booted_since(&self, host: &Host, ours: End) -> Option<Certainty> {
        let connected = peer_existed(ours.life);
        let moments = (
            ours.host.at(Span::at(connected)),
            host.at(Span::at(host.epoch)),
        );
        let (gap, certainty) = self.clocks.later(moments.0, moments.1);
        if gap.low > 0 || gap.high < 0 {
            return (gap.low > 0).then_some(certainty);
        }
        // A clock that is ahead looks the same, but for the uptime.
        let too_young = host.now - host.epoch < ours.host.now - connected;
        (host.epoch > connected + SECOND).then_some(Certainty::of(too_young))
    }

    fn bound_clocks(&mut self, pairs: &[(End, Pairing)]) {
        let mut links = HashMap::<_, Vec<_>>::default();
        for &(ours, peer) in pairs {
            let Some(facts) = ours.life.facts() else {
                continue;
            };
            let theirs = peer.end;
            let key = (
                ours.host.id.min(theirs.host.id),
                ours.host.id.max(theirs.host.id),
            );
            // Among pairs that are firm, one that is in doubt must not narrow anything.
            let firm_link = self
                .consensus
                .get(&key)
                .is_some_and(|consensus| consensus.firm);
            let doubtful = peer.reciprocity == Reciprocity::Elsewhere || (firm_link && !peer.firm);
            if ours.host.id == theirs.host.id || doubtful {
                continue;
            }
            let counted = peer.reciprocity == Reciprocity::Mutual && ours.host.id > theirs.host.id;
            let at_set_up = (!counted).then(|| set_up(ours.life, theirs.life, facts.iwarp));
            for bound in at_set_up
                .into_iter()
                .chain(refusal::bound(ours.life, theirs.life))
            {
                links
                    .entry(key)
                    .or_default()
                    .push(oriented(ours.host.id, theirs.host.id, bound).1);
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
fn oriented(from: HostId, to: HostId, bound: Bound) -> ((HostId, HostId), Bound) {
    match from <= to {
        true => ((from, to), bound),
        false => ((to, from), bound.reversed()),
    }
}
