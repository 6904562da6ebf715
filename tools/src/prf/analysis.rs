// SPDX-License-Identifier: GPL-2.0

//! The measures of `prf analyze`.

use super::{
    line::Event,
    log::{Sink, Summary},
    message::{Message, OnQp, Queue, DATA, SUCCESS},
    stats::Stats,
    tracks::{check_waiting, Kind, Post, Track, Tracks},
};
use anyhow::Result;
use foldhash::HashMap;
use memchr::memmem::Finder;
use serde::Serialize;

/// One send or post interval, and the event that ended it.
pub struct Interval {
    pub is_post: bool,
    pub index: u64,
    pub buffer: u64,
    pub width: u8,
    pub micros: u64,
}

#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(flatten)]
    pub summary: Summary,
    pub send_to_posted: Stats,
    pub send_interval: Stats,
    pub post_interval: Stats,
    /// Post to completion, over the send queues of all QPs.
    pub qp_send_latency: Stats,
    pub qp_recv_latency: Stats,
    pub socket_latency: Stats,
    pub latency: Vec<Latency>,
    pub unpaired_completions: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pair: Option<PairReport<'a>>,
}

/// Post to completion, on one queue of a QP or a socket.
#[derive(Serialize)]
pub struct Latency {
    pub name: String,
    device: Option<String>,
    qpn: Option<u32>,
    pub queue: Queue,
    pub posts: u64,
    pub failed: u64,
    #[serde(flatten)]
    pub stats: Stats,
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

    fn matches(&mut self, event: &Event<'_>) -> bool {
        let matches = self.finder.find(event.message).is_some();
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
        event: &Event<'_>,
        message: Message<'_>,
        starts: bool,
        completed: Option<&Post<bool>>,
    ) -> Result<()> {
        if self.to.matches(event) {
            let latest = self.started.remove(&event.buffer);
            let start = match (message, latest) {
                // Several posts can be in flight with one buffer, so only this one's own will do.
                (Message::Qp(_, OnQp::Completion { .. }), None | Some((_, true))) => {
                    completed.filter(|post| post.note).map(|post| post.time)
                }
                _ => latest.map(|(time, _)| time),
            };
            self.times
                .extend(start.map(|start| event.time.saturating_sub(start)));
        }
        if starts && event.buffer != 0 {
            let is_post = matches!(message, Message::Qp(_, OnQp::Post(_)));
            self.started.insert(event.buffer, (event.time, is_post));
        }
        check_waiting(self.started.len())
    }
}

pub struct Analysis<'a, F> {
    /// The time at which each buffer that is not yet posted was made.
    created: HashMap<u64, u64>,
    send_to_posted: Vec<u64>,
    /// Of sends, then of posts.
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
            tracks: Tracks::new(),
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
    fn interval(&mut self, is_post: bool, event: &Event<'_>) -> Result<()> {
        let intervals = &mut self.intervals[usize::from(is_post)];
        let Some(last) = intervals.last.replace(event.time) else {
            return Ok(());
        };
        let micros = event.time.saturating_sub(last);
        intervals.times.push(micros);
        (self.on_interval)(Interval {
            is_post,
            index: event.index,
            buffer: event.buffer,
            width: event.width as u8,
            micros,
        })
    }

    /// Takes SDP's three measures.
    #[inline]
    fn measure(&mut self, event: &Event<'_>, message: Message<'_>) -> Result<()> {
        match message {
            Message::Created => {
                if event.buffer != 0 {
                    self.created.insert(event.buffer, event.time);
                    check_waiting(self.created.len())?;
                }
                self.interval(false, event)
            }
            Message::Posted(mid) => {
                // Any post uses the buffer up. The next with its address is another buffer.
                let created = self.created.remove(&event.buffer);
                if !mid.starts_with(DATA) {
                    return Ok(());
                }
                if let Some(created) = created {
                    self.send_to_posted.push(event.time.saturating_sub(created));
                }
                self.interval(true, event)
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn tally(&mut self, track: usize, queue: Queue) -> &mut Tally {
        if track >= self.tallies.len() {
            self.tallies.resize_with(track + 1, Default::default);
        }
        &mut self.tallies[track][queue as usize]
    }

    pub fn finish(mut self, summary: Summary) -> Report<'a> {
        let (mut latency, mut totals) = (Vec::new(), [const { Vec::new() }; 3]);
        for (track, tallies) in self.tracks.all.iter().zip(self.tallies) {
            for (queue, tally) in [Queue::Send, Queue::Recv].into_iter().zip(tallies) {
                let total = if track.kind == Kind::Qp {
                    queue as usize
                } else {
                    2
                };
                totals[total].extend_from_slice(&tally.times);
                if tally.posts != 0 {
                    latency.push(Latency::new(track, queue, tally));
                }
            }
        }
        // The sort is stable, so a number's lives and queues stay in order. Sockets come last.
        latency.sort_by(|a, b| a.order().cmp(&b.order()));
        let [qp_send_latency, qp_recv_latency, socket_latency] =
            totals.map(|mut times| Stats::of(&mut times));
        let [send_interval, post_interval] = self.intervals.map(|mut of| Stats::of(&mut of.times));
        Report {
            summary,
            send_to_posted: Stats::of(&mut self.send_to_posted),
            send_interval,
            post_interval,
            qp_send_latency,
            qp_recv_latency,
            socket_latency,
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

impl Latency {
    fn order(&self) -> (bool, Option<&str>, Option<u32>) {
        (self.device.is_none(), self.device.as_deref(), self.qpn)
    }

    fn new(track: &Track<bool>, queue: Queue, mut tally: Tally) -> Self {
        let qp = track.key.split_once(" qp ");
        Self {
            name: track.name(),
            device: qp.map(|(device, _)| device.into()),
            qpn: qp.and_then(|(_, number)| number.parse().ok()),
            queue,
            posts: tally.posts,
            failed: tally.failed,
            stats: Stats::of(&mut tally.times),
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

    #[inline]
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        let message = Message::parse(event.message);
        self.measure(event, message)?;

        let starts = self
            .pair
            .as_mut()
            .is_some_and(|pair| pair.from.matches(event));
        let step = self.tracks.follow(event, message, || starts)?;
        if let Some(step) = &step {
            match (message, &step.completed) {
                (Message::Posted(_), _) => self.tally(step.track, Queue::Send).posts += 1,
                (Message::Qp(_, OnQp::Post(request)), _) => {
                    self.tally(step.track, request.queue).posts += 1;
                }
                (Message::Qp(_, OnQp::Completion { status }), Some(post)) if status != SUCCESS => {
                    self.tally(step.track, post.queue).failed += 1;
                }
                (_, Some(post)) => {
                    let micros = event.time.saturating_sub(post.time);
                    self.tally(step.track, post.queue).times.push(micros);
                }
                (Message::Completed | Message::Qp(_, OnQp::Completion { .. }), None) => {
                    self.unpaired += 1;
                }
                _ => {}
            }
        }
        let Some(pair) = &mut self.pair else {
            return Ok(());
        };
        let completed = step.and_then(|step| step.completed);
        pair.event(event, message, starts, completed.as_ref())
    }
}
