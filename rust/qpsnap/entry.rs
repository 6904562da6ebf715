// SPDX-License-Identifier: GPL-2.0

//! One live queue pair, and what has been recorded of it.

use crate::snapshot::{History, Live, Outcome, Profile};
use kernel::sync::Arc;
use observe::{event::Posted, PollBaseline};
use rdma::names::QpType;

pub(crate) struct Entry {
    pub(crate) profile: Arc<Profile>,
    pub(crate) history: History,
    pub(crate) resets: u32,
    pub(crate) outcome: Outcome,
    /// Whether its failure has been recorded, or counted as lost.
    recorded: bool,
    /// The record of its failure.
    pub(crate) live: Option<Live>,
    /// Whether a failure that it survived is on record.
    pub(crate) warned: bool,
    /// How far its flushes have been counted, once it is in the error state.
    pub(crate) flushed_to: Option<Posted>,
    /// The error completions that are from before its present use.
    pub(crate) poll_baseline: PollBaseline,
    /// Whether its owner's count of connected queue pairs includes it.
    pub(crate) counted: bool,
    /// Whether `rdma_cm` has told its owner that the connection is over.
    pub(crate) disconnected: bool,
}

impl Entry {
    pub(crate) fn new(profile: Arc<Profile>) -> Self {
        Self {
            profile,
            history: History::default(),
            resets: 0,
            outcome: Outcome::default(),
            recorded: false,
            live: None,
            warned: false,
            flushed_to: None,
            poll_baseline: PollBaseline::default(),
            counted: false,
            disconnected: false,
        }
    }

    /// Forgets all that it did before a reset.
    pub(crate) fn rearm(&mut self) {
        *self = Self {
            resets: self.resets,
            poll_baseline: self.poll_baseline,
            counted: self.counted,
            ..Self::new(self.profile.clone())
        };
    }

    /// Whether it has a peer, or is a DCI or a DCT, and nobody has asked for its end.
    pub(crate) fn is_connected(&self) -> bool {
        let has_peer = !matches!(self.profile.kind, QpType::Ud | QpType::RawPacket);
        has_peer && !self.disconnected && self.is_in_use()
    }

    /// Whether it is past INIT, or is older than this module, and nobody has asked for its end.
    pub(crate) fn is_in_use(&self) -> bool {
        self.history.may_have_failed(false)
    }

    pub(crate) fn recorded(&self) -> bool {
        self.recorded
    }

    /// Notes that this is its one record until it is reset.
    pub(crate) fn attach(&mut self, live: Option<Live>) {
        self.recorded = true;
        self.live = live;
    }

    /// Forgets a failure that it has recovered from with no reset, as a datagram queue pair can.
    pub(crate) fn recover(&mut self) {
        self.warned &= self.recorded;
        self.carry_on();
    }

    /// Keeps an error that it has survived from being taken for the first of a later failure.
    pub(crate) fn carry_on(&mut self) {
        if !self.recorded {
            self.live = None;
            self.outcome = Outcome::default();
        }
    }

    /// Changes the outcome, here and in the record.
    pub(crate) fn update(&mut self, change: impl FnOnce(&mut Outcome)) {
        change(&mut self.outcome);
        if let Some(live) = &self.live {
            live.lock().outcome = self.outcome;
        }
    }
}
