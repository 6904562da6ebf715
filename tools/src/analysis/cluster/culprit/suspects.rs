// SPDX-License-Identifier: GPL-2.0

//! Grouping the clues of an episode by what they point at, the most direct evidence first.

use super::{
    clues::{awaited, Clue, Node, Place, Sign},
    fate::Fate,
    paths::{self, has_rails, TOGETHER},
    processes,
    settings::Census,
    suspect::{common, simultaneous, take_by, Clues, Suspect},
    verdict::{Confidence, Culprit, Doubt, Reason},
};
use crate::analysis::{cluster::finding::FindingCause, snapshot::Cause};
use foldhash::HashSet;
use std::collections::BTreeMap;

/// The same on so many hosts is one matter.
const SEVERAL: usize = 3;

fn port(place: Place) -> (Node, Option<&str>) {
    (place.node, place.device)
}

fn ports_down<'a>(clues: &mut Clues<'a>) -> Vec<Suspect<'a>> {
    let down = |clue: &Clue<'a>| match clue.fate()? {
        Fate::OwnPortDown => Some(port(clue.own)),
        Fate::PeerPortDown => clue.peer.map(port),
        _ => None,
    };
    let harmful = HashSet::from_iter(clues.iter().filter_map(|clue| down(clue)));
    let groups = take_by(clues, |clue| match clue.sign {
        Sign::PortDown => Some(port(clue.own)),
        // A wrong clock hides that the port was down at the time.
        Sign::Silence(fate) if fate == Fate::Listening || (clue.early && !clue.firm) => {
            down(clue).or_else(|| clue.places().map(port).find(|port| harmful.contains(port)))
        }
        _ => down(clue),
    });
    let each = (groups.into_iter())
        .map(|((node, _), clues)| Suspect::of(Reason::PortDown, &[node], clues));

    let mut found = Vec::new();
    for group in simultaneous(each.collect(), TOGETHER) {
        if group.len() < SEVERAL {
            found.extend(group);
            continue;
        }
        let mut all = Suspect::merged(Reason::PortDown, group);
        let device = common(all.culprits.iter().map(|culprit| culprit.device.clone())).flatten();
        if device.is_some() && all.clues.iter().all(|clue| has_rails(clue.host)) {
            let culprit = Culprit {
                device,
                ..Culprit::default()
            };
            all = Suspect::new(Reason::Rail, vec![culprit], all.clues);
        }
        found.push(all);
    }
    found
}

fn rebooted<'a>(clues: &mut Clues<'a>) -> impl Iterator<Item = Suspect<'a>> {
    let groups = take_by(clues, |clue| {
        Some(
            clue.peer
                .filter(|_| clue.fate() == Some(Fate::Rebooted))?
                .node,
        )
    });
    groups.into_iter().map(|(node, clues)| {
        let mut suspect = Suspect::of(Reason::Rebooted, &[node], clues);
        // Someone may have rebooted it after the job had failed.
        suspect.may_follow = true;
        if suspect.witnesses.proven == 0 {
            suspect.doubt(Doubt::BootOrClock, Confidence::Medium);
        }
        if suspect.witnesses.first < 2 {
            suspect.doubt(Doubt::OneWitness, Confidence::Medium);
        }
        suspect
    })
}

fn faults<'a>(clues: &mut Clues<'a>) -> Vec<Suspect<'a>> {
    let idle = FindingCause::Recorded(&Cause::CompletionsNotPolled);
    let idlers = awaited((clues.iter().copied()).filter(|clue| clue.cause() == Some(idle)));
    let groups = take_by(clues, |clue| match clue.sign {
        Sign::Fault { blamed, .. }
            if clue.waits_for().is_some_and(|peer| idlers.contains(&peer)) =>
        {
            Some((idle.to_string(), false, blamed))
        }
        Sign::Fault {
            may_follow: true, ..
        } if !clue.early || clue.is_unrecorded() => None,
        Sign::Fault {
            cause,
            blamed,
            may_follow,
        } => Some((cause.to_string(), may_follow, blamed)),
        _ => None,
    });
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for ((cause, may_follow, blamed), clues) in groups {
        let mut suspect = Suspect::of(Reason::Finding, &[blamed], clues);
        let may_follow = may_follow || suspect.witnesses.proven == 0;
        suspect.may_follow = may_follow;
        if suspect.witnesses.proven == 0 {
            suspect.doubt(Doubt::Unpaired, Confidence::Medium);
        }
        let cause_of_first = suspect.clues[0].cause();
        if let Some(FindingCause::Loss(_) | FindingCause::MadTimeout) = cause_of_first {
            suspect.doubt(Doubt::EitherEnd, Confidence::Medium);
        }
        // Its own host has no record that says why.
        if suspect.witnesses.hosts == suspect.clues.len() && suspect.witnesses.first < 2 {
            suspect.doubt(Doubt::OneWitness, Confidence::Medium);
        }
        by_cause
            .entry((cause, may_follow))
            .or_default()
            .push(suspect);
    }
    let mut found = Vec::new();
    for ((_, may_follow), same) in by_cause {
        let weakest = same.iter().min_by_key(|one| one.confidence);
        match weakest.filter(|_| same.len() >= SEVERAL && !may_follow) {
            Some(weakest) => found.push(Suspect {
                confidence: weakest.confidence,
                doubts: weakest.doubts.clone(),
                ..Suspect::merged(Reason::Finding, same)
            }),
            None => found.extend(same),
        }
    }
    found
}

/// Returns the suspects, and the clues that can only be results of one.
pub fn of<'a>(census: &Census, episode: &'a [Clue<'a>]) -> (Vec<Suspect<'a>>, Clues<'a>) {
    let mut clues = Vec::from_iter(episode);
    let mut found = ports_down(&mut clues);
    found.extend(rebooted(&mut clues));
    found.extend(processes::died(&mut clues));
    found.extend(processes::stopped(&mut clues));
    found.extend(processes::closed(&mut clues, true));
    found.extend(paths::suspects(census, &mut clues));
    found.extend(processes::closed(&mut clues, false));
    found.extend(faults(&mut clues));
    (found, clues)
}
