// SPDX-License-Identifier: GPL-2.0

//! What the failed paths have in common: an address, a host, a group of hosts or a rail.
//!
//! They make a graph. A hub of it is a node with more failed paths than its neighbours have.

use super::{
    clues::{Clue, Node, Sign},
    fate::Fate,
    settings::{self, Census},
    suspect::{common, simultaneous, take_by, Clues, Suspect, AGREEMENT},
    verdict::{Confidence, Culprit, Direction, Doubt, Reason},
};
use crate::model::{
    bundle::contents::PortState,
    cluster::{Host, Ns, SECOND},
};
use foldhash::{HashMap, HashSet};
use std::{cmp::Reverse, collections::BinaryHeap};

/// Hosts that are lost within this time of each other may have been lost together.
pub const TOGETHER: Ns = 10 * SECOND;
/// So many hosts make a rail, and so many unrelated pairs a fault of the fabric.
const MANY: usize = 4;

/// Each node's neighbours, and whether a clue about the two is firm.
struct Graph(HashMap<Node, HashMap<Node, bool>>);

/// Whether a clue is about a path, and is no result of another failure as far as its host knows.
fn is_edge(clue: &Clue) -> bool {
    match clue.sign {
        Sign::Mismatch => true,
        Sign::Silence(Fate::Listening | Fate::Unseen) => clue.early || clue.firm,
        _ => false,
    }
}

fn ends(clue: &Clue) -> Option<[Node; 2]> {
    Some([clue.own.node, clue.peer?.node])
}

impl Graph {
    fn new(clues: &[&Clue]) -> Self {
        let mut graph = HashMap::<Node, HashMap<Node, bool>>::default();
        for clue in clues.iter().filter(|clue| is_edge(clue)) {
            if let Some([one, other]) = ends(clue).filter(|[one, other]| one != other) {
                *graph.entry(one).or_default().entry(other).or_default() |= clue.firm;
                *graph.entry(other).or_default().entry(one).or_default() |= clue.firm;
            }
        }
        Self(graph)
    }

    fn degree(&self, node: Node) -> usize {
        self.0[&node].len()
    }

    fn paths(&self) -> usize {
        self.0.values().map(HashMap::len).sum::<usize>() / 2
    }

    fn stands_out(&self, node: Node) -> bool {
        let is_less = |other: &&Node| self.degree(**other) < self.degree(node);
        2 * self.0[&node].keys().filter(is_less).count() > self.degree(node)
    }

    /// Returns the hubs with their ranks. Each has two paths that no greater one has.
    fn hubs(&self) -> HashMap<Node, usize> {
        let mut hubs = HashMap::default();
        let nodes = self.0.keys().filter(|node| self.stands_out(**node));
        let mut queue =
            BinaryHeap::from_iter(nodes.map(|&node| (self.degree(node), Reverse(node))));
        while let Some((_, Reverse(node))) = queue.pop() {
            let open = self.0[&node]
                .keys()
                .filter(|peer| !hubs.contains_key(*peer));
            if open.count() >= 2 {
                hubs.insert(node, hubs.len());
            }
        }
        hubs
    }

    /// Counts the paths with one end among `nodes`, and those with both.
    fn touching(&self, nodes: &HashSet<Node>) -> (usize, usize) {
        let peers = || nodes.iter().flat_map(|node| self.0[node].keys());
        let inner = peers().filter(|peer| nodes.contains(peer)).count();
        (peers().count() - inner, inner / 2)
    }

    /// Counts the firm paths that are left without the node that has most.
    fn firm_elsewhere(&self) -> usize {
        let each = || self.0.keys().map(|node| self.firm_peers(*node));
        each().sum::<usize>() / 2 - each().max().unwrap_or(0)
    }

    fn firm_peers(&self, node: Node) -> usize {
        self.0[&node].values().filter(|firm| **firm).count()
    }
}

pub fn has_rails(host: &Host) -> bool {
    let ports = host.ports().iter();
    let used = ports.filter(|port| port.state == Some(PortState::Active) || !port.gids.is_empty());
    used.count() > 1
}

/// Returns the direction of a node in which all loss was, if some packet got through in the other.
fn one_way(clues: &[&Clue], node: Node) -> Option<Direction> {
    use Direction::*;
    let directions = clues.iter().filter_map(|clue| match clue.lost? {
        lost if clue.own.node == node => Some(lost),
        Inbound => Some(Outbound),
        Outbound => Some(Inbound),
    });
    common(directions).filter(|_| answers_lost(clues) != 0)
}

fn answers_lost(clues: &[&Clue]) -> usize {
    let lost = clues.iter().map(|clue| clue.lost);
    lost.filter(|lost| *lost == Some(Direction::Inbound))
        .count()
}

/// An address that stopped answering, and of which no bundle tells.
fn silent(node: Node, clues: Clues) -> Suspect {
    let mut suspect = Suspect::of(Reason::HostSilent, &[node], clues);
    suspect.may_follow = true;
    if suspect.witnesses.first < 2 {
        suspect.doubt(Doubt::OneWitness, Confidence::Low);
    } else if suspect.witnesses.first < MANY {
        suspect.doubt(Doubt::FewWitnesses, Confidence::Medium);
    }
    suspect
}

/// Lowers the confidence in a fault of paths if no peer is known to have been listening.
fn weigh(suspect: &mut Suspect) {
    suspect.may_follow = suspect.witnesses.proven == 0;
    if (suspect.clues.iter()).all(|clue| clue.fate() == Some(Fate::Unseen)) {
        suspect.doubt(Doubt::PeersUnseen, Confidence::Low);
    } else if suspect.may_follow {
        suspect.doubt(Doubt::Undated, Confidence::Medium);
    }
}

fn hub<'a>(graph: &Graph, node: Node, clues: Clues<'a>) -> Suspect<'a> {
    let is_silent = |clue: &&Clue| clue.fate() == Some(Fate::Unseen) && clue.own.node != node;
    if matches!(node, Node::Unknown(_)) || clues.iter().all(is_silent) {
        return silent(node, clues);
    }
    let direction = one_way(&clues, node).filter(|_| answers_lost(&clues) > 1);
    let reason = direction.map_or(Reason::Unreachable, Reason::OneWay);
    let mut suspect = Suspect::of(reason, &[node], clues);
    weigh(&mut suspect);
    // A link that fails both ways loses the answers to the requests that had just crossed it.
    let is_setting = settings::of_hub(&mut suspect, node);
    if !is_setting && suspect.reason != Reason::Unreachable && answers_lost(&suspect.clues) < MANY {
        suspect.doubt(Doubt::InFlight, Confidence::Medium);
    }
    let (own, firm) = (graph.degree(node), graph.firm_peers(node));
    if firm < 2 && suspect.doubts.is_empty() {
        suspect.doubt(Doubt::Undated, Confidence::Medium);
    }
    // Its neighbours may be the ones that are cut off, if they have lost others too.
    let shared = graph.0[&node]
        .keys()
        .filter(|peer| graph.degree(**peer) > 1);
    let is_shared = 2 * shared.count() >= own;
    if own < MANY && is_shared {
        suspect.doubt(Doubt::Pattern, Confidence::Low);
    } else if (own < MANY && own < graph.paths()) || (own < 2 * MANY && is_shared) {
        suspect.doubt(Doubt::Pattern, Confidence::Medium);
    }
    suspect
}

/// A path with no hub at either end.
fn pair<'a>(census: &Census, nodes @ [one, other]: [Node; 2], clues: Clues<'a>) -> Suspect<'a> {
    if clues.iter().all(|clue| clue.fate() == Some(Fate::Unseen)) {
        let peer = clues[0].peer.map_or(other, |peer| peer.node);
        return silent(peer, clues);
    }
    let is_mismatch = clues.iter().all(|clue| clue.sign == Sign::Mismatch);
    let direction = one_way(&clues, one).filter(|_| one != other);
    let reason = direction.map_or(Reason::Path, Reason::OneWay);
    let mut suspect = Suspect::of(reason, &nodes[usize::from(one == other)..], clues);
    weigh(&mut suspect);
    if census.of_pair(&mut suspect, nodes) {
        return suspect;
    }
    match direction {
        _ if is_mismatch => suspect.reason = Reason::Finding,
        Some(_) if answers_lost(&suspect.clues) < 2 => {
            suspect.doubt(Doubt::InFlight, Confidence::Low)
        }
        Some(_) => suspect.doubt(Doubt::EitherEnd, Confidence::Medium),
        None => suspect.doubt(Doubt::EitherEnd, Confidence::Low),
    }
    suspect
}

/// Takes the clues of a rail, if nearly all the failed paths are on it and no few hosts explain them.
fn rail<'a>(graph: &Graph, hubs: &HashSet<Node>, clues: &mut Clues<'a>) -> Option<Suspect<'a>> {
    let edges = Vec::from_iter(clues.iter().filter(|clue| is_edge(clue)));
    let mut counts = HashMap::<&str, usize>::default();
    for clue in edges.iter().filter(|clue| has_rails(clue.host)) {
        *counts.entry(clue.own.device?).or_default() += 1;
    }
    let (device, count) = counts
        .into_iter()
        .max_by_key(|&(name, count)| (count, name))?;
    let (outer, inner) = graph.touching(hubs);
    let by_hubs = 5 * (outer + inner) >= 4 * graph.paths()
        && (hubs.len() <= 2 || (4 * hubs.len() <= graph.0.len() && 10 * inner <= outer));
    let one_host = graph.firm_elsewhere() == 0 && hubs.iter().any(|hub| graph.firm_peers(*hub) > 1);
    if by_hubs || one_host || graph.paths() <= MANY || 5 * count < 4 * edges.len() {
        return None;
    }
    let on_rail = |clue: &Clue<'a>| {
        let of_path = matches!(clue.fate(), Some(Fate::Listening | Fate::Unseen));
        (of_path && clue.own.device == Some(device)).then_some(())
    };
    let culprit = Culprit {
        device: Some(device.into()),
        ..Culprit::default()
    };
    let clues = take_by(clues, on_rail).remove(&())?;
    let mut suspect = Suspect::new(Reason::Rail, vec![culprit], clues);
    weigh(&mut suspect);
    if graph.firm_elsewhere() < MANY {
        suspect.doubt(Doubt::Undated, Confidence::Medium);
    }
    Some(suspect)
}

/// Whether hubs that were lost at once have lost the same hosts, or are too many for chance.
fn is_group(graph: &Graph, nodes: &HashSet<Node>) -> bool {
    let (outer, inner) = graph.touching(nodes);
    let peers = HashSet::from_iter(nodes.iter().flat_map(|node| graph.0[node].keys()));
    10 * inner <= outer && (nodes.len() >= MANY || peers.len() < outer)
}

/// Joins hubs that were lost together and did not lose each other.
fn join<'a>(graph: &Graph, hubs: Vec<Suspect<'a>>) -> Vec<Suspect<'a>> {
    let is_silent = |hub: &Suspect| hub.reason == Reason::HostSilent;
    let first = (hubs.iter().filter(|hub| !hub.may_follow))
        .map(|hub| hub.start.noticed)
        .min();
    let first = first.or(hubs.first().map(|hub| hub.start.noticed));
    let (mut parts, mut found): (Vec<_>, Vec<_>) = hubs.into_iter().partition(|hub| {
        let in_time = hub.start.agreed && Some(hub.start.time) < first;
        (hub.reason == Reason::Unreachable || is_silent(hub)) && (in_time || !hub.may_follow)
    });
    let nodes = HashSet::from_iter(parts.iter().flat_map(|hub| hub.nodes.clone()));
    if parts.iter().filter(|hub| !is_silent(hub)).count() >= 2 && is_group(graph, &nodes) {
        let least = nodes.iter().map(|node| graph.degree(*node)).min();
        let is_whole = 10 * graph.touching(&nodes).0 >= 9 * graph.paths();
        let mut group = Suspect::merged(Reason::CutOff, parts);
        weigh(&mut group);
        if least < Some(MANY - 1) && !is_whole {
            group.doubt(Doubt::Pattern, Confidence::Low);
        } else if least < Some(MANY) || !is_whole || nodes.len() < MANY - 1 {
            group.doubt(Doubt::Pattern, Confidence::Medium);
        }
        found.push(group);
        return found;
    }

    // The same hosts lose those of one rack at once.
    let silent: Vec<_>;
    (silent, parts) = parts.into_iter().partition(is_silent);
    found.extend(parts);
    for group in simultaneous(silent, AGREEMENT / 4) {
        let each = group.iter().map(|hub| hub.witnesses.first).sum::<usize>();
        let clues = group.iter().flat_map(|hub| &hub.clues);
        let all = HashSet::from_iter(clues.filter(|clue| clue.early).map(|clue| clue.host.id));
        let alike = group.iter().all(|hub| 2 * hub.witnesses.first > all.len());
        match alike && each > all.len() {
            true => found.push(Suspect::merged(Reason::HostSilent, group)),
            false => found.extend(group),
        }
    }
    found
}

/// Takes the clues about paths.
pub fn suspects<'a>(census: &Census, clues: &mut Clues<'a>) -> Vec<Suspect<'a>> {
    let mut graph = Graph::new(clues);
    let mut hubs = graph.hubs();
    let mut found = Vec::from_iter(rail(&graph, &hubs.keys().copied().collect(), clues));
    if !found.is_empty() {
        graph = Graph::new(clues);
        hubs = graph.hubs();
    }

    // A hub also takes what was too late or too doubtful to count towards it.
    let of_hubs = take_by(clues, |clue| {
        let [own, peer] = ends(clue)?.map(|node| Some((*hubs.get(&node)?, node)));
        match clue.sign {
            Sign::Mismatch | Sign::Silence(Fate::Listening | Fate::Unseen) => {
                own.into_iter().chain(peer).min()
            }
            Sign::Silence(Fate::Left(_)) if !clue.firm => peer,
            _ => None,
        }
    });
    let hubs = (of_hubs.into_iter()).map(|((_, node), clues)| hub(&graph, node, clues));
    for group in simultaneous(hubs.collect(), TOGETHER) {
        found.extend(join(&graph, group));
    }

    let of_pairs = take_by(clues, |clue| {
        let [one, other] = ends(clue).filter(|_| is_edge(clue))?;
        Some((
            [one.min(other), one.max(other)],
            clue.sign == Sign::Mismatch,
        ))
    });
    let pairs = (of_pairs.into_iter()).map(|((nodes, _), clues)| pair(census, nodes, clues));
    let (lossy, others): (Vec<_>, Vec<_>) =
        pairs.partition(|pair| pair.reason == Reason::Path && !pair.may_follow);
    found.extend(others);
    if lossy.len() >= MANY {
        let mut fabric = Suspect::merged(Reason::Path, lossy);
        fabric.doubt(Doubt::EitherEnd, Confidence::Low);
        found.push(fabric);
    } else {
        found.extend(lossy);
    }
    found
}
