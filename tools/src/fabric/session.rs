// SPDX-License-Identifier: GPL-2.0

//! Sending requests over a link, and waiting for the replies.

use super::{
    error::Result,
    link::{Link, Received},
    packet::{self, Mad},
    stop::Stop,
    tally::Tally,
};
use crate::model::ping::{Event, Finding, Summary};
use std::{
    io,
    time::{Duration, Instant},
};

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

fn as_mad(received: &Received) -> Option<&Mad> {
    let mad = received.payload.as_slice().try_into().ok();
    mad.filter(|_| received.peer_qpn == Some(packet::GSI_QPN))
}

/// Sends the pings of `plan`, and passes what happens to `show`.
pub fn exchange(
    link: &mut dyn Link,
    plan: &Plan,
    stop: &Stop,
    mut show: impl FnMut(Event) -> io::Result<()>,
) -> Result<Summary> {
    let mut tally = Tally::new(plan.wait);
    // The time for the next request, and for giving up on the last.
    let (mut due, mut over) = (Instant::now(), Instant::now());
    let end = plan.deadline.map(|deadline| due + deadline);
    let mut go_on = true;
    while go_on {
        let more = Some(tally.sent()) != plan.count && end.is_none_or(|end| due < end);
        if more && Instant::now() >= due {
            let tid = link.tid()?;
            let (request, now) = (packet::ping(plan.oui, tid), Instant::now());
            link.send(packet::GSI_QPN, &request)?;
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
                as_mad(&received).and_then(|mad| packet::name(plan.oui, mad)),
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
        link.send(packet::GSI_QPN, &request(tid))?;
        while Instant::now() < deadline {
            if !stop.sleep(link, deadline)? {
                return Err(Finding::Interrupted.into());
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
