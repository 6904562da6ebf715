// SPDX-License-Identifier: GPL-2.0

//! What had become of a peer that did not answer.

use crate::{
    analysis::{
        cluster::{
            clock::Certainty,
            ends::{Condition, OtherEnd, SeenEnd, Trace},
            finding::{Finding, Kind},
            pairing::Cluster,
        },
        snapshot::Cause,
    },
    model::{
        cluster::{End, Host, HostId, Ns, Span, ENDLESS, SECOND},
        history::Exit,
        ring::Event,
        verbs::{AsyncEvent, QpState},
    },
};
use foldhash::HashMap;

/// A process that gives up on an error does so within this time.
pub const ABORT_TIME: Ns = 60 * SECOND;
/// A link that has come back may take this long to carry packets.
const LINK_SETTLES: Ns = 2 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Its QP was there, so packets were lost.
    Listening,
    /// Its QP had gone with no failure on that host, at this time of its clock if that is known.
    Left(Option<Ns>),
    /// Its QP had gone after a failure on that host.
    Aborted,
    Rebooted,
    OwnPortDown,
    PeerPortDown,
    /// No bundle tells.
    Unseen,
}

/// A time in which a QP got no answer, on its host's clock.
#[derive(Clone, Copy)]
pub struct Silence<'a> {
    pub end: End<'a>,
    pub onset: Ns,
    pub failed: Ns,
}

/// When each host met errors, and when its ports were down.
pub struct History<'a> {
    cluster: &'a Cluster<'a>,
    errors: Vec<Vec<Ns>>,
    outages: HashMap<(HostId, &'a str), Vec<Span>>,
}

/// Whether an end's record says that its retries went unanswered, and not only that it is in ERR.
pub fn timed_out(condition: &Condition) -> bool {
    use Cause::*;
    matches!(
        condition,
        Condition::Troubled(
            _,
            RetryExceeded | StuckRetrying | StuckUnanswered | AbandonedRetrying
        )
    )
}

/// Both the ring and the history tell of links.
fn outages(host: &Host) -> HashMap<(HostId, &str), Vec<Span>> {
    let of_ring = (host.entries.values().flatten()).filter_map(|entry| match &*entry.event {
        Event::Async(event) => Some((entry.time_ns, &*entry.device, event)),
        _ => None,
    });
    let links = host
        .history()
        .into_iter()
        .flat_map(|history| &history.links);
    let kept = links.map(|link| (link.time_ns, link.device.as_str(), &link.event));
    let mut events = Vec::from_iter(of_ring.chain(kept));
    events.sort_by_key(|event| event.0);

    let mut all = HashMap::<_, Vec<Span>>::default();
    for (time_ns, device, event) in events {
        let (time, key) = (host.time(time_ns), (host.id, device));
        match (event, all.get_mut(&key).and_then(|spans| spans.last_mut())) {
            (AsyncEvent::PortActive, Some(last)) => last.high = last.high.min(time + LINK_SETTLES),
            (AsyncEvent::PortErr | AsyncEvent::DeviceFatal, _) => {
                let (low, high) = (time, ENDLESS);
                all.entry(key).or_default().push(Span { low, high });
            }
            _ => {}
        }
    }
    all
}

impl<'a> History<'a> {
    pub fn new(cluster: &'a Cluster<'a>, findings: &[Finding]) -> Self {
        let mut errors = vec![Vec::new(); cluster.hosts.len()];
        for finding in findings {
            if let Kind::Refusal(_) = finding.kind {
                errors[finding.host.id].push(finding.when.low);
            }
            let Kind::Connection(connection) = &finding.kind else {
                continue;
            };
            errors[finding.host.id].push(finding.when.low);
            if let Some(OtherEnd::Seen(SeenEnd { end, .. }, _)) = &connection.theirs {
                errors[end.host.id].extend(end.life.failed().map(|failed| failed.low));
            }
        }
        errors.iter_mut().for_each(|times| times.sort_unstable());
        Self {
            cluster,
            errors,
            outages: cluster.hosts.iter().flat_map(outages).collect(),
        }
    }

    fn first_error(&self, host: &Host, since: Ns) -> Option<Ns> {
        let errors = &self.errors[host.id];
        (errors.get(errors.partition_point(|&time| time < since))).copied()
    }

    /// Whether a port was down at the onset of a silence, and not only later.
    fn was_down(&self, host: &Host, device: &str, silence: Silence) -> bool {
        let Some(spans) = self.outages.get(&(host.id, device)) else {
            return false;
        };
        let clocks = &self.cluster.clocks;
        let onset = clocks.translated(silence.end.host.id, host.id, silence.onset);
        let halfway = onset + ((silence.failed - silence.onset) / 2).max(SECOND);
        let begun = &spans[..spans.partition_point(|span| span.low <= halfway)];
        begun.last().is_some_and(|span| span.high >= onset)
    }

    /// Judges by a time of the peer's host at which its QP went, or was still there.
    ///
    /// The middle of the silence divides the two cases, which leaves most room for clocks to err.
    fn by_time(&self, silence: Silence, host: &Host, time: Ns) -> (bool, bool) {
        let (ours, clocks) = (silence.end.host, &self.cluster.clocks);
        let onset = ours.at(Span::at(silence.onset));
        let (gap, certainty) = clocks.later(onset, host.at(Span::at(time)));
        let half = (silence.failed - silence.onset) / 2;
        let there = time - clocks.translated(ours.id, host.id, silence.onset) > half;
        let firm = match there {
            true => gap.low > half,
            false => gap.high <= half,
        };
        (there, firm && certainty == Certainty::Certain)
    }

    fn of_seen(&self, silence: Silence, peer: &SeenEnd) -> (Fate, bool) {
        let End { host, life } = peer.end;
        if timed_out(&peer.condition) {
            // Whichever gave up first had a peer that was still there.
            return (Fate::Listening, true);
        }
        let failed = life.failed().map(|failed| failed.high);
        let Some(ended) = failed.or(life.closed().map(|(time, _)| time)) else {
            let (there, firm) = self.by_time(silence, host, host.now);
            return (Fate::Listening, there && firm && life.facts().is_some());
        };
        self.of_ended(silence, host, life.created(), ended)
    }

    /// Says why a QP or a process went, from when it was made and when it ended.
    pub fn departure(&self, host: &Host, born: Option<Ns>, ended: Ns) -> Fate {
        let since = (ended - ABORT_TIME).max(born.unwrap_or(-ENDLESS));
        match self.first_error(host, since) {
            Some(error) if error <= ended => Fate::Aborted,
            _ => Fate::Left(Some(ended)),
        }
    }

    fn of_ended(&self, silence: Silence, host: &Host, born: Option<Ns>, ended: Ns) -> (Fate, bool) {
        match self.by_time(silence, host, ended) {
            (true, firm) => (Fate::Listening, firm),
            (false, firm) => (self.departure(host, born, ended), firm),
        }
    }

    /// With no trace of the peer's QP, its host's first error stands for its end.
    fn of_unseen(&self, silence: Silence, host: &Host, trace: Trace) -> (Fate, bool) {
        let (ours, clocks) = (silence.end, &self.cluster.clocks);
        if let Trace::Listed(state) = trace {
            if state != Some(&QpState::Error) {
                return (Fate::Listening, false);
            }
        } else if host.latest.is_some() {
            if let Some(certainty) = self.cluster.booted_since(host, ours) {
                return (Fate::Rebooted, certainty == Certainty::Certain);
            }
        }
        let since = (silence.onset - ABORT_TIME).max(ours.life.created().unwrap_or(-ENDLESS));
        let error_with = |ahead: Ns| {
            let error = self.first_error(host, since + ahead)? - ahead;
            (host.id != ours.host.id && error < silence.failed + ABORT_TIME).then_some(error)
        };
        let ahead = clocks.translated(ours.host.id, host.id, silence.onset) - silence.onset;
        // A log gives no retry budget, and often only the second. No library gives up that soon.
        let unlogged = Ns::from(ours.life.is_only_logged()) * 2 * SECOND;
        let halfway = silence.onset + (silence.failed - silence.onset) / 2 - unlogged;
        // A clock that is far off shows in the time of its bundle.
        let far_off = || error_with(host.now - ours.host.now).map(|_| false);
        let fate = match error_with(ahead)
            .map(|time| time > halfway)
            .or_else(far_off)
        {
            Some(true) => Fate::Listening,
            Some(false) => Fate::Aborted,
            None if matches!(trace, Trace::Absent | Trace::NumberReused) => Fate::Left(None),
            None => Fate::Unseen,
        };
        (fate, false)
    }

    /// Returns the fate of a peer on that host and device, and whether it is beyond doubt.
    pub fn fate(
        &self,
        silence: Silence,
        theirs: &OtherEnd,
        port: Option<(&Host, Option<&str>)>,
        exit: Option<&Exit>,
    ) -> (Fate, bool) {
        let (fate, firm) = match (theirs, port) {
            (OtherEnd::Seen(peer, paired), _) => {
                let (fate, firm) = self.of_seen(silence, peer);
                (fate, firm && *paired == Certainty::Certain)
            }
            (OtherEnd::Unseen(peer), Some((host, _))) => match exit {
                Some(exit) => {
                    let [born, ended] = [exit.start_ns, exit.ended.time_ns].map(|ns| host.time(ns));
                    self.of_ended(silence, host, Some(born), ended)
                }
                None => self.of_unseen(silence, host, peer.trace),
            },
            (OtherEnd::Unseen(_), None) => (Fate::Unseen, false),
        };
        let is_down = |(host, device): (&Host, Option<&str>)| {
            device.is_some_and(|device| self.was_down(host, device, silence))
        };
        match fate {
            Fate::Left(_) | Fate::Aborted if firm => (fate, firm),
            _ if self.was_down(silence.end.host, &silence.end.life.device, silence) => {
                (Fate::OwnPortDown, true)
            }
            _ if fate != Fate::Rebooted && port.is_some_and(is_down) => (Fate::PeerPortDown, true),
            _ => (fate, firm),
        }
    }
}
