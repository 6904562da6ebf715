// SPDX-License-Identifier: GPL-2.0

//! A record's cause and advice together, with what the other end's record adds.

use super::{
    advice::{guesses, steps, Guess, Step},
    cause::Cause,
    classify::cause,
};
use crate::model::snapshot::{Class, Facts, Site};

/// A failure of the peer that is recorded this much later than ours did not cause it.
const LATER_NS: u64 = 2_000_000_000;

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Diagnosis {
    pub cause: Cause,
    /// The cause of the other end's record, if that explains this one.
    pub peer_cause: Option<Cause>,
    pub guesses: Vec<Guess>,
    pub next: Vec<Step>,
}

impl Diagnosis {
    /// Diagnoses a record with no regard to its peer's.
    pub fn own(facts: &Facts) -> Self {
        let cause = cause(facts);
        Self {
            guesses: guesses(facts, &cause),
            next: steps(facts, &cause),
            peer_cause: None,
            cause,
        }
    }

    /// Returns the steps that take the record's ID, which holds only while the kernel has it.
    pub fn steps_by_id(&self, facts: &Facts, peer_asked: bool) -> Vec<Step> {
        // Both go by MADs, which iWARP lacks.
        if facts.iwarp || facts.destination().is_none() {
            return Vec::new();
        }
        let id = facts.id;
        let by_id = |step: &Step| match step {
            Step::ProbePath(_) => Some(Step::PingLike { id }),
            Step::ListOnPeer { qpn: Some(_) } if !peer_asked => Some(Step::AskPeer { id }),
            _ => None,
        };
        self.next.iter().filter_map(by_id).collect()
    }
}

/// Returns the peer's cause, if it says more about our failure than `ours` does.
fn explaining_cause(facts: &Facts, ours: &Cause, peer: &Facts) -> Option<Cause> {
    // The end that only heard of the failure has nothing to add.
    let explains = ours.may_start_at_peer()
        && peer.site() != Some(&Site::PeerTerminated)
        && peer.wall_ns.saturating_sub(facts.wall_ns) < LATER_NS;
    explains
        .then(|| cause(peer))
        .filter(|theirs| theirs != ours)
}

/// Diagnoses a record. The cause rests on it alone; the advice may come from its peer's.
pub fn diagnose(facts: &Facts, peer: Option<&Facts>) -> Diagnosis {
    let mut diagnosis = Diagnosis::own(facts);
    let theirs = peer.and_then(|peer| explaining_cause(facts, &diagnosis.cause, peer));
    if let Some((peer, theirs)) = peer.zip(theirs) {
        diagnosis.guesses = guesses(peer, &theirs);
        diagnosis.next = vec![Step::ShowPeerRecord { id: peer.id }];
        diagnosis.peer_cause = Some(theirs);
    }
    if facts.class == Class::Failure && facts.path.source_gone && diagnosis.cause != Cause::LinkDown
    {
        diagnosis.guesses.insert(0, Guess::SourceAddressRemoved);
    }
    diagnosis
}
