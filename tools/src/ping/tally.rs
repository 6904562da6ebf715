// SPDX-License-Identifier: GPL-2.0

//! Matching replies to requests, and the statistics of a run.

use super::wire::{Reply, UNSUPPORTED};
use serde::Serialize;
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Replied,
    #[default]
    Silence,
    /// The next hop has no link-layer address, so nothing was sent.
    NoNeighbour,
    /// The host's MAD core answered, for want of an agent.
    NoPingd,
    /// The host answered with another error status.
    Refused,
}

impl Outcome {
    /// Returns the name that JSON gives it.
    #[allow(dead_code)]
    pub fn name(self) -> &'static str {
        match self {
            Self::Replied => "replied",
            Self::Silence => "silence",
            Self::NoNeighbour => "no_neighbour",
            Self::NoPingd => "no_pingd",
            Self::Refused => "refused",
        }
    }
}

/// Round-trip times, in microseconds.
#[derive(Debug, PartialEq, Serialize)]
pub struct Times {
    pub min: f64,
    pub median: f64,
    pub p99: f64,
    pub max: f64,
}

impl Times {
    fn of(mut times: Vec<Duration>) -> Option<Self> {
        times.sort_unstable();
        let last = times.len().checked_sub(1)?;
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        Some(Self {
            min: micros(times[0]),
            median: micros((times[last / 2] + times[times.len() / 2]) / 2),
            // By nearest rank, so it is a time that was seen.
            p99: micros(times[(times.len() * 99).div_ceil(100) - 1]),
            max: micros(times[last]),
        })
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub outcome: Outcome,
    /// The name in the last reply.
    pub name: Option<String>,
    pub sent: u32,
    pub received: u32,
    pub rtt_us: Option<Times>,
    /// Requests that were answered with an error status, and the last such status.
    pub refused: u32,
    pub mad_status: Option<u16>,
    pub late: u32,
    pub duplicates: u64,
    /// Datagrams that answered no request of ours.
    pub ignored: u64,
}

/// A reply that counts.
#[derive(Debug, PartialEq)]
pub struct Pong {
    pub name: String,
    pub sequence: u32,
    pub time: Duration,
}

struct Request {
    sequence: u32,
    sent: Instant,
    answered: bool,
}

pub struct Tally {
    wait: Duration,
    /// By transaction ID.
    requests: HashMap<u64, Request>,
    times: Vec<Duration>,
    summary: Summary,
}

impl Tally {
    /// Starts a run in which a reply counts for `wait` after its request.
    pub fn new(wait: Duration) -> Self {
        Self {
            wait,
            requests: HashMap::new(),
            times: Vec::new(),
            summary: Summary::default(),
        }
    }

    pub fn sent(&self) -> u32 {
        self.summary.sent
    }

    pub fn all_answered(&self) -> bool {
        let summary = &self.summary;
        summary.received + summary.refused + summary.late == summary.sent
    }

    pub fn add_request(&mut self, tid: u64, now: Instant) {
        self.summary.sent += 1;
        let request = Request {
            sequence: self.summary.sent,
            sent: now,
            answered: false,
        };
        self.requests.insert(tid, request);
    }

    /// Counts a datagram; `reply` is `None` if it did not parse.
    pub fn add_reply(&mut self, reply: Option<Reply>, now: Instant) -> Option<Pong> {
        let summary = &mut self.summary;
        let matched = reply.and_then(|r| Some((self.requests.get_mut(&r.tid)?, r.answer)));
        let Some((request, answer)) = matched else {
            summary.ignored += 1;
            return None;
        };
        let time = now.duration_since(request.sent);
        match (std::mem::replace(&mut request.answered, true), answer) {
            (true, _) => summary.duplicates += 1,
            (false, Err(status)) => {
                summary.refused += 1;
                summary.mad_status = Some(status);
            }
            (false, Ok(_)) if time > self.wait => summary.late += 1,
            (false, Ok(name)) => {
                summary.received += 1;
                summary.name = Some(name.clone());
                self.times.push(time);
                return Some(Pong {
                    name,
                    sequence: request.sequence,
                    time,
                });
            }
        }
        None
    }

    pub fn finish(self) -> Summary {
        Summary {
            outcome: match (self.summary.received, self.summary.mad_status) {
                (1.., _) => Outcome::Replied,
                (0, None) => Outcome::Silence,
                (0, Some(UNSUPPORTED)) => Outcome::NoPingd,
                (0, Some(_)) => Outcome::Refused,
            },
            rtt_us: Times::of(self.times),
            ..self.summary
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_secs(1);

    fn times(micros: impl IntoIterator<Item = u64>) -> Option<[f64; 4]> {
        let times = Times::of(micros.into_iter().map(Duration::from_micros).collect())?;
        Some([times.min, times.median, times.p99, times.max])
    }

    fn reply(tid: u64, answer: Result<&str, u16>) -> Option<Reply> {
        let answer = answer.map(String::from);
        Some(Reply { tid, answer })
    }

    /// Returns a tally with the requests 10 and 20, and the time at which they were sent.
    fn two_requests() -> (Tally, Instant) {
        let (mut tally, start) = (Tally::new(WAIT), Instant::now());
        tally.add_request(10, start);
        tally.add_request(20, start);
        (tally, start)
    }

    #[test]
    fn statistics() {
        assert_eq!(times([]), None);
        assert_eq!(times([5]), Some([5.0; 4]));
        assert_eq!(times([9, 1, 2]), Some([1.0, 2.0, 9.0, 9.0]));
        assert_eq!(times((1..=200).rev()), Some([1.0, 100.5, 198.0, 200.0]));
    }

    #[test]
    fn replies_match_in_any_order() {
        let (mut tally, start) = two_requests();
        let pong = tally.add_reply(reply(20, Ok("a")), start + WAIT).unwrap();
        assert_eq!((pong.sequence, pong.time), (2, WAIT));
        assert!(!tally.all_answered());
        assert!(tally.add_reply(reply(10, Ok("b")), start).is_some());
        assert!(tally.all_answered());
        let summary = tally.finish();
        assert_eq!((summary.outcome, summary.received), (Outcome::Replied, 2));
        assert_eq!(summary.name.as_deref(), Some("b"));
    }

    #[test]
    fn strays_duplicates_and_late_replies_are_not_received() {
        let (mut tally, start) = two_requests();
        for reply in [
            None,
            reply(30, Ok("a")),
            reply(10, Ok("a")),
            reply(10, Ok("a")),
        ] {
            assert_eq!(tally.add_reply(reply, start + 2 * WAIT), None);
        }
        let summary = tally.finish();
        assert_eq!(
            (summary.ignored, summary.late, summary.duplicates),
            (2, 1, 1)
        );
        assert_eq!((summary.outcome, summary.received), (Outcome::Silence, 0));
        assert_eq!((summary.name, summary.rtt_us), (None, None));
    }

    #[test]
    fn an_error_status_is_told_from_silence() {
        for (status, outcome) in [(0x0c, Outcome::NoPingd), (0x01, Outcome::Refused)] {
            let (mut tally, start) = two_requests();
            assert_eq!(tally.add_reply(reply(10, Err(status)), start), None);
            let summary = tally.finish();
            assert_eq!((summary.outcome, summary.received), (outcome, 0));
        }
    }
}
