// SPDX-License-Identifier: GPL-2.0

//! Reading errors from CQs that hardware writes and that their owners poll with no system call.

use super::backlog::Backlog;
use crate::event::{Contents, Site, WorkError};
use core::any::Any;
use kernel::prelude::*;
use rdma::{
    attr::{Attributes, Path},
    names::{Event, QpState, QpType},
    qp::{QpRef, SharedQueues},
};
use support::{identity::Identity, named_enum};

named_enum! {
    /// A transport that verbs has no [`QpType`] for.
    Transport {
        /// The initiator of dynamic connections, which names a peer in each request.
        Dci => "DCI",
        /// Their target.
        Dct => "DCT",
    }
}

named_enum! {
    /// Why an error may not have been read.
    Unread {
        /// Later completions took its place first.
        Overwritten => "overwritten",
        /// The CQ is not in host memory or not a plain ring, or the queue pair is not followed.
        Unreadable => "unreadable",
    }
}

/// The times, on `CLOCK_MONOTONIC`, between which a completion was written.
#[derive(Clone, Copy)]
pub struct Interval {
    /// When it was not there yet.
    pub earliest_ns: u64,
    /// When it was there.
    pub latest_ns: u64,
}

/// An error completion that is not a flush.
#[derive(Clone, Copy)]
pub struct ErrorCqe {
    /// Its status and its request.
    pub error: WorkError,
    /// [`Site::Requester`] or [`Site::Responder`].
    pub side: Site,
    /// The number of the peer and the way there, if the request names them. The path has no source.
    pub peer: Option<(u32, Option<Path>)>,
}

/// The error completions of one queue pair since it was last asked about.
#[derive(Clone, Copy)]
pub struct Finding {
    /// The first that is not a flush.
    pub first: Option<ErrorCqe>,
    /// How many are flushes.
    pub flushes: u32,
    /// Of `first`, or else of the first flush.
    pub interval: Interval,
}

/// A queue pair that the RDMA core knows nothing of.
pub struct DirectQp {
    /// Its number.
    pub number: u32,
    /// Its type, which is [`QpType::Driver`] if it has a `transport`.
    pub kind: QpType,
    /// Its transport, if verbs has no such type.
    pub transport: Option<Transport>,
    /// Its CQs.
    pub queues: SharedQueues,
    /// What it was created with.
    pub attributes: Attributes,
}

/// What happens to a queue pair past the RDMA core, as with mlx5's DEVX.
pub enum Direct {
    /// The current task has created it. It is being followed.
    Created(DirectQp),
    /// The current task is about to move it to this state.
    Modifying(QpState),
    /// The current task has tried to set these attributes.
    Modified(Attributes, Result),
    /// The current task is about to destroy it.
    Destroying,
    /// The hardware has raised an event on it.
    Event(Event),
}

/// How far one pass over all CQs has come.
pub struct Sweep {
    pub(super) next: Identity,
    /// How many more entries of `next` may be read, once it has been begun.
    pub(super) allowance: Option<u32>,
    /// How many CQs had new entries.
    pub(super) busy: u32,
}

impl Sweep {
    /// A pass that has not begun.
    pub const START: Self = Self {
        next: Identity::NONE,
        allowance: None,
        busy: 0,
    };
}

/// How far one search for work that waits has come.
pub struct Scan {
    /// The next queue pair, and after the last of those the next CQ.
    pub(super) qp: Option<Identity>,
    pub(super) cq: Option<Identity>,
}

impl Scan {
    /// A search that has not begun.
    pub const START: Self = Self {
        qp: Some(Identity::NONE),
        cq: Some(Identity::NONE),
    };

    /// Whether it has ended.
    pub fn is_over(&self) -> bool {
        self.cq.is_none()
    }
}

/// Follows the CQs of one device.
///
/// It writes to no queue and sends no command. No method sleeps, and each does a bounded amount of
/// work. It trusts its user to tell it of every queue pair's creation, reset and destruction: a
/// completion is taken to be of whichever had its number at the time that it was written.
pub trait CqReader: Send {
    /// Follows `qp`, if it can, from now on.
    fn add(&mut self, qp: &QpRef);

    /// Forgets a queue pair. That has to come before the driver frees its queues.
    fn remove(&mut self, qp: Identity);

    /// Forgets the errors of a queue pair that has been reset, or has entered RTS.
    fn restart(&mut self, qp: Identity);

    /// Reads the CQs of a queue pair to their ends, and takes what was found for it.
    fn read(&mut self, qp: Identity) -> Option<Finding>;

    /// Takes one step of a pass over all CQs. Returns whether there are more.
    fn sweep(&mut self, sweep: &mut Sweep) -> bool;

    /// Returns the first queue pair past `last` that [`CqReader::read`] has something for.
    fn next_found(&self, last: Identity) -> Option<Identity>;

    /// Returns why an error of this queue pair may have been missed, if one may. It takes less to
    /// doubt one that is known to have `failed`.
    fn unread(&self, qp: Identity, failed: bool) -> Option<Unread>;

    /// Copies each queue from its first request that has had an error or a flush. With no such
    /// send, none counts as outstanding.
    fn contents(&self, qp: Identity) -> Option<Contents>;

    /// Takes one step of a search, which may find a queue pair that has a [`CqReader::backlog`].
    fn next_waiting(&mut self, scan: &mut Scan) -> Option<Identity>;

    /// Returns what a queue pair waits for, as far as its CQs have been read. Of its sends, only
    /// those that are signalled show that.
    fn backlog(&mut self, qp: Identity) -> Backlog;

    /// Copies the sends from the one that [`CqReader::backlog`] last found waiting.
    fn waiting(&self, qp: Identity) -> Option<Contents>;

    /// Takes in a [`QpEvents::driver_notice`](crate::event::QpEvents::driver_notice).
    fn notice(&mut self, notice: &dyn Any) -> Option<(Identity, Direct)>;
}
