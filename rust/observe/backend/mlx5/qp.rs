// SPDX-License-Identifier: GPL-2.0

//! A queue pair that is being followed, and the errors that have been read for it.

use super::{
    cq::{Cq, Seen},
    cqe::{Cqe, Queue},
    wqe::{send_opcode, WorkQueues},
};
use crate::{
    backend::reader::{ErrorCqe, Finding, Interval},
    event::{Opcode, Site, WorkError, WorkRequest},
};
use rdma::names::Status;
use support::identity::Identity;

/// The error completions that have not been taken yet.
struct News {
    first: Option<(Cqe, Queue, Status)>,
    flushes: u32,
    interval: Interval,
}

/// A queue pair.
pub(super) struct Followed {
    pub(super) number: u32,
    /// The send and the receive CQ, each with its count of gaps when the queue pair was last well.
    pub(super) cqs: [Option<(Identity, u32)>; 2],
    pub(super) queues: Option<WorkQueues>,
    /// Whether its context names its peer.
    pub(super) connected: bool,
    /// Whether DEVX has made it.
    pub(super) direct: bool,
    /// The first send and the first receive that have had an error or a flush.
    pub(super) failed: [Option<u16>; 2],
    /// No send from this counter on has completed, as long as its CQ has this count of gaps.
    pub(super) unfinished: (u16, u32),
    /// How many send completions have been read, since a counter of 16 bits soon comes round.
    pub(super) finished: u32,
    news: Option<News>,
}

impl Followed {
    pub(super) fn new(number: u32, cqs: [Option<Identity>; 2], queues: Option<WorkQueues>) -> Self {
        Self {
            number,
            cqs: cqs.map(|cq| cq.map(|cq| (cq, 0))),
            queues,
            connected: false,
            direct: false,
            failed: [None; 2],
            unfinished: (0, 0),
            finished: 0,
            news: None,
        }
    }

    /// Returns each of its CQs once.
    pub(super) fn distinct_cqs(&self) -> impl Iterator<Item = Identity> {
        let [send, receive] = self.cqs.map(|cq| cq.map(|(cq, _)| cq));
        [send, receive.filter(|_| receive != send)]
            .into_iter()
            .flatten()
    }

    /// Takes in a completion with its number. Returns whether that is the first of its news.
    pub(super) fn complete(&mut self, cq: Identity, seen: Seen) -> Option<bool> {
        let (queue, status) = seen.cqe.outcome()?;
        // A process can write anything into its own CQs, but must not speak for another's.
        self.cqs.get(queue as usize)?.filter(|own| own.0 == cq)?;
        if status == Status::Success {
            if queue == Queue::Send {
                self.unfinished = (seen.cqe.wqe_counter().wrapping_add(1), seen.gaps);
                self.finished = self.finished.wrapping_add(1);
            }
            let own = self.cqs.iter_mut().flatten().filter(|own| own.0 == cq);
            own.filter(|_| self.failed == [None; 2])
                .for_each(|(_, gaps)| *gaps = seen.gaps);
            return None;
        }
        let failed = self.failed.get_mut(queue as usize)?;
        failed.get_or_insert(seen.cqe.wqe_counter());
        let (fresh, interval) = (self.news.is_none(), seen.interval);
        let news = self.news.get_or_insert(News {
            first: None,
            flushes: 0,
            interval,
        });
        if status == Status::WrFlushErr {
            news.flushes = news.flushes.saturating_add(1);
        } else if news.first.is_none() {
            news.first = Some((seen.cqe, queue, status));
            news.interval = interval;
        }
        Some(fresh)
    }

    /// Takes all that has been posted for done, as of the count of gaps that its send CQ has now.
    pub(super) fn forget_sends(&mut self, gaps: u32) {
        let posted = self.queues.as_ref().and_then(WorkQueues::posted);
        self.unfinished = (posted.unwrap_or(0), gaps);
    }

    pub(super) fn may_have_sends(&self) -> bool {
        let posted = self.queues.as_ref().and_then(WorkQueues::posted);
        posted.is_some_and(|posted| posted != self.unfinished.0)
    }

    /// Returns the counter of a send that had not completed when its CQ was last read.
    pub(super) fn oldest_send(&mut self, cq: Option<&Cq>) -> Option<u16> {
        let gaps = cq.filter(|cq| cq.is_readable()).map(|cq| cq.gaps);
        if gaps != Some(self.unfinished.1) || self.failed != [None; 2] {
            self.forget_sends(gaps.unwrap_or(0));
            return None;
        }
        let (counter, waits) = self.queues.as_ref()?.next_signalled(self.unfinished.0)?;
        self.unfinished.0 = counter;
        waits.then_some(counter)
    }

    /// Takes its news.
    pub(super) fn take(&mut self, roce: bool) -> Option<Finding> {
        let news = self.news.take()?;
        Some(Finding {
            first: news.first.map(|first| self.describe(first, roce)),
            flushes: news.flushes,
            interval: news.interval,
        })
    }

    fn describe(&self, (cqe, queue, status): (Cqe, Queue, Status), roce: bool) -> ErrorCqe {
        let (queues, counter) = (self.queues.as_ref(), cqe.wqe_counter());
        let mut request = WorkRequest::default();
        let (side, peer) = if queue == Queue::Send {
            let send = queues.and_then(|queues| queues.send(counter));
            request.opcode = send_opcode(cqe.wqe_opcode()).map(Opcode::Send);
            request = send.and_then(|send| send.request()).unwrap_or(request);
            (Site::Requester, send.and_then(|send| send.peer(roce)))
        } else {
            request.opcode = Some(Opcode::Receive);
            request = queues.map_or(request, |queues| queues.receive(counter));
            (Site::Responder, None)
        };
        let error = WorkError {
            vendor_error: Some(cqe.vendor_syndrome.into()),
            ..WorkError::new(status, request)
        };
        ErrorCqe { error, side, peer }
    }
}
