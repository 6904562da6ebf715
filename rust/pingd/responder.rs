// SPDX-License-Identifier: GPL-2.0

//! Answering the pings of one port.
//!
//! Addressing a reply on RoCE can wait a second for the neighbour, and the receive handler holds up
//! every MAD of the port. So the handler only queues, and workers answer.

use crate::wire;
use core::fmt;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{
    device::Device,
    mad::{Agent, Handler, Request},
    owner::host_names,
    workqueue::Workqueue,
    MaySleep,
};

/// The most requests of one port that are queued, being answered or being sent.
const MAX_BACKLOG: u64 = 128;

/// How many senders can be unreachable before they delay the others.
const WORKERS: u8 = 16;

/// Every request ends up in exactly one of `replies`, `short`, `dropped` and `backlog`.
pub(crate) struct Counters {
    requests: Atomic<u64>,
    replies: Atomic<u64>,
    short: Atomic<u64>,
    dropped: Atomic<u64>,
    backlog: Atomic<u64>,
}

impl Counters {
    pub(crate) fn new() -> Self {
        Self {
            requests: Atomic::new(0),
            replies: Atomic::new(0),
            short: Atomic::new(0),
            dropped: Atomic::new(0),
            backlog: Atomic::new(0),
        }
    }

    /// Takes a request out of the backlog.
    fn finish(&self, answered: bool) {
        let outcome = if answered {
            &self.replies
        } else {
            &self.dropped
        };
        outcome.add(1, Relaxed);
        self.backlog.fetch_sub(1, Relaxed);
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "requests={} replies={} short={} dropped={} backlog={}",
            self.requests.load(Relaxed),
            self.replies.load(Relaxed),
            self.short.load(Relaxed),
            self.dropped.load(Relaxed),
            self.backlog.load(Relaxed),
        )
    }
}

struct Queue {
    counters: Arc<Counters>,
    workers: Workqueue,
}

impl Handler for Queue {
    fn received(&self, request: Request, sleep: &MaySleep) {
        self.counters.requests.add(1, Relaxed);
        if request.mad().is_none() {
            self.counters.short.add(1, Relaxed);
            return;
        }
        // A port's requests come one at a time, so the backlog cannot grow after this check.
        if self.counters.backlog.load(Relaxed) >= MAX_BACKLOG {
            self.counters.dropped.add(1, Relaxed);
            return;
        }
        self.counters.backlog.add(1, Relaxed);
        let counters = self.counters.clone();
        let work = move |sleep: &MaySleep| {
            if answer(&request, sleep).is_err() {
                counters.finish(false);
            }
        };
        if self.workers.spawn(sleep, work).is_err() {
            self.counters.finish(false);
        }
    }

    fn sent(&self, success: bool) {
        self.counters.finish(success);
    }
}

fn answer(request: &Request, sleep: &MaySleep) -> Result {
    let (host, domain) = host_names();
    let mad = wire::reply(
        request.mad().ok_or(EINVAL)?,
        host.as_bytes(),
        domain.as_bytes(),
    );
    request.reply(&mad, sleep)?.post()
}

/// Answers pings until it is dropped.
pub(crate) struct Responder<'a> {
    _agent: Agent<'a, Queue>,
}

impl<'a> Responder<'a> {
    pub(crate) fn start(device: &'a Device, port: u32, counters: Arc<Counters>) -> Result<Self> {
        let workers = Workqueue::new(c"ib_pingd", WORKERS)?;
        let _agent = Agent::register(device, port, &wire::REQUESTS, Queue { counters, workers })?;
        Ok(Self { _agent })
    }
}
