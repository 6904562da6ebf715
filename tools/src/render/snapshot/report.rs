// SPDX-License-Identifier: GPL-2.0

//! What is to be shown of one record.

use super::{advice, answer::Reply, verdict::verdict};
use crate::{
    analysis::snapshot::{diagnose, Diagnosis, Peers, Timeline},
    model::snapshot::{Facts, Record},
    render::words::{clock_step, optional},
};

/// A record, and what the tool makes of it. It serializes as the record's JSON.
pub struct Report<'a> {
    pub(super) record: &'a Record,
    pub(super) peer: Option<&'a Facts>,
    pub(super) diagnosis: Diagnosis,
    /// `None` if there was no ring to look into.
    pub(super) events: Option<Vec<String>>,
    /// Whether the JSON has the evidence and the advice.
    pub(super) full: bool,
    /// Whether the record is the kernel's, and not from a file.
    live: bool,
    /// What the other end said, if it was asked.
    pub(super) reply: Option<&'a Reply>,
}

impl<'a> Report<'a> {
    pub fn new(record: &'a Record, peers: &Peers<'a>) -> Self {
        let peer = peers.of(&record.facts);
        Self {
            record,
            peer,
            diagnosis: diagnose(&record.facts, peer),
            events: record.facts.events.clone(),
            full: false,
            live: false,
            reply: None,
        }
    }

    /// Marks the record as the kernel's, and adds its lines from the ring, if there is one.
    pub fn live(self, timeline: Option<&Timeline>) -> Self {
        Self {
            events: timeline.map(|timeline| timeline.of(&self.record.facts)),
            live: true,
            ..self
        }
    }

    pub fn with_reply(self, reply: Option<&'a Reply>) -> Self {
        Self { reply, ..self }
    }

    pub fn in_full(self) -> Self {
        Self { full: true, ..self }
    }

    /// The verdict, followed by the other end's if that explains it.
    pub(super) fn explanation(&self) -> String {
        let facts = &self.record.facts;
        let ours = verdict(facts, &self.diagnosis.cause);
        let step = facts.clock_step_ns.map(clock_step);
        let step = optional(
            " Since then ",
            step,
            ", and its time is given by the new one.",
        );
        let both = match self.peer.zip(self.diagnosis.peer_cause.as_ref()) {
            Some((peer, cause)) => format!(
                "{}; its own record ({}) says: {}",
                ours.trim_end_matches('.'),
                peer.id,
                verdict(peer, cause)
            ),
            None => ours,
        };
        both + &step
    }

    pub(super) fn guesses(&self) -> Vec<String> {
        self.diagnosis.guesses.iter().map(advice::guess).collect()
    }

    pub(super) fn next(&self) -> Vec<String> {
        let by_id = match self.live {
            true => (self.diagnosis).steps_by_id(&self.record.facts, self.reply.is_some()),
            false => Vec::new(),
        };
        let steps = self.diagnosis.next.iter().chain(&by_id);
        steps.map(advice::step).collect()
    }
}
