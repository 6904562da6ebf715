// SPDX-License-Identifier: GPL-2.0

//! Processes that ended, stopped or closed their QPs while their peers still used those.

use super::{
    clues::{awaited, Clue, Node, Sign},
    fate::Fate,
    suspect::{take_by, Clues, Suspect},
    verdict::{Confidence, Doubt, Reason},
};
use crate::model::{
    cluster::{Ns, SECOND},
    history::{Ending, Exit},
};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

/// So many processes that end alike and at once were ended together.
const CROWD: usize = 5;
/// A launcher takes at least this long to hear of one rank's end and to end the others.
const REACTION: Ns = SECOND / 20;

/// Whether no launcher ends a process in this way.
pub fn is_crash(ending: &Ending) -> bool {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    ending.oom || matches!(ending.signal, Some(SIGBUS | SIGFPE | SIGILL | SIGSEGV))
}

/// Returns the exit that a suspect is about, or the first of a crowd's.
pub fn exit_of<'a>(suspect: &Suspect<'a>) -> Option<&'a Exit> {
    let mut exits = suspect.clues.iter().filter(|clue| clue.is_exit());
    exits.next()?.exit
}

pub fn is_crowd(suspect: &Suspect) -> bool {
    suspect.doubts.contains(&Doubt::Crowd)
}

fn identity(exit: &Exit) -> (u64, u32) {
    (exit.ended.time_ns, exit.process.pid)
}

/// Joins the exits that came at once, and leaves those that came before them.
fn crowd(mut alike: Vec<Suspect>) -> Vec<Suspect> {
    let time = |one: &Suspect| {
        let mut exits = one.clues.iter().filter(|clue| clue.is_exit());
        exits.next().map_or(one.start.time, |clue| clue.time())
    };
    if alike.len() < CROWD {
        return alike;
    }
    alike.sort_by_cached_key(time);
    let [low, high] = [1, 3].map(|quarter| time(&alike[alike.len() * quarter / 4]));
    let first = alike.partition_point(|one| time(one) < low - 2 * (high - low) - REACTION);
    if high - low <= 10 * SECOND {
        let mut all = Suspect::merged(Reason::ProcessDied, alike.split_off(first));
        let crashed = exit_of(&all).is_some_and(|exit| is_crash(&exit.ended));
        match crashed {
            true => all.doubt(Doubt::Crowd, Confidence::Medium),
            false => all.doubt(Doubt::Crowd, Confidence::Low),
        }
        alike.push(all);
    }
    alike
}

/// Takes each exit that no failure on its host came before, with the failures towards its QPs.
pub fn died<'a>(clues: &mut Clues<'a>) -> Vec<Suspect<'a>> {
    let (mut exits, mut first) = (HashSet::default(), HashMap::default());
    for clue in clues.iter().filter(|clue| clue.is_exit() && clue.early) {
        let key = (clue.own.node, clue.exit.map(identity));
        exits.insert(key);
        first.entry(key.0).or_insert(key);
    }
    let groups = take_by(clues, |clue| {
        let node = match clue.sign {
            Sign::Exit { .. } => clue.own.node,
            Sign::Silence(Fate::Left(_)) => clue.peer?.node,
            _ => return None,
        };
        match clue.exit {
            Some(exit) => exits.get(&(node, Some(identity(exit)))).copied(),
            // Its time is of a wrong clock, or it would have been matched.
            None => first.get(&node).copied().filter(|_| !clue.firm),
        }
    });

    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for ((node, _), clues) in groups {
        let mut suspect = Suspect::of(Reason::ProcessDied, &[node], clues);
        let Some(Exit { ended, .. }) = exit_of(&suspect) else {
            continue;
        };
        suspect.may_follow = !ended.oom;
        if ended.is_on_request() {
            suspect.doubt(Doubt::Requested, Confidence::Medium);
        }
        let unseen = |clue: &&Clue| clue.sign == Sign::Exit { peers_seen: false };
        if suspect.clues.iter().any(unseen) && !is_crash(ended) && suspect.witnesses.first < CROWD {
            suspect.doubt(Doubt::MissingBundles, Confidence::Medium);
        }
        let key = (
            suspect.clues[0].job.clone(),
            ended.signal,
            ended.code,
            ended.oom,
        );
        alike.entry(key).or_default().push(suspect);
    }
    alike.into_values().flat_map(crowd).collect()
}

/// Takes each stopped process, with the sends that wait for it.
pub fn stopped<'a>(clues: &mut Clues<'a>) -> Vec<Suspect<'a>> {
    let node = |clue: &Clue| match clue.sign {
        Sign::Stopped(node) => Some(node),
        _ => None,
    };
    let is_own = |clue: &&Clue| node(clue) == Some(clue.own.node);
    let stopped = awaited(clues.iter().copied().filter(is_own));
    let groups = take_by(clues, |clue| {
        let peer = clue.waits_for().filter(|peer| stopped.contains(peer));
        node(clue).or(peer.map(|peer| peer.0))
    });
    let suspect = |(node, clues)| Suspect::of(Reason::ProcessStopped, &[node], clues);
    let each = Vec::from_iter(groups.into_iter().map(suspect));
    match each.len() >= CROWD {
        true => vec![Suspect::merged(Reason::ProcessStopped, each)],
        false => each,
    }
}

/// Takes the clues about hosts whose QPs went. With `clear`, only where most clues say so.
pub fn closed<'a>(clues: &mut Clues<'a>, clear: bool) -> impl Iterator<Item = Suspect<'a>> {
    let mut balance = HashMap::<Node, isize>::default();
    for clue in clues.iter() {
        match (clue.fate(), clue.peer) {
            (Some(Fate::Left(_)), Some(peer)) => *balance.entry(peer.node).or_default() += 1,
            (Some(Fate::Listening), _) if clear => {
                (clue.places()).for_each(|place| *balance.entry(place.node).or_default() -= 1);
            }
            _ => {}
        }
    }
    let groups = take_by(clues, |clue| {
        let fate = clue.fate()?;
        let fits = matches!(fate, Fate::Left(_)) || (fate == Fate::Listening && !clue.firm);
        Some(clue.peer?.node).filter(|node| fits && balance.get(node).is_some_and(|&sum| sum > 0))
    });
    groups.into_iter().map(|(node, clues)| {
        let mut suspect = Suspect::of(Reason::QpsClosed, &[node], clues);
        suspect.may_follow = true;
        match (suspect.witnesses.proven, suspect.witnesses.first) {
            (0, ..2) if !suspect.start.agreed => suspect.doubt(Doubt::Undated, Confidence::Low),
            (0, _) => suspect.doubt(Doubt::Undated, Confidence::Medium),
            _ => {}
        }
        suspect
    })
}
