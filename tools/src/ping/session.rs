// SPDX-License-Identifier: GPL-2.0

//! Sending requests over a link, and waiting for the replies.

use super::{
    link::{Link, Received, Unreachable},
    tally::{Summary, Tally},
    wire::{self, Mad, Request},
    Outcome,
};
use anyhow::{Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::{
    io,
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

pub use super::tally::Event;

/// What to send to each target.
#[derive(Clone, Copy)]
pub struct Plan {
    /// `None` for no end.
    pub count: Option<u64>,
    pub interval: Duration,
    pub wait: Duration,
    pub deadline: Option<Duration>,
    pub flood: bool,
    pub oui: u32,
    pub sweep: bool,
}

/// Takes the name of the peer, and what has happened.
pub type Show<'a> = dyn FnMut(&str, Event) -> io::Result<()> + 'a;

/// A socket that is readable, for every thread, once the user has asked the run to end.
pub struct Stop {
    reader: UnixStream,
    writer: UnixStream,
}

impl Stop {
    pub fn never() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        Ok(Self { reader, writer })
    }

    pub fn on_signals() -> io::Result<Self> {
        let this = Self::never()?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, this.writer.try_clone()?)?;
        }
        Ok(this)
    }

    pub fn is_asked(&self) -> bool {
        let file = &mut [PollFd::new(&self.reader, PollFlags::IN)];
        poll(file, Some(&Timespec::default())) == Ok(1)
    }

    /// Sleeps until `link` may have something, or until `deadline`. Returns whether to go on.
    pub fn sleep(&self, link: &mut dyn Link, deadline: Instant) -> Result<bool> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let mut files = [
            PollFd::from_borrowed_fd(link.as_fd(), PollFlags::IN),
            PollFd::new(&self.reader, PollFlags::IN),
        ];
        match poll(&mut files, Some(&timeout.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).context("cannot wait for a reply"),
        }
        let [readable, signalled] = files.map(|file| !file.revents().is_empty());
        if readable {
            link.woken();
        }
        Ok(!signalled)
    }
}

fn as_mad(received: &Received) -> Option<&Mad> {
    let mad = received.payload.as_slice().try_into().ok();
    mad.filter(|_| received.peer_qpn == Some(wire::GSI_QPN))
}

/// Sends the pings of `plan`, and passes what happens to `show`.
pub fn exchange(
    link: &mut dyn Link,
    plan: &Plan,
    stop: &Stop,
    mut show: impl FnMut(Event) -> io::Result<()>,
) -> Result<Summary> {
    let (mut tally, ping) = (Tally::new(plan.wait), Request::ping(plan.oui));
    // The time for the next request, and for giving up on the last.
    let (mut due, mut over) = (Instant::now(), Instant::now());
    let end = plan.deadline.map(|deadline| due + deadline);
    let mut go_on = true;
    while go_on {
        let more = Some(tally.sent()) != plan.count && end.is_none_or(|end| due < end);
        if more && Instant::now() >= due {
            let tid = link.tid()?;
            let (request, now) = (ping.mad(tid, &[]), Instant::now());
            link.send(wire::GSI_QPN, &request)?;
            tally.add_request(tid, now);
            (due, over) = (now + plan.interval, now + plan.wait);
        }
        let more = Some(tally.sent()) != plan.count && end.is_none_or(|end| due < end);
        if !more && (tally.all_answered() || Instant::now() >= over) {
            break;
        }
        go_on = stop.sleep(link, if more { due } else { over })?;
        while let Some(received) = link.receive()? {
            let (now, reply) = (
                Instant::now(),
                as_mad(&received).and_then(|m| ping.reply(m)),
            );
            if let Some(event) = tally.add_reply(reply, now) {
                if plan.flood && event.sequence() == tally.sent() {
                    due = now;
                }
                show(event)?;
            }
        }
        while let Some(event) = tally.next_overdue(Instant::now()) {
            show(event)?;
        }
    }
    Ok(tally.finish())
}

/// Sends a request up to three times. `parse` gives a reply's transaction ID and its meaning.
pub fn call<T>(
    link: &mut dyn Link,
    request: impl Fn(u64) -> Mad,
    parse: impl Fn(&Mad) -> Option<(u64, T)>,
    wait: Duration,
    stop: &Stop,
) -> Result<Option<T>> {
    let mut tids = Vec::new();
    for _ in 0..3 {
        let (tid, deadline) = (link.tid()?, Instant::now() + wait);
        tids.push(tid);
        link.send(wire::GSI_QPN, &request(tid))?;
        while Instant::now() < deadline {
            if !stop.sleep(link, deadline)? {
                return Err(interrupted());
            }
            while let Some(received) = link.receive()? {
                let reply = as_mad(&received).and_then(&parse);
                if let Some((_, answer)) = reply.filter(|(tid, _)| tids.contains(tid)) {
                    return Ok(Some(answer));
                }
            }
        }
    }
    Ok(None)
}

pub fn interrupted() -> anyhow::Error {
    Unreachable::error(
        Outcome::Interrupted,
        "interrupted before it was done".into(),
    )
}
