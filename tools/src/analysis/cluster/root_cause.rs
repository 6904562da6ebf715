// SPDX-License-Identifier: GPL-2.0

//! What on the two hosts lies behind a connection's failure.

use super::{
    clock::Clocks,
    directory::Directory,
    ends::{Condition, OtherEnd, SeenEnd},
    exits::{Departed, Exits},
    network::{self, NetworkCause, Way},
};
use crate::{
    analysis::history::{losses, PortLoss},
    model::{
        cluster::{Host, Ns, Span, SECOND},
        history::{LinkEvent, Owner},
        ring::ring_name,
        snapshot::{Facts, RunState},
        verbs::{AsyncEvent, GidType},
    },
};

/// A link that came back this shortly before the retries began may not have passed packets yet.
const SETTLING: Ns = 5 * SECOND;
/// Hardware may wait this many times as long as its timeout says.
const TIMER_SLACK: Ns = 4;

pub enum RootCause<'a> {
    Exit(Departed<'a>),
    /// The process at the other end cannot run.
    PeerStopped(&'a Host, &'a Owner),
    LinkDown {
        host: &'a Host,
        event: &'a LinkEvent,
        /// How long before the failure, by clocks that are known to agree if `related`.
        ago: Ns,
        related: bool,
        /// Whether it has come up since.
        back: bool,
    },
    Network(NetworkCause<'a>),
    /// The port had been losing packets.
    Loss(&'a Host, PortLoss<'a>),
}

impl RootCause<'_> {
    /// Whether it was seen, and is not only possible.
    pub fn is_seen(&self) -> bool {
        match self {
            Self::Exit(departed) => departed.is_certain(),
            Self::LinkDown { related, .. } => *related,
            Self::Network(cause) => cause.is_seen(),
            Self::PeerStopped(..) | Self::Loss(..) => true,
        }
    }

    /// Whether nothing is left to guess after it.
    pub fn is_decisive(&self) -> bool {
        match self {
            Self::Network(cause) => cause.is_decisive(),
            Self::Loss(..) => false,
            _ => self.is_seen(),
        }
    }
}

/// What is needed to look beyond a connection's own records.
pub struct Surroundings<'a, 'b> {
    pub clocks: &'b Clocks,
    pub directory: &'b Directory<'a>,
    pub exits: &'b Exits<'a>,
}

/// Returns when a port last went down, if it was down while the retries lasted.
///
/// `retries` is on the clock of `host`. A port that is not known is the device's only one.
fn outage<'a>(
    host: &'a Host,
    device: &str,
    port: Option<u32>,
    retries: Span,
) -> Option<(&'a LinkEvent, bool)> {
    let device = ring_name(device);
    let events = || {
        let all = host
            .history()
            .into_iter()
            .flat_map(|history| &history.links);
        all.filter(|event| ring_name(&event.device) == device)
            .filter(move |event| port.is_none_or(|port| port == event.port))
    };
    let ports = host
        .ports()
        .iter()
        .filter(|one| ring_name(&one.device) == device);
    port.or((ports.count() == 1).then_some(0))?;
    let time = |event: &LinkEvent| host.time(event.time_ns);
    let is_down = |event: &&LinkEvent| event.event == AsyncEvent::PortErr;
    let down = events()
        .filter(is_down)
        .filter(|e| time(e) <= retries.high)
        .last()?;
    let up = events().find(|event| !is_down(event) && event.time_ns > down.time_ns);
    (up.is_none_or(|up| time(up) > retries.low - SETTLING)).then_some((down, up.is_some()))
}

fn peer_stopped<'a>(theirs: &SeenEnd<'a>) -> Option<RootCause<'a>> {
    let (host, pid) = (theirs.end.host, theirs.end.life.facts()?.pid?);
    let created_ns = theirs.end.life.created_ns.unwrap_or(u64::MAX);
    let mut owners = host.history()?.owners.iter();
    let owner =
        owners.find(|owner| owner.process.pid == pid && owner.start_ns <= Some(created_ns))?;
    matches!(owner.state, Some(RunState::Stopped | RunState::Frozen))
        .then_some(RootCause::PeerStopped(host, owner))
}

impl<'a> Surroundings<'a, '_> {
    fn link(
        &self,
        ours: &SeenEnd<'a>,
        facts: &Facts,
        retries: Span,
        theirs: Option<&OtherEnd<'a>>,
    ) -> Option<RootCause<'a>> {
        let here = ours.end.host;
        let at = |host: &'a Host, device: &str, port| {
            let skew = self.clocks.between(here.id, host.id, retries.high).ahead;
            let retries = retries + Span::at(skew.guess());
            let (event, back) = outage(host, device, port, retries)?;
            Some(RootCause::LinkDown {
                host,
                event,
                ago: retries.high - host.time(event.time_ns),
                related: skew.is_bounded(),
                back,
            })
        };
        at(here, &facts.device, facts.port).or_else(|| match theirs? {
            OtherEnd::Seen(SeenEnd { end, .. }, _) => at(
                end.host,
                end.device(),
                end.life.facts().and_then(|f| f.port),
            ),
            OtherEnd::Unseen(unseen) => at(unseen.host?, unseen.device.as_ref()?, None),
        })
    }

    fn network(&self, host: &'a Host, facts: &'a Facts) -> Option<Vec<NetworkCause<'a>>> {
        let path = &facts.path;
        Some(network::causes(Way {
            host,
            device: &facts.device,
            netdev: path.netdev.as_ref()?,
            source: path.source.as_ref()?.parse().ok()?,
            roce_v1: path.gid_type.as_ref()? != &GidType::RoceUdpEncap,
            destination: path.destination.as_ref()?.parse().ok()?,
            peer: self.directory.host(host.id, &facts.destination()?),
        }))
    }

    /// `peer_gone` says that the other end was closed before, which explains any silence.
    pub fn root_causes(
        &self,
        ours: &SeenEnd<'a>,
        failed: Span,
        theirs: Option<&OtherEnd<'a>>,
        peer_gone: bool,
    ) -> Vec<RootCause<'a>> {
        let Condition::Troubled(facts, cause) = &ours.condition else {
            return Vec::new();
        };
        let (host, unanswered) = (ours.end.host, cause.is_unanswered());
        let budget =
            (facts.attributes.retry_budget_ns()).map_or(0, |ns| Ns::from(ns) * TIMER_SLACK);
        let retries = match facts.stuck_for_ns() {
            Some(ns) => Span {
                low: host.time(facts.time_ns) - Ns::from(ns),
                high: host.time(facts.time_ns),
            },
            None => Span {
                low: failed.low - budget,
                high: failed.high,
            },
        };
        // A fault of our own, such as a bad lkey, is not for want of a peer.
        let waits =
            unanswered || cause.may_start_at_peer() || cause.is_not_ready() || cause.is_stuck();
        let theirs_if_needed = theirs.filter(|_| waits);
        let exit = (self.exits).before(self.clocks, ours.end, failed, theirs_if_needed);
        let link = unanswered.then(|| self.link(ours, facts, retries, theirs));
        // A process also ends because its link has gone, so the earlier of the two is the cause.
        match (exit, link.flatten()) {
            (Some(exit), Some(RootCause::LinkDown { ago, .. })) if -exit.gap.guess() > ago => {
                return vec![RootCause::Exit(exit)]
            }
            (_, Some(link)) => return vec![link],
            (Some(exit), None) => return vec![RootCause::Exit(exit)],
            (None, None) => {}
        }
        if !unanswered {
            let stopped = match theirs.filter(|_| cause.is_not_ready()) {
                Some(OtherEnd::Seen(theirs, _)) => peer_stopped(theirs),
                _ => None,
            };
            return Vec::from_iter(stopped);
        }
        if peer_gone {
            return Vec::new();
        }
        let network = self.network(host, facts).unwrap_or_default();
        let mut found = Vec::from_iter(network.into_iter().map(RootCause::Network));
        // Its own retries count too, so only what began well before them tells anything.
        let earlier = |loss: &PortLoss| {
            let rise = loss.rise;
            (&rise.device, Some(rise.port)) == (&facts.device, facts.port)
                && host.time(rise.since_ns) < retries.low - 2 * SETTLING
                && host.time(rise.last_ns) > retries.low - SETTLING
        };
        let all = host.history().into_iter().flat_map(losses);
        found.extend(
            all.filter(earlier)
                .take(1)
                .map(|loss| RootCause::Loss(host, loss)),
        );
        found
    }
}
