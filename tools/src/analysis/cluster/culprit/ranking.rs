// SPDX-License-Identifier: GPL-2.0

//! Which suspects are origins, and which only followed.

use super::{
    clues::{self, Clue, Node, Sign, WINDOW},
    episodes,
    fate::{Fate, ABORT_TIME},
    processes::{exit_of, is_crash, is_crowd},
    settings::Census,
    suspect::{Clues, Suspect, AGREEMENT},
    suspects,
    verdict::{Confidence, Doubt, Reason, Sequel, Verdict},
};
use crate::{
    analysis::{
        cluster::{
            clock::{Certainty, Clocks},
            finding::Finding,
            pairing::Cluster,
        },
        snapshot::gaps,
    },
    model::{
        bundle::contents::Loss,
        cluster::{Host, Ns, Span},
    },
};
use foldhash::HashSet;
use std::cmp::Reverse;

/// A suspect is weighed against so many origins, and an origin has so many alternatives.
const MAX_ORIGINS: usize = 16;
const MAX_ALTERNATIVES: usize = 3;
/// An origin with so many witnesses does not go unseen for a few missing bundles.
const WITNESSES: usize = 5;

struct Origin<'a> {
    suspect: Suspect<'a>,
    followers: Clues<'a>,
    alternatives: Vec<Suspect<'a>>,
    /// Whether a job can have ended of it.
    fatal: bool,
    jobs: HashSet<&'a str>,
}

impl<'a> Origin<'a> {
    fn new(suspect: Suspect<'a>) -> Self {
        Self {
            fatal: suspect.clues.iter().any(|clue| clue.of_process),
            jobs: HashSet::from_iter(suspect.clues.iter().filter_map(|clue| clue.job.as_deref())),
            suspect,
            followers: Vec::new(),
            alternatives: Vec::new(),
        }
    }
}

struct Judge<'a> {
    clocks: &'a Clocks,
    /// The hosts that have a failure in this episode.
    failing: usize,
}

impl Judge<'_> {
    /// Whether a clue can be of a job that an origin ended. One that began later cannot.
    fn reaches(&self, origin: &Origin, clue: &Clue) -> bool {
        let (start, jobs) = (origin.suspect.start, &origin.jobs);
        if (clue.job.as_deref()).is_some_and(|job| !jobs.is_empty() && !jobs.contains(job)) {
            return false;
        }
        clue.born.is_none_or(|born| {
            let (gap, _) = self
                .clocks
                .later(start.moment, clue.host.at(Span::at(born)));
            let slack = match start.agreed && clue.clock.checked {
                true => 0,
                false => WINDOW,
            };
            gap.low <= start.noticed - start.time
                && born + clue.clock.shift <= start.noticed + slack
        })
    }

    fn is_surely_before(&self, one: &Suspect, other: &Suspect) -> bool {
        let (gap, certainty) = self.clocks.later(one.start.moment, other.start.moment);
        gap.low > 0 && certainty == Certainty::Certain
    }

    /// Whether it was the first failure of most hosts, which no clock has a part in.
    fn prevails(&self, one: &Suspect, other: &Suspect) -> bool {
        let first = one.witnesses.first;
        first >= 4 && 2 * first > self.failing && first > 2 * other.witnesses.first
    }

    fn weaken(origin: &mut Suspect) {
        if origin.may_follow {
            let at_most = match origin.start.agreed {
                true => Confidence::Medium,
                false => Confidence::Low,
            };
            origin.doubt(Doubt::Order, at_most);
        }
    }

    /// Adds a suspect to an origin's followers or alternatives, or else gives it back.
    fn place<'a>(&self, origin: &mut Origin<'a>, mut other: Suspect<'a>) -> Option<Suspect<'a>> {
        let (own, theirs) = (origin.suspect.start, other.start);
        let delay: Ns = theirs.time - own.noticed;
        let larger = other.witnesses.first > 2 * origin.suspect.witnesses.first.max(1);
        if !other.clues.iter().any(|clue| self.reaches(origin, clue))
            || (larger && delay > ABORT_TIME)
        {
            return Some(other);
        }
        let prevails = self.prevails(&origin.suspect, &other);
        let later = self.is_surely_before(&origin.suspect, &other);
        let dated = own.agreed && theirs.agreed && theirs.time - own.time > AGREEMENT / 2;
        let only_late = other.witnesses.hosts > 0 && other.witnesses.first == 0 && !theirs.agreed;
        if delay > 0 || only_late || (prevails && !theirs.agreed) {
            let outweighs = own.agreed
                && origin.suspect.witnesses.first >= (2 * other.witnesses.first + 1).max(3);
            let ending = |one: &Suspect| exit_of(one).map(|exit| exit.ended);
            let by_launcher =
                is_crowd(&other) || ending(&other).is_some_and(|how| how.is_on_request());
            let crashed = ending(&origin.suspect).is_some_and(|how| is_crash(&how));
            let usual = (own.agreed || crashed) && by_launcher;
            if (larger && !usual)
                || !(usual || later || dated || prevails || outweighs || only_late)
            {
                Self::weaken(&mut origin.suspect);
            }
            origin.followers.extend(other.clues);
            return None;
        }

        // It began before the job can have known of the origin, unless a clock is wrong.
        let sure = later || self.is_surely_before(&other, &origin.suspect);
        if !prevails {
            Self::weaken(&mut origin.suspect);
        }
        if theirs.agreed || sure {
            if origin.suspect.may_follow || !sure {
                other.doubt(Doubt::Order, Confidence::Medium);
            }
            return Some(other);
        }
        other.doubt(Doubt::Order, Confidence::Low);
        if origin.suspect.may_follow && origin.suspect.witnesses.first < WITNESSES {
            origin.suspect.doubt(Doubt::Order, Confidence::Low);
        }
        match origin.alternatives.len() < MAX_ALTERNATIVES {
            true => origin.alternatives.push(other),
            false => origin.followers.extend(other.clues),
        }
        None
    }
}

fn lost_records(host: &Host) -> bool {
    let mut losses = host.latest.iter().flat_map(|bundle| &bundle.losses);
    losses.any(|loss| match loss {
        Loss::Records(status) => !gaps(status).is_empty(),
        Loss::DamagedRecords { .. } => true,
        _ => false,
    })
}

/// Doubts an origin that may only be the first that can be seen.
fn check_view(origin: &mut Origin) {
    let Origin {
        suspect, followers, ..
    } = origin;
    let whole = (suspect.clues.iter()).filter(|clue| clue.early && !lost_records(clue.host));
    let whole = HashSet::from_iter(whole.map(|clue| clue.host.id)).len();
    let is_earlier = |clue: &&Clue| clue.clock.checked && clue.time() < suspect.start.time;
    let is_unseen = |clue: &&Clue| {
        clue.peer.is_some_and(|peer| {
            matches!(peer.node, Node::Unknown(_)) && !suspect.nodes.contains(&peer.node)
        })
    };
    let lossy = suspect
        .clues
        .iter()
        .chain(&*followers)
        .any(|clue| lost_records(clue.host));
    let (earlier, unseen) = (
        followers.iter().any(is_earlier),
        followers.iter().any(is_unseen),
    );
    let gave_up = exit_of(suspect).is_some_and(|exit| exit.ended.is_own_failure());
    if gave_up && (suspect.clues.iter()).any(|clue| clue.is_exit() && lost_records(clue.host)) {
        suspect.doubt(Doubt::LostRecords, Confidence::Low);
    }
    if earlier {
        suspect.doubt(Doubt::Order, Confidence::Medium);
    }
    if lossy && whole < WITNESSES {
        suspect.doubt(Doubt::LostRecords, Confidence::Medium);
    }
    if unseen && whole < WITNESSES {
        suspect.doubt(Doubt::MissingBundles, Confidence::Medium);
    }
}

fn origins<'a>(clocks: &Clocks, census: &Census, episode: &'a [Clue<'a>]) -> Vec<Origin<'a>> {
    let (mut suspects, results) = suspects::of(census, episode);
    let failing = HashSet::from_iter(episode.iter().map(|clue| clue.host.id)).len();
    let judge = Judge { clocks, failing };
    suspects.sort_by_key(|one| {
        let only_late = one.witnesses.hosts > 0 && one.witnesses.first == 0;
        let crashed = exit_of(one).is_some_and(|exit| is_crash(&exit.ended));
        let doubts = [is_crowd(one), !crashed, only_late, !one.start.agreed];
        (one.may_follow, doubts, one.start.time)
    });

    let (mut origins, mut fatal) = (Vec::<Origin>::new(), Vec::new());
    for suspect in suspects {
        let rest = match suspect.may_follow {
            true => (fatal.iter()).try_fold(suspect, |one, &at| judge.place(&mut origins[at], one)),
            false => Some(suspect),
        };
        if let Some(origin) = rest.map(Origin::new) {
            if origin.fatal && fatal.len() < MAX_ORIGINS {
                fatal.push(origins.len());
            }
            origins.push(origin);
        }
    }

    fatal.sort_by_key(|&at| Reverse(origins[at].suspect.clues.len()));
    let mut orphans = Vec::new();
    for clue in results {
        match fatal.iter().find(|&&at| judge.reaches(&origins[at], clue)) {
            Some(&at) => origins[at].followers.push(clue),
            None => orphans.push(clue),
        }
    }
    let doubtful = origins.iter_mut().filter(|one| one.suspect.may_follow);
    doubtful.for_each(check_view);
    if let Some(first) = orphans.first() {
        let mut suspect = Suspect::of(Reason::Finding, &[first.own.node], orphans);
        let doubt = match suspect.clues[0].is_unrecorded() {
            true => Doubt::Unrecorded,
            false => Doubt::Order,
        };
        suspect.doubt(doubt, Confidence::Low);
        origins.push(Origin::new(suspect));
    }
    // What brought a job down comes before a stray failure, however clear that is.
    origins.sort_by_key(|one| {
        let size = (one.suspect.clues.len() + one.followers.len()).ilog(4);
        (
            is_crowd(&one.suspect),
            one.suspect.confidence != Confidence::High || one.suspect.witnesses.first < 2,
            Reverse(size),
            Reverse(one.suspect.confidence),
            one.suspect.start.time,
        )
    });
    origins
}

fn sequel(clue: &Clue) -> Sequel {
    match clue.sign {
        Sign::Silence(Fate::Aborted | Fate::Left(_)) => Sequel::PeerAborted,
        Sign::Silence(Fate::Unseen | Fate::Rebooted) => Sequel::PeerUnseen,
        Sign::Exit { .. } => Sequel::Ended,
        _ => Sequel::Later,
    }
}

/// `taken` marks the findings that are of a verdict, since one with two failed ends has two clues.
fn verdict(mut suspect: Suspect, alternative: bool, taken: &mut [bool]) -> Option<Verdict> {
    let start = suspect.start.time;
    let is_local = matches!(suspect.reason, Reason::ProcessStopped | Reason::Finding);
    (suspect.clues).sort_by_key(|clue| {
        let own = is_local && suspect.nodes.binary_search(&clue.own.node).is_ok();
        let is_odd = !is_local && clue.time() < start;
        (!clue.is_exit(), !own, is_odd, !clue.firm, clue.finding)
    });
    let findings = suspect.clues.iter().map(|clue| clue.finding);
    let findings = Vec::from_iter(findings.filter(|&at| !std::mem::replace(&mut taken[at], true)));
    suspect.doubts.sort();
    (!findings.is_empty()).then_some(Verdict {
        reason: suspect.reason,
        confidence: suspect.confidence,
        culprits: suspect.culprits,
        time: start,
        findings,
        followers: Vec::new(),
        witnesses: suspect.witnesses,
        doubts: suspect.doubts,
        alternative,
    })
}

/// Returns the verdicts on some findings, the likeliest first.
pub fn verdicts(cluster: &Cluster, findings: &[Finding]) -> Vec<Verdict> {
    let episodes = episodes::split(clues::all(cluster, findings));
    let census = Census::new(cluster.hosts);
    let origins = (episodes.iter()).flat_map(|episode| origins(&cluster.clocks, &census, episode));

    let (mut taken, mut groups) = (vec![false; findings.len()], Vec::new());
    for origin in origins {
        let others = origin.alternatives.into_iter();
        let all = [origin.suspect].into_iter().chain(others);
        let mut group = Vec::new();
        for suspect in all {
            group.extend(verdict(suspect, !group.is_empty(), &mut taken));
        }
        groups.push((group, origin.followers));
    }
    let (mut kept, mut followers) = (Vec::new(), Vec::new());
    for (mut group, clues) in groups {
        followers.extend(clues);
        if let Some(first) = group.first_mut() {
            let new = (followers.drain(..))
                .filter(|clue: &&Clue| !std::mem::replace(&mut taken[clue.finding], true));
            first.followers = new.map(|clue| (clue.finding, sequel(clue))).collect();
            first.followers.sort_unstable();
            kept.append(&mut group);
        }
    }
    if let Some(last) = kept.last_mut() {
        let rest = followers
            .iter()
            .filter(|clue| !std::mem::replace(&mut taken[clue.finding], true));
        last.followers
            .extend(rest.map(|clue| (clue.finding, sequel(clue))));
    }
    kept
}
