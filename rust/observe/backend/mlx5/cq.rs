// SPDX-License-Identifier: GPL-2.0

//! A CQ that is being followed.

use super::{
    cqe::Cqe,
    cursor::{Cursor, Ring},
};
use crate::backend::reader::Interval;
use rdma::{names::Status, qp::SharedQueue};
use support::monotonic_ns;

/// A CQ as its creator described it.
pub(super) struct CqLayout {
    pub(super) queue: SharedQueue,
    pub(super) number: u32,
    /// `None` if it cannot be read.
    pub(super) ring: Option<Ring>,
}

/// An entry, and what is known of its past.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub(super) cqe: Cqe,
    pub(super) interval: Interval,
    /// [`Cq::gaps`] as of this entry.
    pub(super) gaps: u32,
}

/// How many entries one call may read.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// Older ones are passed over.
    pub(super) newest: u32,
    /// In place of that, if errors would be passed over: many queue pairs can fail at once.
    pub(super) with_errors: u32,
    /// The rest is left for later calls.
    pub(super) step: u32,
}

pub(super) struct Cq {
    pub(super) queue: SharedQueue,
    pub(super) number: u32,
    cursor: Option<Cursor>,
    /// How many queue pairs that are followed use it.
    pub(super) users: u32,
    /// Whether a queue pair's last entries may be in a gap, as when others share the CQ.
    pub(super) hides: bool,
    /// Whether we saw its creation, and so keep it until its destruction.
    pub(super) lasting: bool,
    /// Whether its owner has to tell the card how far it has polled.
    pub(super) keeps_index: bool,
    /// How many calls are resizing it. The driver frees the old ring in there.
    resizers: u32,
    /// How often entries may have gone unread.
    pub(super) gaps: u32,
    /// Every entry from before this time is behind the cursor.
    read_ns: u64,
    /// [`Cursor::count`] before the resize.
    count: Option<u32>,
}

impl Cq {
    pub(super) fn new(layout: CqLayout) -> Self {
        Self {
            queue: layout.queue,
            number: layout.number,
            cursor: layout.ring.map(Cursor::new),
            users: 0,
            hides: false,
            lasting: false,
            keeps_index: false,
            resizers: 0,
            gaps: 0,
            read_ns: 0,
            count: None,
        }
    }

    pub(super) fn is_readable(&self) -> bool {
        self.resizers == 0 && (self.cursor.as_ref()).is_some_and(|cursor| !cursor.is_revoked())
    }

    pub(super) fn is_needed(&self) -> bool {
        self.lasting || self.users != 0 || self.resizers != 0
    }

    /// Returns the owner's index, and the number of the queue pair whose success is there.
    pub(super) fn unpolled(&self) -> Option<(u32, u32)> {
        let in_use = self.users != 0 && self.resizers == 0;
        let (index, cqe) = self.cursor.as_ref().filter(|_| in_use)?.unpolled()?;
        let (_, status) = cqe.outcome().filter(|_| !cqe.is_compressed())?;
        (status == Status::Success).then(|| (index, cqe.qpn()))
    }

    /// Gives up reading it.
    pub(super) fn close(&mut self) {
        self.cursor = None;
    }

    fn skip_all(&mut self) {
        self.read_ns = monotonic_ns();
        self.cursor.take_if(|cursor| cursor.skip_all().is_none());
    }

    pub(super) fn add_user(&mut self) {
        self.hides = self.users != 0;
        if self.users == 0 && self.resizers == 0 {
            self.skip_all();
        }
        self.users = self.users.saturating_add(1);
    }

    pub(super) fn expect_moves(&mut self) {
        if let Some(cursor) = &mut self.cursor {
            cursor.expect_moves();
        }
    }

    pub(super) fn begin_resize(&mut self) {
        let alone = self.users != 0 && self.resizers == 0;
        self.count = self
            .cursor
            .as_ref()
            .filter(|_| alone)
            .and_then(Cursor::count);
        self.resizers = self.resizers.saturating_add(1);
    }

    /// Calls `layout` once no resize is under way.
    pub(super) fn end_resize(&mut self, resized: bool, layout: impl FnOnce() -> Option<CqLayout>) {
        self.resizers = self.resizers.saturating_sub(1);
        let count = self.count.take();
        if self.resizers != 0 || (count.is_some() && !resized) {
            return;
        }
        let layout = layout();
        self.queue = layout.as_ref().map_or(self.queue, |layout| layout.queue);
        self.cursor = layout.and_then(|layout| layout.ring).map(Cursor::new);
        if let Some((cursor, count)) = self.cursor.as_mut().zip(count) {
            cursor.resume(count);
        } else {
            self.gaps = self.gaps.wrapping_add(1);
            self.skip_all();
        }
    }

    /// Whether it has nothing to read. `now_ns` is from before the call.
    #[inline]
    pub(super) fn is_idle(&mut self, now_ns: u64) -> bool {
        let Some(cursor) = &self.cursor else {
            return true;
        };
        if self.users == 0 || self.resizers != 0 {
            return true;
        }
        let idle = cursor.is_idle();
        if idle {
            self.read_ns = now_ns;
        }
        idle
    }

    /// Returns how many entries it has left for later.
    pub(super) fn read(&mut self, budget: Budget, each: impl FnMut(Seen)) -> u32 {
        self.try_read(budget, each).unwrap_or_else(|| {
            self.close();
            0
        })
    }

    fn try_read(&mut self, budget: Budget, mut each: impl FnMut(Seen)) -> Option<u32> {
        let (cursor, start_ns) = (self.cursor.as_mut()?, monotonic_ns());
        let backlog = cursor.backlog()?;
        self.hides |= backlog.blind;
        let cut = backlog.length.checked_sub(budget.newest);
        let errors = cut.is_some_and(|cut| cursor.is_error(cut));
        let (allowance, step) = (
            if errors {
                budget.with_errors
            } else {
                budget.newest
            },
            budget.step,
        );
        let excess = backlog.length.saturating_sub(allowance);
        self.gaps = self.gaps.wrapping_add((backlog.gap || excess != 0).into());
        let interval = Interval {
            earliest_ns: self.read_ns,
            latest_ns: monotonic_ns(),
        };
        let gaps = self.gaps;
        let mut each = |cqe| {
            each(Seen {
                cqe,
                interval,
                gaps,
            })
        };
        if excess != 0 {
            cursor.skip(excess).map(&mut each);
        }
        let length = backlog.length.min(allowance);
        if !cursor.read(length.min(step), each)? {
            self.gaps = self.gaps.wrapping_add(1);
        }
        if length <= step {
            self.read_ns = start_ns;
        }
        Some(length.saturating_sub(step))
    }
}
