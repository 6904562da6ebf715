// SPDX-License-Identifier: GPL-2.0

//! The queues of one device that had something waiting when they were last inspected.

use crate::{
    notes::atomic,
    snapshot::{HangEnd, Live},
};
use kernel::rbtree::RBTree;
use observe::backend::{Backlog, Head, Waits};
use support::{identity::Identity, monotonic_ns};

/// The oldest item of one queue, for as long as that stays the same.
pub(crate) struct Watch {
    pub(crate) head: Head,
    pub(crate) since_ns: u64,
    /// Whether it has been recorded, and that record unless it was lost.
    pub(crate) recorded: Option<Option<Live>>,
}

impl Watch {
    fn end(self, recovered: bool) {
        if let Some(Some(live)) = self.recorded {
            let time_ns = monotonic_ns();
            live.lock().hang_end = Some(HangEnd { time_ns, recovered });
        }
    }
}

/// The send queue of a queue pair, and its CQs.
pub(crate) type Watches = [Option<Watch>; 2];

#[derive(Default)]
pub(crate) struct Stalls(pub(crate) RBTree<Identity, Watches>);

impl Stalls {
    /// Takes in what waits at a queue pair now. With no memory, its time starts at a later call.
    pub(crate) fn update(&mut self, qp: Identity, backlog: Backlog) {
        let now = [backlog.sends, backlog.completions];
        let waits = |head: &Head| head.waits != Waits::No;
        if self.0.get(&qp).is_none() && now.iter().flatten().any(waits) {
            let _ = self.0.try_create_and_insert(qp, [None, None], atomic());
        }
        let Some(watches) = self.0.get_mut(&qp) else {
            return;
        };
        for (watch, head) in core::iter::zip(watches.iter_mut(), now) {
            // Only progress ends a hang, and only an unbroken wait makes one.
            let goes_on = watch.as_ref().is_some_and(|old| match old.recorded {
                Some(_) => head.is_none_or(|head| head.position == old.head.position),
                None => head == Some(old.head),
            });
            if !goes_on {
                let new = head.filter(waits).map(|head| Watch {
                    head,
                    since_ns: monotonic_ns(),
                    recorded: None,
                });
                if let Some(old) = core::mem::replace(watch, new) {
                    old.end(true);
                }
            }
        }
        if watches.iter().all(Option::is_none) {
            self.0.remove(&qp);
        }
    }

    pub(crate) fn is_recorded(&self, qp: Identity) -> bool {
        let mut watches = self.0.get(&qp).into_iter().flatten().flatten();
        watches.any(|watch| watch.recorded.is_some())
    }

    /// Forgets a queue pair that has failed or is being closed.
    pub(crate) fn give_up(&mut self, qp: Identity) {
        let watches = self.0.remove(&qp).into_iter().flatten().flatten();
        watches.for_each(|watch| watch.end(false));
    }
}
