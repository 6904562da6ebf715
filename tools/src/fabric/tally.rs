// SPDX-License-Identifier: GPL-2.0

//! Matching replies to requests, and the statistics of a run.

use super::packet::Reply;
use crate::model::ping::{Event, Summary, Times};
use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::{Duration, Instant},
};

/// A reply is matched with only this many of the latest requests, so that a run can be endless.
const REMEMBERED: usize = 1 << 16;

/// How often each time was seen, in nanoseconds cut to five digits, which bounds its size.
#[derive(Default)]
struct Histogram(BTreeMap<u128, u64>);

impl Histogram {
    fn add(&mut self, time: Duration) {
        let nanos = time.as_nanos();
        let unit = 10u128.pow(nanos.checked_ilog10().unwrap_or(0).saturating_sub(4));
        *self.0.entry(nanos / unit * unit).or_default() += 1;
    }

    fn times(&self) -> Option<Times> {
        let count: u64 = self.0.values().sum();
        let micros = |rank: u64| {
            let mut seen = 0;
            let (&nanos, _) = self.0.iter().find(|(_, &count)| {
                seen += count;
                seen >= rank
            })?;
            Some(nanos as f64 / 1e3)
        };
        Some(Times {
            min: micros(1)?,
            median: (micros(count.div_ceil(2))? + micros(count / 2 + 1)?) / 2.0,
            // By nearest rank, so it is a time that was seen.
            p99: micros((count * 99).div_ceil(100))?,
            max: micros(count)?,
        })
    }
}

struct Request {
    tid: u64,
    sent: Instant,
    answered: bool,
}

#[derive(Default)]
pub struct Tally {
    wait: Duration,
    /// The latest, in order.
    requests: VecDeque<Request>,
    /// Their sequence numbers, by transaction ID.
    sequences: HashMap<u64, u64>,
    /// The last sequence number that was found answered or overdue.
    checked: u64,
    times: Histogram,
    refusals: Histogram,
    summary: Summary,
}

impl Tally {
    /// Starts a run in which a reply counts for `wait` after its request.
    pub fn new(wait: Duration) -> Self {
        Self {
            wait,
            ..Self::default()
        }
    }

    pub fn sent(&self) -> u64 {
        self.summary.sent
    }

    pub fn all_answered(&self) -> bool {
        let summary = &self.summary;
        summary.received + summary.refused + summary.late == summary.sent
    }

    pub fn add_request(&mut self, tid: u64, sent: Instant) {
        if self.requests.len() == REMEMBERED {
            self.requests
                .pop_front()
                .map(|old| self.sequences.remove(&old.tid));
        }
        self.summary.sent += 1;
        self.sequences.insert(tid, self.summary.sent);
        let answered = false;
        self.requests.push_back(Request {
            tid,
            sent,
            answered,
        });
    }

    /// Returns how many requests are no longer remembered.
    fn forgotten(&self) -> u64 {
        self.summary.sent - self.requests.len() as u64
    }

    /// Counts a datagram; `reply` is `None` if it did not parse.
    pub fn add_reply(&mut self, reply: Option<Reply<String>>, now: Instant) -> Option<Event> {
        let (first, summary) = (self.forgotten() + 1, &mut self.summary);
        let matched = reply.and_then(|(tid, answer)| Some((*self.sequences.get(&tid)?, answer)));
        let Some((sequence, answer)) = matched else {
            summary.ignored += 1;
            return None;
        };
        let request = &mut self.requests[(sequence - first) as usize];
        let time = now.duration_since(request.sent);
        match (std::mem::replace(&mut request.answered, true), answer) {
            (true, _) => summary.duplicates += 1,
            (false, Err(refusal)) => {
                summary.refused += 1;
                summary.last_refusal = Some(refusal);
                self.refusals.add(time);
                return Some(Event::Refused(sequence, refusal));
            }
            (false, Ok(_)) if time > self.wait => summary.late += 1,
            (false, Ok(name)) => {
                summary.received += 1;
                summary.name = Some(name.clone());
                self.times.add(time);
                return Some(Event::Pong(sequence, name, time));
            }
        }
        None
    }

    /// Returns each request once whose time has run out with no reply.
    pub fn next_overdue(&mut self, now: Instant) -> Option<Event> {
        self.checked = self.checked.max(self.forgotten());
        loop {
            let request = self
                .requests
                .get((self.checked - self.forgotten()) as usize)?;
            if !request.answered && now < request.sent + self.wait {
                return None;
            }
            self.checked += 1;
            if !request.answered {
                return Some(Event::Overdue(self.checked));
            }
        }
    }

    pub fn finish(self) -> Summary {
        Summary {
            rtt_us: self.times.times(),
            refused_rtt_us: self.refusals.times(),
            ..self.summary
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ping::Refusal;

    const WAIT: Duration = Duration::from_secs(1);

    fn times(micros: impl IntoIterator<Item = u64>) -> Option<[f64; 4]> {
        let mut histogram = Histogram::default();
        for micros in micros {
            histogram.add(Duration::from_micros(micros));
        }
        let times = histogram.times()?;
        Some([times.min, times.median, times.p99, times.max])
    }

    fn reply(tid: u64, answer: Result<&str, Refusal>) -> Option<Reply<String>> {
        Some((tid, answer.map(String::from)))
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
        assert_eq!(pong, Event::Pong(2, "a".into(), WAIT));
        assert!(!tally.all_answered());
        assert!(tally.add_reply(reply(10, Ok("b")), start).is_some());
        assert!(tally.all_answered());
        let summary = tally.finish();
        assert_eq!((summary.is_silent(), summary.received), (false, 2));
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
        assert_eq!((summary.is_silent(), summary.received), (true, 0));
        assert_eq!((summary.name, summary.rtt_us), (None, None));
    }

    #[test]
    fn a_lost_request_is_overdue_once() {
        let (mut tally, start) = two_requests();
        tally.add_reply(reply(10, Ok("a")), start);
        assert_eq!(tally.next_overdue(start), None);
        assert_eq!(tally.next_overdue(start + WAIT), Some(Event::Overdue(2)));
        assert_eq!(tally.next_overdue(start + WAIT), None);
    }

    #[test]
    fn an_endless_run_has_bounded_memory() {
        let (mut tally, start) = (Tally::new(WAIT), Instant::now());
        for tid in 0..300_000 {
            tally.add_request(tid, start);
            let now = start + Duration::from_nanos(1_000_000 + tid);
            assert_eq!(
                tally
                    .add_reply(reply(tid, Ok("a")), now)
                    .unwrap()
                    .sequence(),
                tid + 1
            );
        }
        assert_eq!(
            (tally.sequences.len(), tally.times.0.len()),
            (REMEMBERED, 3000)
        );
        assert_eq!(tally.add_reply(reply(0, Ok("a")), start), None);
        assert_eq!(tally.next_overdue(start + WAIT), None);
    }

    #[test]
    fn an_error_status_is_told_from_silence() {
        let (mut tally, start) = two_requests();
        let refusal = Refusal {
            status: 1,
            no_agent: false,
        };
        let event = tally.add_reply(reply(10, Err(refusal)), start);
        assert_eq!(event, Some(Event::Refused(1, refusal)));
        let summary = tally.finish();
        assert_eq!((summary.is_silent(), summary.received), (false, 0));
        assert_eq!((summary.refused, summary.last_refusal), (1, Some(refusal)));
    }
}
