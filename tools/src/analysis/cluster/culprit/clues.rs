// SPDX-License-Identifier: GPL-2.0

//! What each finding points at.

use super::{
    fate::{timed_out, Fate, History, Silence},
    verdict::{Address, Direction},
};
use crate::{
    analysis::{
        cluster::{
            clock::{Certainty, Clocks},
            compare::Disagreement,
            connection::Connection,
            ends::{Condition, OtherEnd, SeenEnd},
            finding::{Finding, FindingCause, Kind},
            incidents::Incident,
            pairing::Cluster,
            suggestions::Suggestion,
        },
        snapshot::Cause,
    },
    model::{
        cluster::{End, Host, HostId, Ns, SECOND},
        snapshot::KeyFault,
    },
};

/// Failures further apart are not related. NCCL's watchdog waits for ten minutes.
pub const WINDOW: Ns = 900 * SECOND;
/// What begins this soon after a host's first failure is no result of it.
const AT_ONCE: Ns = SECOND;

/// A host, or an address that no host is known to have.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Node {
    Host(HostId),
    Unknown(Address),
}

/// One side of a clue.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub node: Node,
    /// As the ring names it.
    pub device: Option<&'a str>,
    pub address: Option<Address>,
    pub end: Option<End<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign<'a> {
    /// The peer did not answer.
    Silence(Fate),
    /// The two ends' settings do not fit each other.
    Mismatch,
    PortDown,
    /// The finding has a cause of its own, which lies with `blamed`.
    Fault {
        cause: FindingCause<'a>,
        blamed: Node,
        /// Whether a job that is being torn down has such failures too.
        may_follow: bool,
    },
}

/// A host's clock at about one time.
#[derive(Clone, Copy)]
pub struct Clock {
    pub host: HostId,
    /// What makes its times the reference's.
    pub shift: Ns,
    /// Whether that rests on a connection's set-up, and is not merely assumed.
    pub checked: bool,
}

impl Clock {
    fn of(clocks: &Clocks, host: &Host, time: Ns) -> Self {
        Self {
            host: host.id,
            shift: clocks.corrected(host.id, time) - time,
            checked: clocks.is_checked(host.id),
        }
    }
}

pub struct Clue<'a> {
    pub finding: usize,
    pub host: &'a Host,
    pub own: Place<'a>,
    pub peer: Option<Place<'a>>,
    pub sign: Sign<'a>,
    /// Whether the sign is beyond doubt.
    pub firm: bool,
    /// Which of this host's packets were lost, where PSNs show it.
    pub lost: Option<Direction>,
    /// When its QP was made, when the trouble began and when it was an error, by the host's clock.
    pub born: Option<Ns>,
    pub onset: Ns,
    pub failed: Ns,
    pub clock: Clock,
    /// When a peer that left did so, by its own clock.
    pub closed: Option<(Clock, Ns)>,
    /// Whether nothing else had gone wrong on this host in the QP's life.
    pub early: bool,
}

impl<'a> Clue<'a> {
    pub fn fate(&self) -> Option<Fate> {
        match self.sign {
            Sign::Silence(fate) => Some(fate),
            _ => None,
        }
    }

    /// Whether it is a failure of which only the ring is left, which names no peer.
    pub fn is_unrecorded(&self) -> bool {
        matches!(self.sign, Sign::Fault { cause, .. } if cause == FindingCause::QpError)
    }

    pub fn places(&self) -> impl Iterator<Item = Place<'a>> {
        [self.own].into_iter().chain(self.peer)
    }

    pub fn time(&self) -> Ns {
        self.onset + self.clock.shift
    }
}

impl<'a> Place<'a> {
    fn of(end: End<'a>) -> Self {
        let source = (end.life.facts()).and_then(|facts| facts.path.source.as_ref());
        Self {
            node: Node::Host(end.host.id),
            device: Some(&end.life.device),
            address: source.and_then(|source| source.parse().ok().map(Address::Ip)),
            end: Some(end),
        }
    }

    fn of_peer(cluster: &'a Cluster<'a>, connection: &'a Connection<'a>) -> Option<Self> {
        let ours = connection.ours.end;
        let address = ours.life.facts().and_then(Address::of_peer);
        let (host, device) = match connection.theirs.as_ref()? {
            OtherEnd::Seen(seen, _) => {
                let place = Self::of(seen.end);
                return Some(Self { address, ..place });
            }
            OtherEnd::Unseen(unseen) if unseen.host.is_some() => {
                (unseen.host, unseen.device.as_deref())
            }
            // Something other than a bundle may name it.
            OtherEnd::Unseen(_) => match cluster.owners(ours)[..] {
                [(host, device)] => (Some(host), device),
                _ => (None, None),
            },
        };
        Some(Self {
            node: (host.map(|host| Node::Host(host.id))).or(address.map(Node::Unknown))?,
            device,
            address,
            end: None,
        })
    }
}

/// When a QP that failed by `failed` last got an answer. Hardware shows only the retry budget.
fn onset(seen: &SeenEnd, failed: Ns) -> Ns {
    let life = seen.end.life;
    let Some(facts) = life.trouble().filter(|_| seen.condition.is_unanswered()) else {
        return failed;
    };
    match &facts.stall {
        Some(stall) => life.time(facts.time_ns) - Ns::from(stall.for_ns),
        None => failed - Ns::from(facts.attributes.retry_budget_ns().unwrap_or(0)),
    }
}

/// The sign of a failure that is no silence.
fn fault<'a>(finding: &'a Finding, seen: &SeenEnd, peer: Option<Node>) -> Sign<'a> {
    use Cause::*;
    let own = Node::Host(finding.host.id);
    let still_there = (seen.end.life.records.last()).is_some_and(|facts| facts.id == 0);
    let (blamed, may_follow) = match &seen.condition {
        Condition::Troubled(_, cause) => match cause {
            RnrRetryExceeded | StuckRnr | AbandonedRnr => (peer, true),
            Key {
                fault: KeyFault::Deregistered | KeyFault::Unknown,
                ..
            }
            | AccessViolation => (None, !still_there),
            ErrorState | InErrorState => (None, true),
            _ if cause.may_start_at_peer() => (peer, true),
            _ => (None, false),
        },
        _ => (None, true),
    };
    Sign::Fault {
        cause: finding.cause(),
        blamed: blamed.unwrap_or(own),
        may_follow,
    }
}

/// Returns the sign of a connection whose finding shows by itself what is wrong with it.
fn evident<'a>(finding: &'a Finding, connection: &Connection) -> Option<Sign<'a>> {
    use Disagreement::*;
    let at = |host: &Host| Sign::Fault {
        cause: finding.cause(),
        blamed: Node::Host(host.id),
        may_follow: false,
    };
    let removal = connection.suggestions.iter().find_map(|one| match one {
        Suggestion::GidChange { host, .. } => Some(at(host)),
        _ => None,
    });
    removal.or(connection.disagreements.iter().find_map(|one| match one {
        Mtu(_) | GidType(_) => Some(Sign::Mismatch),
        State(_) | Address(_) | Qpn(_) | Psn { .. } => Some(at(finding.host)),
        _ => None,
    }))
}

fn of_connection<'a>(
    (cluster, history): (&'a Cluster<'a>, &History),
    mut clue: Clue<'a>,
    finding: &'a Finding<'a>,
    connection: &'a Connection<'a>,
) -> [Option<Clue<'a>>; 2] {
    let (ours, peer) = (&connection.ours, Place::of_peer(cluster, connection));
    (clue.own, clue.peer) = (Place::of(ours.end), peer);
    (clue.born, clue.onset) = (ours.end.life.created(), onset(ours, clue.failed));
    clue.sign = fault(finding, ours, peer.map(|peer| peer.node));
    clue.lost = connection.suggestions.iter().find_map(|one| match one {
        Suggestion::RequestsLost => Some(Direction::Outbound),
        Suggestion::AnswersLost => Some(Direction::Inbound),
        _ => None,
    });

    let unanswered = (connection.theirs.as_ref()).filter(|_| ours.condition.is_unanswered());
    if let Some((theirs, peer)) = unanswered.zip(peer) {
        let silence = Silence {
            end: ours.end,
            onset: clue.onset,
            failed: clue.failed,
        };
        let port = match peer.node {
            Node::Host(id) => Some((&cluster.hosts[id], peer.device)),
            Node::Unknown(_) => None,
        };
        let (fate, firm) = history.fate(silence, theirs, port);
        (clue.sign, clue.firm) = (Sign::Silence(fate), firm && timed_out(&ours.condition));
        if let (Fate::Left(Some(time)), Some((host, _))) = (fate, port) {
            clue.closed = Some((Clock::of(&cluster.clocks, host, time), time));
        }
    } else if matches!(ours.condition, Condition::Troubled(_, Cause::LinkDown)) {
        clue.sign = Sign::Silence(Fate::OwnPortDown);
    }
    if matches!(clue.fate(), None | Some(Fate::Listening | Fate::Unseen)) {
        if let Some(sign) = evident(finding, connection) {
            let paired = connection.theirs.as_ref().and_then(OtherEnd::paired);
            (clue.sign, clue.firm) = (sign, paired != Some(Certainty::Likely));
        }
    }

    // The finding stands for both ends, and the other one may be a witness too.
    let back = match &connection.theirs {
        Some(OtherEnd::Seen(theirs, _)) if timed_out(&theirs.condition) => Some(theirs),
        _ => None,
    };
    let back = back.zip(peer).and_then(|(theirs, place)| {
        let (host, failed) = (theirs.end.host, theirs.end.life.failed()?.high);
        Some(Clue {
            host,
            own: place,
            peer: Some(clue.own),
            sign: match clue.sign {
                Sign::Silence(Fate::OwnPortDown) => Sign::Silence(Fate::PeerPortDown),
                Sign::Silence(Fate::PeerPortDown) => Sign::Silence(Fate::OwnPortDown),
                sign => sign,
            },
            lost: None,
            born: theirs.end.life.created(),
            onset: onset(theirs, failed),
            failed,
            clock: Clock::of(&cluster.clocks, host, failed),
            ..clue
        })
    });
    [Some(clue), back]
}

fn of_finding<'a>(clocks: &Clocks, index: usize, finding: &'a Finding<'a>) -> Clue<'a> {
    let (node, time) = (Node::Host(finding.host.id), finding.when.high);
    let fault = |blamed, may_follow| Sign::Fault {
        cause: finding.cause(),
        blamed,
        may_follow,
    };
    Clue {
        finding: index,
        host: finding.host,
        own: Place {
            node,
            device: Some(finding.device).filter(|device| !device.is_empty()),
            address: None,
            end: None,
        },
        peer: None,
        sign: match &finding.kind {
            Kind::Incident(Incident::PortDown { .. } | Incident::DeviceFatal) => Sign::PortDown,
            Kind::Incident(Incident::ModifyFailed {
                neighbour: Some(address),
                ..
            }) => fault(Node::Unknown(Address::Ip(*address)), false),
            _ => fault(node, false),
        },
        firm: true,
        lost: None,
        born: None,
        onset: time,
        failed: time,
        clock: Clock::of(clocks, finding.host, time),
        closed: None,
        early: true,
    }
}

/// This takes one host's clock at a time, so no skew can mislead it.
fn mark_early(clues: &mut [Clue]) {
    clues.sort_by_key(|clue| (clue.host.id, clue.onset, clue.finding));
    for of_host in clues.chunk_by_mut(|one, next| one.host.id == next.host.id) {
        let of_qps = of_host.iter().filter(|clue| clue.own.end.is_some());
        let onsets = Vec::from_iter(of_qps.map(|clue| clue.onset));
        for clue in of_host {
            let since = clue.born.unwrap_or(Ns::MIN).max(clue.onset - WINDOW);
            let first = onsets.get(onsets.partition_point(|&onset| onset < since));
            clue.early = first.is_none_or(|first| clue.onset - first <= AT_ONCE);
        }
    }
}

pub fn all<'a>(cluster: &'a Cluster<'a>, findings: &'a [Finding<'a>]) -> Vec<Clue<'a>> {
    let (history, mut clues) = (History::new(cluster, findings), Vec::new());
    for (index, finding) in findings.iter().enumerate() {
        let clue = of_finding(&cluster.clocks, index, finding);
        match &finding.kind {
            Kind::Connection(connection) => {
                let both = of_connection((cluster, &history), clue, finding, connection);
                clues.extend(both.into_iter().flatten());
            }
            _ => clues.push(clue),
        }
    }
    mark_early(&mut clues);
    clues
}
