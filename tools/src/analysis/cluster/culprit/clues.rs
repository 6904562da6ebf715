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
            compare::{Disagreement, Side},
            connection::Connection,
            ends::{Condition, EndState, OtherEnd, SeenEnd},
            finding::{Finding, FindingCause, Kind},
            incidents::Incident,
            pairing::Cluster,
            root_cause::RootCause,
            suggestions::{Removal, Suggestion},
        },
        snapshot::Cause,
    },
    model::{
        cluster::{End, Host, HostId, Ns, SECOND},
        history::Exit,
        job::{Job, Scheduler},
        snapshot::KeyFault,
    },
};
use foldhash::{HashMap, HashSet};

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
    /// `peers_seen` says that its peers' hosts sent bundles.
    Exit {
        peers_seen: bool,
    },
    /// A process there cannot run.
    Stopped(Node),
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
    /// The exit that it is, or that came before it.
    pub exit: Option<&'a Exit>,
    /// Slurm's. The ranks of one job under Kubernetes are in different pods.
    pub job: Option<String>,
    /// Whether it befell a process, whose job may have ended of that.
    pub of_process: bool,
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

    pub fn cause(&self) -> Option<FindingCause<'a>> {
        match self.sign {
            Sign::Fault { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub fn is_exit(&self) -> bool {
        matches!(self.sign, Sign::Exit { .. })
    }

    /// Whether it is a failure of which only the ring is left, which names no peer.
    pub fn is_unrecorded(&self) -> bool {
        self.cause() == Some(FindingCause::QpError)
    }

    /// Returns the peer and its process, if that has had no receive posted.
    pub fn waits_for(&self) -> Option<(Node, Option<u32>)> {
        let waits = matches!(self.cause()?, FindingCause::Recorded(cause) if cause.is_not_ready());
        let peer = self.peer.filter(|_| waits)?;
        Some((peer.node, peer.end.and_then(|end| end.life.facts()?.pid)))
    }

    pub fn places(&self) -> impl Iterator<Item = Place<'a>> {
        [self.own].into_iter().chain(self.peer)
    }

    pub fn time(&self) -> Ns {
        self.onset + self.clock.shift
    }
}

/// Returns what [`Clue::waits_for`] gives of the sends that wait for these clues' processes.
pub fn awaited<'a>(clues: impl Iterator<Item = &'a Clue<'a>>) -> HashSet<(Node, Option<u32>)> {
    let each = |clue: &Clue| {
        let pid = clue.own.end.and_then(|end| end.life.facts()?.pid);
        [(clue.own.node, pid), (clue.own.node, None)]
    };
    clues.flat_map(each).collect()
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
    match facts.stuck_for_ns() {
        Some(ns) => life.time(facts.time_ns) - Ns::from(ns),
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
            ProcessStopped => return Sign::Stopped(own),
            _ if cause.is_not_ready() => (peer, true),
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
    let root = connection.root_causes.iter().find_map(|one| match one {
        RootCause::PeerStopped(host, _) => Some(Sign::Stopped(Node::Host(host.id))),
        RootCause::Network(cause) if cause.is_decisive() => Some(at(cause.at.host)),
        _ => None,
    });
    let removal = connection.suggestions.iter().find_map(|one| match one {
        // The retries had begun long before that.
        Suggestion::GidChange {
            when: Removal::AtFailure,
            ..
        } if connection.ours.condition.is_unanswered() => None,
        Suggestion::GidChange { host, .. } => Some(at(host)),
        _ => None,
    });
    root.or(removal)
        .or(connection.disagreements.iter().find_map(|one| match one {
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

    let departed = connection.root_causes.iter().find_map(|one| match one {
        RootCause::Exit(departed) => Some(departed),
        _ => None,
    });
    clue.exit = departed.map(|departed| departed.exit);
    if ours.condition.state() == EndState::Stuck {
        clue.failed = clue.failed.max(clue.onset + 2 * AT_ONCE);
    }

    let unanswered = (connection.theirs.as_ref()).filter(|_| ours.condition.is_unanswered());
    if let Some(departed) = departed.filter(|one| one.side == Side::Ours || unanswered.is_none()) {
        let (host, exit) = (departed.host, departed.exit);
        let [born, ended] = [exit.start_ns, exit.ended.time_ns].map(|ns| host.time(ns));
        clue.sign = Sign::Silence(history.departure(host, Some(born), ended));
        clue.firm = departed.is_certain();
        clue.peer = peer
            .filter(|_| departed.side == Side::Theirs)
            .or(Some(clue.own));
    } else if let Some((theirs, peer)) = unanswered.zip(peer) {
        let silence = Silence {
            end: ours.end,
            onset: clue.onset,
            failed: clue.failed,
        };
        let port = match peer.node {
            Node::Host(id) => Some((&cluster.hosts[id], peer.device)),
            Node::Unknown(_) => None,
        };
        let (fate, firm) = history.fate(silence, theirs, port, clue.exit);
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
            job: clue.job.clone(),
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
    let exit = match &finding.kind {
        Kind::Exit(departure) => Some(departure.exit()),
        _ => None,
    };
    let job = finding.cgroups().next().and_then(Job::of_cgroup);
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
            Kind::Exit(departure) => Sign::Exit {
                peers_seen: departure.peers.iter().all(|peer| peer.host.is_some()),
            },
            Kind::Stopped(_) => Sign::Stopped(node),
            Kind::Refusal(refused) => {
                let cause = refused.network.iter().find(|cause| cause.is_decisive());
                fault(
                    cause.map_or(node, |cause| Node::Host(cause.at.host.id)),
                    false,
                )
            }
            _ => fault(node, false),
        },
        firm: true,
        lost: None,
        born: exit.map(|exit| finding.host.time(exit.start_ns)),
        onset: time,
        failed: time,
        clock: Clock::of(clocks, finding.host, time),
        closed: None,
        exit,
        job: (job.filter(|job| job.scheduler == Scheduler::Slurm)).map(|job| job.id),
        of_process: !matches!(
            finding.kind,
            Kind::Incident(_) | Kind::Counters(_) | Kind::MadTimeout(_)
        ),
        early: true,
    }
}

/// Nothing tells when a process stopped, but for the first send that waited for it.
fn date_stops(findings: &[Finding], clues: &mut [Clue]) {
    let mut first = HashMap::<Node, Ns>::default();
    for clue in clues.iter() {
        let stopped = match clue.sign {
            Sign::Stopped(node) => Some(node),
            _ => (clue.waits_for()).and_then(|(node, pid)| pid.is_none().then_some(node)),
        };
        if let Some(node) = stopped {
            let time = first.entry(node).or_insert(clue.time());
            *time = clue.time().min(*time);
        }
    }
    for clue in clues {
        if let Kind::Stopped(_) = findings[clue.finding].kind {
            clue.onset = first[&clue.own.node] - clue.clock.shift;
            clue.failed = clue.onset;
        }
    }
}

/// This takes one host's clock at a time, so no skew can mislead it.
fn mark_early(clues: &mut [Clue]) {
    clues.sort_by_key(|clue| (clue.host.id, clue.onset, clue.finding));
    for of_host in clues.chunk_by_mut(|one, next| one.host.id == next.host.id) {
        let of_jobs = of_host.iter().filter(|clue| clue.of_process);
        let onsets = Vec::from_iter(of_jobs.map(|clue| clue.onset));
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
    date_stops(findings, &mut clues);
    mark_early(&mut clues);
    clues
}
