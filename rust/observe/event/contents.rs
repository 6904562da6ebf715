// SPDX-License-Identifier: GPL-2.0

//! What a queue pair's queues hold. Never payload, keys or local addresses.

use core::fmt;
use kernel::prelude::*;
use rdma::names::{CompletionOpcode, SendOpcode, Status};
use support::named_enum;

/// The most entries that are copied from one queue.
pub const MAX_ENTRIES: usize = 16;

/// The operation of a work request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opcode {
    /// One of the send queue.
    Send(SendOpcode),
    /// A receive.
    Receive,
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Send(opcode) => opcode.name(),
            Self::Receive => "RECV",
        })
    }
}

named_enum! {
    /// How far the driver has got with a send.
    Progress {
        /// It has not begun.
        Posted => "posted",
        /// Some of it has been sent.
        Sending => "sending",
        /// All of it has been sent, and awaits an answer.
        Sent => "sent",
        /// It is about to complete.
        Done => "done",
        /// It has failed.
        Failed => "failed",
    }
}

/// A work request, as far as it is known.
///
/// For a kernel queue pair, `id` and `remote_addr` can be kernel addresses.
#[derive(Clone, Copy, Default)]
pub struct WorkRequest {
    /// The owner's `wr_id`.
    pub id: Option<u64>,
    /// The operation.
    pub opcode: Option<Opcode>,
    /// The size of its buffers.
    pub length: Option<u32>,
    /// The address at the peer.
    pub remote_addr: Option<u64>,
    /// How far it has got.
    pub progress: Option<Progress>,
    /// The sequence number of its first packet.
    pub psn: Option<u32>,
}

impl WorkRequest {
    pub(crate) fn with_id(id: u64) -> Self {
        let id = Some(id);
        Self {
            id,
            ..Self::default()
        }
    }

    pub(crate) fn receive(id: u64, length: u32) -> Self {
        Self {
            opcode: Some(Opcode::Receive),
            length: Some(length),
            ..Self::with_id(id)
        }
    }

    pub(crate) fn send(id: u64, opcode: Option<SendOpcode>, length: u32, remote: u64) -> Self {
        Self {
            opcode: opcode.map(Opcode::Send),
            length: Some(length),
            // Other opcodes keep keys or pointers in that place.
            remote_addr: opcode.is_some_and(SendOpcode::is_remote).then_some(remote),
            ..Self::with_id(id)
        }
    }
}

/// A completion in a CQ.
#[derive(Clone, Copy)]
pub struct CqEntry {
    /// The owner's `wr_id`.
    pub id: u64,
    /// Its status.
    pub status: Option<Status>,
    /// Its operation, if it succeeded.
    pub opcode: Option<CompletionOpcode>,
    /// The bytes transferred.
    pub length: u32,
    /// Whether it is of this queue pair, rather than another on the same CQ.
    pub own: bool,
    /// Whether the owner has taken it from the queue.
    pub polled: bool,
}

/// Part of a queue, oldest entry first.
pub struct Excerpt<T> {
    /// How many entries wait in the whole queue.
    pub outstanding: u32,
    /// Up to [`MAX_ENTRIES`] entries; none if memory was short.
    pub entries: KVec<T>,
}

impl<T> Excerpt<T> {
    pub(crate) fn new(outstanding: u32, entries: impl Iterator<Item = T>) -> Self {
        let mut copy = KVec::new();
        for entry in entries.take(MAX_ENTRIES) {
            let room = MAX_ENTRIES.saturating_sub(copy.len());
            let reserved = copy.reserve(room, GFP_ATOMIC | __GFP_NOWARN);
            if reserved.is_err() || copy.push_within_capacity(entry).is_err() {
                break;
            }
        }
        Self {
            outstanding,
            entries: copy,
        }
    }
}

named_enum! {
    /// What keeps the requester from sending.
    Wait {
        /// The peer had no receive, and has asked for a pause.
        Rnr => "rnr_timer",
        /// A fenced request waits for earlier ones.
        Fence => "fence",
        /// `max_rd_atomic` reads and atomics are under way.
        ReadDepth => "read_depth",
        /// Too many packets are unacknowledged.
        Window => "window",
        /// The network device or socket takes no more.
        Transmit => "transmit",
    }
}

/// Where the sender of a reliable RoCE connection stands.
#[derive(Clone, Copy)]
pub struct Transport {
    /// The sequence number of the next packet.
    pub next_psn: u32,
    /// The oldest one that the peer has not acknowledged.
    pub unacked_psn: u32,
    /// What is left of `retry_cnt`.
    pub retries_left: u32,
    /// What is left of `rnr_retry`.
    pub rnr_retries_left: u32,
}

/// The indices of a work queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Indices {
    pub(crate) producer: u32,
    pub(crate) consumer: u32,
    pub(crate) mask: u32,
}

/// How far the send and the receive queue of a queue pair have come.
#[derive(Clone, Copy)]
pub struct Posted(pub(crate) [Indices; 2]);

impl Posted {
    /// Returns how many requests were posted after `earlier`; without it, how many are outstanding.
    pub fn since(&self, earlier: Option<Self>) -> u32 {
        let starts = earlier.map_or(self.0.map(|queue| queue.consumer), |earlier| {
            earlier.0.map(|queue| queue.producer)
        });
        core::iter::zip(self.0, starts)
            .map(|(queue, start)| queue.producer.wrapping_sub(start) & queue.mask)
            .fold(0, u32::saturating_add)
    }
}

/// The queues of one queue pair at one moment.
pub struct Contents {
    /// The size of a send queue slot; 0 if a request takes as many as it needs.
    pub wqe_size: usize,
    /// The oldest sends that have not completed.
    pub sends: Excerpt<WorkRequest>,
    /// The oldest receives, of the SRQ if there is one.
    pub receives: Option<Excerpt<WorkRequest>>,
    /// The latest completions of the send CQ.
    pub send_completions: Option<Excerpt<CqEntry>>,
    /// The latest completions of the receive CQ.
    pub recv_completions: Option<Excerpt<CqEntry>>,
    /// The sender's sequence numbers and retries.
    pub transport: Option<Transport>,
    /// What the sender waits for.
    pub waiting: Option<Wait>,
}
