// SPDX-License-Identifier: GPL-2.0

//! The measures of `prf analyze`.

use super::{
    stats::Stats,
    tracks::{check_waiting, Owner, Post, Tracks},
};
use crate::{
    model::{
        ring::{Event, Line, Message, Queue, Subject, Summary},
        verbs::WcStatus,
    },
    source::ring::Sink,
};
use anyhow::Result;
use foldhash::HashMap;
use memchr::memmem::Finder;
use serde::Serialize;

#[derive(Clone, Copy)]
pub enum IntervalKind {
    /// From one buffer that SDP made to the next.
    Send,
    /// From one data post of SDP to the next.
    Post,
}

/// One interval, and the event that ended it.
pub struct Interval {
    pub kind: IntervalKind,
    pub index: u64,
    pub buffer: u64,
    /// The number of digits that the buffer was written with.
    pub width: u8,
    pub ns: u64,
}

pub struct Report<'a> {
    pub summary: Summary,
    pub totals: Totals,
    /// QPs by device and number, then sockets.
    pub latency: Vec<Latency>,
    pub unpaired_completions: u64,
    pub pair: Option<PairReport<'a>>,
}

/// The measures over all QPs and sockets.
#[derive(Serialize)]
pub struct Totals {
    pub send_to_posted: Stats,
    pub send_interval: Stats,
    pub post_interval: Stats,
    pub qp_send_latency: Stats,
    pub qp_recv_latency: Stats,
    pub socket_latency: Stats,
}

/// Post to completion, on one queue of a QP or a socket.
pub struct Latency {
    pub owner: Owner,
    pub queue: Queue,
    pub posts: u64,
    pub failed: u64,
    pub stats: Stats,
}

impl Latency {
    /// Returns the device and the number, unless it is a socket's.
    pub fn qp(&self) -> Option<(&str, u32)> {
        match &self.owner {
            Owner::Qp { device, qpn, .. } => Some((device, *qpn)),
            _ => None,
        }
    }
}

#[derive(Serialize)]
pub struct PairReport<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub from_events: u64,
    pub to_events: u64,
    #[serde(flatten)]
    pub stats: Stats,
}

/// The times between events of one kind.
#[derive(Default)]
struct Intervals {
    last: Option<u64>,
    times: Vec<u64>,
}

#[derive(Default)]
struct Tally {
    posts: u64,
    failed: u64,
    times: Vec<u64>,
}

/// `--from` or `--to`.
struct Pattern<'a> {
    text: &'a str,
    finder: Finder<'a>,
    events: u64,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            finder: Finder::new(text),
            events: 0,
        }
    }

    fn matches(&mut self, line: &Line<'_>) -> bool {
        let matches = self.finder.find(line.message.as_bytes()).is_some();
        self.events += u64::from(matches);
        matches
    }
}

struct Pair<'a> {
    from: Pattern<'a>,
    to: Pattern<'a>,
    /// For each buffer, the time of its latest start, and whether that was a post on a QP.
    started: HashMap<u64, (u64, bool)>,
    times: Vec<u64>,
}

impl Pair<'_> {
    /// Takes an event, whether it is a start, and the post that it completed.
    fn event(
        &mut self,
        line: &Line<'_>,
        message: &Message<'_>,
        starts: bool,
        completed: Option<&Post<bool>>,
    ) -> Result<()> {
        if self.to.matches(line) {
            let latest = self.started.remove(&line.buffer);
            let start = match (message.subject, &message.event, latest) {
                // Several posts can be in flight with one buffer, so only this one's own will do.
                (Subject::Qp(_), Event::Completion(_), None | Some((_, true))) => {
                    completed.filter(|post| post.note).map(|post| post.time)
                }
                _ => latest.map(|(time, _)| time),
            };
            self.times
                .extend(start.map(|start| line.time.saturating_sub(start)));
        }
        if starts && line.buffer != 0 {
            let is_post = matches!(message.event, Event::Post { .. });
            self.started.insert(line.buffer, (line.time, is_post));
        }
        check_waiting(self.started.len())
    }
}

pub struct Analysis<'a, F> {
    /// The time at which each buffer that is not yet posted was made.
    created: HashMap<u64, u64>,
    send_to_posted: Vec<u64>,
    /// By [`IntervalKind`].
    intervals: [Intervals; 2],
    on_interval: F,
    /// A post's note says whether it matches `--from`.
    tracks: Tracks<bool>,
    /// By track and [`Queue`].
    tallies: Vec<[Tally; 2]>,
    unpaired: u64,
    pair: Option<Pair<'a>>,
}

impl<'a, F: FnMut(Interval) -> Result<()>> Analysis<'a, F> {
    pub fn new(pair: Option<(&'a str, &'a str)>, on_interval: F) -> Self {
        Self {
            created: HashMap::default(),
            send_to_posted: Vec::new(),
            intervals: Default::default(),
            on_interval,
            tracks: Tracks::default(),
            tallies: Vec::new(),
            unpaired: 0,
            pair: pair.map(|(from, to)| Pair {
                from: Pattern::new(from),
                to: Pattern::new(to),
                started: HashMap::default(),
                times: Vec::new(),
            }),
        }
    }

    #[inline]
    fn interval(&mut self, kind: IntervalKind, line: &Line<'_>) -> Result<()> {
        let intervals = &mut self.intervals[kind as usize];
        let Some(last) = intervals.last.replace(line.time) else {
            return Ok(());
        };
        let ns = line.time.saturating_sub(last);
        intervals.times.push(ns);
        (self.on_interval)(Interval {
            kind,
            index: line.index,
            buffer: line.buffer,
            width: line.width as u8,
            ns,
        })
    }

    /// Takes SDP's three measures.
    #[inline(always)]
    fn measure(&mut self, line: &Line<'_>, message: &Message<'_>) -> Result<()> {
        match message.event {
            Event::SdpCreated => {
                if line.buffer != 0 {
                    self.created.insert(line.buffer, line.time);
                    check_waiting(self.created.len())?;
                }
                self.interval(IntervalKind::Send, line)
            }
            Event::SdpPosted { data } => {
                // Any post uses the buffer up. The next with its address is another buffer.
                let created = self.created.remove(&line.buffer);
                if !data {
                    return Ok(());
                }
                if let Some(created) = created {
                    self.send_to_posted.push(line.time.saturating_sub(created));
                }
                self.interval(IntervalKind::Post, line)
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn tally(&mut self, track: usize, queue: Queue) -> &mut Tally {
        if track >= self.tallies.len() {
            self.tallies.resize_with(track + 1, Default::default);
        }
        &mut self.tallies[track][queue as usize]
    }

    pub fn finish(mut self, summary: Summary) -> Report<'a> {
        let (mut latency, mut totals) = (Vec::new(), [const { Vec::new() }; 3]);
        for (track, tallies) in self.tallies.into_iter().enumerate() {
            let Some(owner) = self.tracks.owner(track) else {
                break;
            };
            for (queue, mut tally) in [Queue::Send, Queue::Recv].into_iter().zip(tallies) {
                let total = match owner {
                    Owner::Qp { .. } => queue as usize,
                    _ => 2,
                };
                totals[total].extend_from_slice(&tally.times);
                if tally.posts != 0 {
                    latency.push(Latency {
                        owner: owner.clone(),
                        queue,
                        posts: tally.posts,
                        failed: tally.failed,
                        stats: Stats::of(&mut tally.times),
                    });
                }
            }
        }
        // The sort is stable, so a number's lives and queues stay in order.
        latency.sort_by(|a, b| (a.qp().is_none(), a.qp()).cmp(&(b.qp().is_none(), b.qp())));
        let [qp_send_latency, qp_recv_latency, socket_latency] =
            totals.map(|mut times| Stats::of(&mut times));
        let [send_interval, post_interval] = self.intervals.map(|mut of| Stats::of(&mut of.times));
        Report {
            summary,
            totals: Totals {
                send_to_posted: Stats::of(&mut self.send_to_posted),
                send_interval,
                post_interval,
                qp_send_latency,
                qp_recv_latency,
                socket_latency,
            },
            latency,
            unpaired_completions: self.unpaired,
            pair: self.pair.map(|mut pair| PairReport {
                from: pair.from.text,
                to: pair.to.text,
                from_events: pair.from.events,
                to_events: pair.to.events,
                stats: Stats::of(&mut pair.times),
            }),
        }
    }
}

impl<F: FnMut(Interval) -> Result<()>> Sink for Analysis<'_, F> {
    fn restart(&mut self) -> Result<()> {
        self.created = HashMap::default();
        self.intervals.iter_mut().for_each(|of| of.last = None);
        self.tracks.restart();
        if let Some(pair) = &mut self.pair {
            pair.started = HashMap::default();
        }
        Ok(())
    }

    #[inline(always)]
    fn event(&mut self, line: &Line<'_>, message: &Message<'_>) -> Result<()> {
        self.measure(line, message)?;

        let starts = self
            .pair
            .as_mut()
            .is_some_and(|pair| pair.from.matches(line));
        let step = self.tracks.follow(line, message, || starts)?;
        if let Some(step) = &step {
            match (&message.event, &step.completed) {
                (Event::SdpPosted { .. }, _) => self.tally(step.track, Queue::Send).posts += 1,
                (Event::Post { queue, .. }, _) => self.tally(step.track, *queue).posts += 1,
                (Event::SdpCompleted | Event::Completion(WcStatus::Success), Some(post)) => {
                    let ns = line.time.saturating_sub(post.time);
                    self.tally(step.track, post.queue).times.push(ns);
                }
                (_, Some(post)) => self.tally(step.track, post.queue).failed += 1,
                (Event::SdpCompleted | Event::Completion(_), None) => self.unpaired += 1,
                _ => {}
            }
        }
        let Some(pair) = &mut self.pair else {
            return Ok(());
        };
        let completed = step.and_then(|step| step.completed);
        pair.event(line, message, starts, completed.as_ref())
    }
}
