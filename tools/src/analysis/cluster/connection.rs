// SPDX-License-Identifier: GPL-2.0

//! A QP that failed or is stuck, together with its other end.

use super::{
    clock::{Certainty, Clocks},
    compare::{self, Disagreement, Side},
    ends::{Condition, EndState, OtherEnd, SeenEnd, Trace, UnseenEnd},
    order::{self, Ending, Order, Sequence},
    pairing::{Cluster, Pairing, Reciprocity},
    root_cause::{RootCause, Surroundings},
    suggestions::{self, Suggestion},
};
use crate::{
    analysis::snapshot::{is_teardown_race, Cause, Diagnosis, Guess, Step},
    model::{
        cluster::{End, Life, Ns, Span},
        snapshot::{Class, Facts},
        verbs::QpState,
    },
};
use foldhash::HashSet;
use std::ptr;

pub struct Connection<'a> {
    /// Of two ends that failed, the one that did so first.
    pub ours: SeenEnd<'a>,
    /// When ours failed, on its host's clock.
    pub failed: Span,
    pub theirs: Option<OtherEnd<'a>>,
    pub order: Option<Order>,
    /// Whether the other end was closed only after ours had failed.
    pub outlived: bool,
    pub root_causes: Vec<RootCause<'a>>,
    pub disagreements: Vec<Disagreement<'a>>,
    pub suggestions: Vec<Suggestion<'a>>,
    pub next: Vec<NextStep>,
}

/// Something to do on our end's host.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum NextStep {
    /// There is no snapshot: load ib_qpsnap for the next failure.
    LoadRecorder,
    /// Our record's own cause calls for it.
    OfCause(Step),
    ShowRecord {
        id: u64,
    },
}

pub fn all<'a>(cluster: &Cluster<'a>) -> Vec<Connection<'a>> {
    let (mut found, mut shown) = (Vec::new(), HashSet::<*const Life>::default());
    // Those with a record come first, since only they can name their peers.
    for recorded in [true, false] {
        for ours in (cluster.ends()).filter(|end| end.life.trouble().is_some() == recorded) {
            let Some(failed) = ours.life.failed().filter(|_| shown.insert(ours.life)) else {
                continue;
            };
            let peer = cluster.peer(ours);
            let joined = peer.filter(|peer| peer.reciprocity != Reciprocity::Elsewhere);
            shown.extend(joined.map(|peer| ptr::from_ref(peer.end.life)));
            found.push(match peer {
                Some(peer) => Connection::led_by_first(&cluster.clocks, ours, failed, peer),
                None => Connection::unpaired(cluster, ours, failed),
            });
        }
    }
    found.retain(|connection| !connection.is_teardown_race());
    found
}

/// When the retries began, or else when the QP failed.
fn onset(life: &Life, facts: &Facts, failed: Span) -> Span {
    (facts.stall.as_ref()).map_or(failed, |stall| {
        Span::at(life.time(facts.time_ns) - Ns::from(stall.for_ns))
    })
}

impl<'a> Connection<'a> {
    fn new(end: End<'a>, failed: Span) -> Self {
        let ours = SeenEnd::of(end);
        // An interface that goes down takes its addresses along.
        let link_down = matches!(ours.condition, Condition::Troubled(_, Cause::LinkDown));
        let source = end
            .life
            .facts()
            .and_then(|facts| facts.path.source.as_deref());
        let change = (source.filter(|_| !link_down))
            .and_then(|source| suggestions::gid_change(end, source, failed.high));
        Self {
            ours,
            failed,
            theirs: None,
            order: None,
            outlived: false,
            root_causes: Vec::new(),
            disagreements: Vec::new(),
            suggestions: Vec::from_iter(change),
            next: Vec::new(),
        }
    }

    fn unpaired(cluster: &Cluster<'a>, ours: End<'a>, failed: Span) -> Self {
        let mut connection = Self::new(ours, failed);
        connection.theirs = UnseenEnd::peer_of(cluster, ours).map(OtherEnd::Unseen);
        let rebooted = |theirs: &OtherEnd| matches!(theirs, OtherEnd::Unseen(end) if end.trace == Trace::Rebooted);
        if connection.theirs.as_ref().is_some_and(rebooted) {
            return connection;
        }
        if connection.peer_state() == Some(EndState::Gone) {
            connection.order = Some(Order::unknown(Sequence::PeerGoneUndated));
        }
        connection.add_advice(false);
        connection
    }

    /// Whether nothing failed but by the order in which our owner tore down.
    fn is_teardown_race(&self) -> bool {
        let life = self.ours.end.life;
        // A QP that is being destroyed gets no snapshot, but can still refuse a request.
        let is_race =
            (life.trouble()).map_or_else(|| life.refused_once_disconnected(), is_teardown_race);
        is_race && self.peer_state() != Some(EndState::Failed)
    }

    /// The end that failed first leads, so that its cause is the finding's.
    fn led_by_first(clocks: &Clocks, ours: End<'a>, failed: Span, peer: Pairing<'a>) -> Self {
        let order = order::of(clocks, ours, failed, peer);
        let peer_leads = order.first() == Some(Side::Theirs)
            && peer.reciprocity == Reciprocity::Mutual
            && peer.end.life.trouble().is_some();
        match peer.end.life.failed().filter(|_| peer_leads) {
            Some(failed) => {
                let back = Pairing { end: ours, ..peer };
                let order = order::of(clocks, peer.end, failed, back);
                Self::paired(clocks, peer.end, failed, back, order)
            }
            None => Self::paired(clocks, ours, failed, peer, order),
        }
    }

    fn paired(
        clocks: &Clocks,
        ours: End<'a>,
        failed: Span,
        peer: Pairing<'a>,
        order: Order,
    ) -> Self {
        let (mut connection, theirs) = (Self::new(ours, failed), SeenEnd::of(peer.end));
        let listening = connection.compare(clocks, &theirs, peer.reciprocity);
        connection.theirs = Some(OtherEnd::Seen(theirs, Certainty::of(peer.firm)));
        connection.outlived = matches!(
            order.sequence,
            Sequence::OursFirst {
                peer: Ending::Closed(_),
                ..
            }
        );
        connection.order = Some(order);
        connection.add_advice(listening);
        connection
    }

    /// Adds what the hosts show, and takes back the guesses that this settles.
    pub(super) fn add_root_causes(&mut self, surroundings: &Surroundings<'a, '_>) {
        let gone = (self.disagreements.iter()).any(Disagreement::is_decisive);
        let theirs = self.theirs.as_ref();
        self.root_causes = surroundings.root_causes(&self.ours, self.failed, theirs, gone);
        if self.root_causes.iter().any(RootCause::is_decisive) {
            self.suggestions.retain(Suggestion::is_decisive);
            (self.next).retain(|step| matches!(step, NextStep::ShowRecord { .. }));
        }
    }

    fn peer_state(&self) -> Option<EndState> {
        self.theirs.as_ref().map(OtherEnd::state)
    }

    /// Adds what the other end shows. Returns whether that end was there to answer.
    fn compare(&mut self, clocks: &Clocks, peer: &SeenEnd<'a>, reciprocity: Reciprocity) -> bool {
        let (ours, theirs) = (self.ours.end, peer.end);
        let Some(facts) = ours.life.facts() else {
            return false;
        };
        let began = ours.host.at(onset(ours.life, facts, self.failed));
        let since_onset = |time| clocks.later(began, theirs.host.at(time)).0;

        let address = facts.path.destination.as_deref().unwrap_or_default();
        let failed_there = clocks.translated(ours.host.id, theirs.host.id, self.failed.high);
        (self.suggestions).extend(suggestions::gid_change(theirs, address, failed_there));

        let stopped = theirs.life.failed();
        let closed = theirs.life.closed().filter(|_| stopped.is_none());
        let gap = stopped
            .or(closed.map(|(time, _)| Span::at(time)))
            .map(since_onset);
        if let Some((_, how)) = closed.filter(|_| gap.is_some_and(|gap| gap.high < 0)) {
            self.disagreements.push(Disagreement::Gone(how));
        }
        // One that is stuck, or fails for the same silence, was still listening.
        let also_unheard = (theirs.life.trouble()).is_some_and(|facts| facts.stall.is_some());
        let listening = gap.is_none_or(|gap| gap.low > 0) || also_unheard;

        let Some(their_facts) = theirs.life.facts() else {
            return listening;
        };
        let both = [facts, their_facts];
        if reciprocity == Reciprocity::Elsewhere {
            self.disagreements.push(compare::elsewhere(both));
            return false;
        }
        let state = their_facts.state.as_ref().filter(|_| closed.is_none());
        if let Some(state @ (QpState::Reset | QpState::Init)) = state {
            self.disagreements.push(Disagreement::State(state));
            return false;
        }
        let interface_mtus = [ours, theirs].map(End::interface_mtu);
        (self.disagreements).extend(compare::settings(both, interface_mtus));

        // A receiver that was inspected earlier may have moved on since.
        let settled = since_onset(Span::at(theirs.life.time(their_facts.time_ns))).low > 0;
        let comparable = settled || (stopped.is_none() && facts.sq.is_none());
        if self.ours.condition.is_unanswered() && comparable {
            match compare::psn(both, Side::Ours) {
                Some(disagreement) => self.disagreements.push(disagreement),
                None if listening => self.suggestions.extend(suggestions::direction(both)),
                None => {}
            }
        }
        if peer.condition.is_unanswered() && !settled {
            self.disagreements.extend(compare::psn(both, Side::Theirs));
        }
        listening
    }

    /// Adds the guesses and the next steps that the facts at hand leave open.
    fn add_advice(&mut self, peer_listening: bool) {
        let end = self.ours.end;
        let Some(facts) = end.life.trouble() else {
            return self.next.push(NextStep::LoadRecorder);
        };
        let decided = self.disagreements.iter().any(Disagreement::is_decisive)
            || self.suggestions.iter().any(Suggestion::is_decisive);
        let peer_first = self.order.as_ref().and_then(Order::first) == Some(Side::Theirs);
        if decided || (peer_first && !peer_listening) {
            return;
        }

        let Diagnosis {
            cause,
            guesses,
            next,
            ..
        } = Diagnosis::own(facts);
        if cause.is_unanswered() {
            self.suggestions.extend(suggestions::path(end, facts));
        }
        if self.disagreements.is_empty() {
            let path_suspected = self.suggestions.iter().any(Suggestion::is_testable);
            let open = guesses.into_iter().filter(|guess| match guess {
                Guess::PeerGone => !peer_listening,
                Guess::PathLost => !path_suspected,
                _ => true,
            });
            self.suggestions.extend(open.map(Suggestion::Guess));
        }

        let peer_unknown = self.peer_state() == Some(EndState::Unknown);
        let steps = next
            .into_iter()
            .filter(|step| peer_unknown || !step.is_on_peer());
        self.next.extend(steps.map(NextStep::OfCause));
        if end.host.is_only_logged() {
            self.next.push(NextStep::LoadRecorder);
        }
        if end.host.holds(facts) && matches!(facts.class, Class::Failure | Class::Stall) {
            self.next.push(NextStep::ShowRecord { id: facts.id });
        }
    }
}
