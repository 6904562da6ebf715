// SPDX-License-Identifier: GPL-2.0

//! Clues that point at the same thing, which may be an origin or only a result.

use super::{
    clues::{Clock, Clue, Node, Place},
    fate::Fate,
    verdict::{Confidence, Culprit, Doubt, Reason, Witnesses},
};
use crate::model::cluster::{HostId, Moment, Ns, Span, SECOND};
use foldhash::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};

/// Hosts that date something this closely agree on its time.
pub const AGREEMENT: Ns = 2 * SECOND;

pub type Clues<'a> = Vec<&'a Clue<'a>>;

pub struct Suspect<'a> {
    pub reason: Reason,
    /// Those that the culprits are, if they are hosts or addresses.
    pub nodes: Vec<Node>,
    pub culprits: Vec<Culprit>,
    pub clues: Clues<'a>,
    pub confidence: Confidence,
    pub doubts: Vec<Doubt>,
    /// Whether a job's abort can look like this.
    pub may_follow: bool,
    pub start: Start,
    pub witnesses: Witnesses,
}

/// When a suspect's trouble began.
#[derive(Clone, Copy)]
pub struct Start {
    /// By the clock of a host that saw it.
    pub moment: Moment,
    /// By the reference's.
    pub time: Ns,
    /// When a job can first have known of it.
    pub noticed: Ns,
    /// Whether several hosts' clocks agree on it, or its one clock has been checked.
    pub agreed: bool,
}

/// Groups clues, in the order of their keys. Those with no key are left in `clues`.
pub fn take_by<'a, K: Ord>(
    clues: &mut Clues<'a>,
    key: impl Fn(&Clue<'a>) -> Option<K>,
) -> BTreeMap<K, Clues<'a>> {
    let mut groups = BTreeMap::<K, Clues>::new();
    clues.retain(|clue| {
        key(clue)
            .map(|key| groups.entry(key).or_default().push(clue))
            .is_none()
    });
    groups
}

/// Returns the one value that all have.
pub fn common<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}

/// Names each node with the address, and the device if it is always the same, that the clues give.
pub fn culprits(nodes: &[Node], clues: &[&Clue]) -> Vec<Culprit> {
    let mut places = HashMap::from_iter(nodes.iter().map(|node| (*node, Vec::<Place>::new())));
    for place in clues.iter().flat_map(|clue| clue.places()) {
        places.entry(place.node).and_modify(|all| all.push(place));
    }
    let mut all = Vec::new();
    for node in nodes {
        let places = &places[node];
        let mut addresses = BTreeSet::from_iter(places.iter().filter_map(|place| place.address));
        match *node {
            Node::Host(id) => all.push(Culprit {
                host: Some(id),
                address: addresses.first().copied(),
                device: common(places.iter().filter_map(|place| place.device)).map(Into::into),
            }),
            Node::Unknown(address) => {
                addresses.insert(address);
                all.extend(addresses.into_iter().map(|address| Culprit {
                    address: Some(address),
                    ..Culprit::default()
                }));
            }
        }
    }
    all
}

fn start(clues: &[&Clue]) -> Start {
    let mut voices = HashMap::<HostId, Start>::default();
    let mut hear = |clock: Clock, own: Ns, delay: Ns| {
        let (host, time) = (clock.host, Span::at(own));
        let start = Start {
            moment: Moment { host, time },
            time: own + clock.shift,
            noticed: own + clock.shift + delay,
            agreed: clock.checked,
        };
        let known = voices.entry(host).or_insert(start);
        if start.time < known.time {
            *known = start;
        }
    };
    for clue in clues {
        let left = matches!(clue.fate(), Some(Fate::Left(_)));
        // A launcher hears at once of a process that has ended.
        let delay = if left { 0 } else { clue.failed - clue.onset };
        hear(clue.clock, clue.onset, delay);
        if let Some((clock, time)) = clue.closed {
            hear(clock, time, 0);
        }
    }
    let mut voices = Vec::from_iter(voices.into_values());
    voices.sort_by_key(|voice| (voice.time, voice.moment.host));
    // Among many clocks a few wrong ones agree by chance.
    let quorum = (voices.len() / 4).max(2);
    let agreed =
        (voices.windows(quorum)).find(|run| run[quorum - 1].time - run[0].time <= AGREEMENT);
    let agreed = agreed.map(|run| Start {
        agreed: true,
        ..run[0]
    });
    let checked = voices.iter().find(|voice| voice.agreed).copied();
    let earliest = agreed.into_iter().chain(checked).min_by_key(|one| one.time);
    earliest.unwrap_or(voices[(voices.len() - 1) / 2])
}

fn witnesses(culprits: &[Culprit], clues: &[&Clue]) -> Witnesses {
    let blamed = HashSet::from_iter(culprits.iter().filter_map(|culprit| culprit.host));
    let mut hosts = HashMap::<HostId, (Ns, bool)>::default();
    for clue in clues.iter().filter(|clue| !blamed.contains(&clue.host.id)) {
        let time = clue.failed + clue.clock.shift;
        let known = hosts.entry(clue.host.id).or_insert((time, false));
        *known = (known.0.min(time), known.1 || clue.early);
    }
    let mut times = Vec::from_iter(hosts.values().map(|host| host.0));
    times.sort_unstable();
    let at = |quarter: usize| times.get(times.len() * quarter / 4).copied().unwrap_or(0);
    // Times far outside the middle half are more likely of wrong clocks.
    let (middle, reach) = (at(2), 2 * (at(3) - at(1)));
    times.retain(|time| (time - middle).abs() <= reach);
    let proven = clues.iter().filter(|clue| clue.firm);
    Witnesses {
        hosts: hosts.len(),
        first: hosts.values().filter(|host| host.1).count(),
        together: times.len(),
        spread: (times.last().zip(times.first())).map_or(0, |(last, first)| last - first),
        proven: HashSet::from_iter(proven.map(|clue| clue.finding)).len(),
    }
}

impl<'a> Suspect<'a> {
    /// There must be a clue. It begins with high confidence, as something that no abort causes.
    pub fn new(reason: Reason, culprits: Vec<Culprit>, clues: Clues<'a>) -> Self {
        Self {
            start: start(&clues),
            witnesses: witnesses(&culprits, &clues),
            reason,
            nodes: Vec::new(),
            culprits,
            clues,
            confidence: Confidence::High,
            doubts: Vec::new(),
            may_follow: false,
        }
    }

    pub fn of(reason: Reason, nodes: &[Node], clues: Clues<'a>) -> Self {
        Self {
            nodes: nodes.into(),
            ..Self::new(reason, culprits(nodes, &clues), clues)
        }
    }

    pub fn doubt(&mut self, doubt: Doubt, at_most: Confidence) {
        self.confidence = self.confidence.min(at_most);
        if !self.doubts.contains(&doubt) {
            self.doubts.push(doubt);
        }
    }

    /// Makes one of several, with all their culprits.
    pub fn merged(reason: Reason, parts: Vec<Self>) -> Self {
        let nodes = BTreeSet::from_iter(parts.iter().flat_map(|part| part.nodes.clone()));
        let may_follow = parts.iter().all(|part| part.may_follow);
        let clues = parts.into_iter().flat_map(|part| part.clues).collect();
        Self {
            may_follow,
            ..Self::of(reason, &Vec::from_iter(nodes), clues)
        }
    }
}

/// Groups suspects that began one soon after the other.
pub fn simultaneous(mut suspects: Vec<Suspect>, gap: Ns) -> Vec<Vec<Suspect>> {
    suspects.sort_by_key(|suspect| suspect.start.time);
    let mut groups = Vec::<Vec<Suspect>>::new();
    for suspect in suspects {
        match groups.last_mut() {
            Some(last) if suspect.start.time - last[last.len() - 1].start.time <= gap => {
                last.push(suspect);
            }
            _ => groups.push(vec![suspect]),
        }
    }
    groups
}
