// SPDX-License-Identifier: GPL-2.0

//! Posts and completions, and the time between them.

use crate::{
    counters::Counter,
    event::{bits, mix, Event, Kind, NONE, NO_NUMBER},
    log::Log,
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::{AcqRel, Acquire, Relaxed},
};
use kernel::{prelude::*, sync::Arc};
use observe::event::{Completion, Post, QpEvents, RequestId, WorkEvents};
use prf::Token;
use rdma::{device::Device, names::Status, qp::Qp};
use support::{identity::Identity, monotonic_ns};

/// A lock-free map from hashes to values of `BITS` bits, which forgets entries when it is crowded.
///
/// A word holds a value below a tag, which is the part of the hash that did not choose the word.
struct Cache<const BITS: u32>(KVVec<AtomicU64>);

impl<const BITS: u32> Cache<BITS> {
    const WORDS: usize = 1 << 16;
    /// How many words a hash can be in.
    const WAYS: usize = 8;
    const VALUE: u64 = (1 << BITS) - 1;

    fn new() -> Result<Self> {
        let mut words = KVVec::with_capacity(Self::WORDS, GFP_KERNEL)?;
        while words.push_within_capacity(AtomicU64::new(0)).is_ok() {}
        Ok(Self(words))
    }

    /// Returns the tag, which is never 0, and the words that it can be in.
    fn place(&self, hash: u64) -> (u64, &[AtomicU64]) {
        let set = (hash >> 8) as usize % (Self::WORDS / Self::WAYS);
        let ways = self.0.chunks_exact(Self::WAYS).nth(set);
        ((hash | (1 << 63)) & !Self::VALUE, ways.unwrap_or_default())
    }

    fn find(&self, hash: u64) -> Option<(&AtomicU64, u64)> {
        let (tag, ways) = self.place(hash);
        let mut words = ways.iter().map(|word| (word, word.load(Relaxed)));
        let (word, seen) = words.find(|(_, seen)| seen & !Self::VALUE == tag)?;
        Some((word, seen & Self::VALUE))
    }

    fn put(&self, hash: u64, value: u64) {
        let (tag, ways) = self.place(hash);
        let entry = tag | (value & Self::VALUE);
        let claim = |word: &AtomicU64| word.compare_exchange(0, entry, Relaxed, Relaxed).is_ok();
        let word = match self.find(hash) {
            Some((word, _)) => Some(word),
            None if ways.iter().any(claim) => None,
            None => ways.get(hash as usize % Self::WAYS),
        };
        if let Some(word) = word {
            word.store(entry, Relaxed);
        }
    }

    fn update(&self, hash: u64, mut next: impl FnMut(Option<u64>) -> u64) {
        let (tag, value) = (self.place(hash).0, |word| word & Self::VALUE);
        let change =
            |word| (word & !Self::VALUE == tag).then(|| tag | value(next(Some(value(word)))));
        let updated = self
            .find(hash)
            .map(|(word, _)| word.fetch_update(AcqRel, Acquire, change));
        if !matches!(updated, Some(Ok(_))) {
            self.put(hash, next(None));
        }
    }

    fn forget(&self, hash: u64) {
        if let Some((word, _)) = self.find(hash) {
            word.store(0, Relaxed);
        }
    }
}

/// Times wrap after 18 minutes.
type Times = Cache<40>;
/// In place of a time: several sends have this ID, so none can be timed.
const AMBIGUOUS: u64 = 0;

/// What is remembered of a QP.
#[derive(Clone, Copy)]
enum Fact {
    Number,
    /// See [`WorkEvents::update_index`].
    Index,
}

pub(crate) struct Work {
    log: Arc<Log>,
    qps: Cache<24>,
    /// When each signalled send was posted.
    times: Times,
}

impl Work {
    pub(crate) fn new(log: Arc<Log>) -> Result<Self> {
        let (qps, times) = (Cache::new()?, Cache::new()?);
        Ok(Self { log, qps, times })
    }

    fn key(qp: Identity, fact: Fact) -> u64 {
        mix(bits(qp), fact as u64)
    }

    fn time_key(request: &RequestId) -> u64 {
        mix(bits(request.qp), request.slot.map_or(request.id, u64::from))
    }

    fn time(&self, request: &RequestId, status: Status) {
        // The mark stays, since nothing says when the last send with its ID has completed.
        let found = self.times.find(Self::time_key(request));
        let posted = found.filter(|&(_, time)| time != AMBIGUOUS);
        if let Some((word, _)) = posted {
            word.store(0, Relaxed);
        }
        if status == Status::Success {
            self.log.count(posted.map_or(Counter::Untimed, |(_, time)| {
                let latency = (monotonic_ns() | 1).wrapping_sub(time) & Times::VALUE;
                Counter::Latency(Counter::bucket(latency))
            }));
        }
    }

    /// Returns what a post and its completion share.
    fn token(request: &RequestId) -> Token {
        Token::new(mix(bits(request.qp) | u64::from(request.receive), request.id) >> 16)
    }
}

impl WorkEvents for Work {
    fn posted(&self, qp: &Qp, post: &Post) {
        let request = &post.request;
        self.qps
            .put(Self::key(request.qp, Fact::Number), qp.number().into());
        if !request.receive {
            self.log
                .count(Counter::Size(Counter::bucket(post.length.into())));
        }
        if !request.receive && post.signalled {
            // A slot is reused only once its last request is done, but an ID at any time.
            self.times.update(Self::time_key(request), |before| {
                match (before, request.slot) {
                    (Some(_), None) => AMBIGUOUS,
                    _ => monotonic_ns() | 1,
                }
            });
        }

        let kind = if request.receive {
            Kind::ReceivePosted
        } else {
            Kind::SendPosted
        };
        let opcode = post.opcode.map_or(NONE, |opcode| opcode as u32);
        let event = Event::of_qp(kind, qp).about(Self::token(request));
        self.log
            .push(event.with(opcode, post.signalled.into(), post.length));
    }

    fn completed(&self, device: &Device, completion: &Completion) {
        let request = &completion.request;
        if !request.receive {
            self.time(request, completion.status);
        }

        let kind = if request.receive {
            Kind::ReceiveCompleted
        } else {
            Kind::SendCompleted
        };
        let known = || Some(self.qps.find(Self::key(request.qp, Fact::Number))?.1 as u32);
        let qpn = completion.qpn.or_else(known).unwrap_or(NO_NUMBER);
        let opcode = completion.opcode.map_or(NONE, |opcode| opcode as u32);
        let event = Event::new(kind, Some(device), request.qp, qpn).about(Self::token(request));
        self.log
            .push(event.with(opcode, completion.status as u32, completion.length));
    }

    fn update_index(&self, qp: &Qp, mut next: impl FnMut(Option<u32>) -> u32) {
        let key = Self::key(qp.identity(), Fact::Index);
        self.qps
            .update(key, |index| next(index.map(|index| index as u32)).into());
    }
}

#[vtable]
impl QpEvents for Work {
    fn created(&self, qp: &Qp) {
        self.qps
            .put(Self::key(qp.identity(), Fact::Number), qp.number().into());
        self.qps.put(Self::key(qp.identity(), Fact::Index), 0);
    }

    fn destroyed(&self, _: &Device, qp: Identity, _: u32) {
        for fact in [Fact::Number, Fact::Index] {
            self.qps.forget(Self::key(qp, fact));
        }
    }
}
