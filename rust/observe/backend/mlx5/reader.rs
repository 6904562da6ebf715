// SPDX-License-Identifier: GPL-2.0

//! The queue pairs and CQs of one device, and which completion is whose.
//!
//! A completion has only the number of its queue pair, and numbers are reused at once. So a CQ is
//! read to its end before any of its queue pairs is added, reset or removed.

use super::{
    cq::{Budget, Cq, CqLayout, Seen},
    cqe::Queue,
    devx::Umems,
    qp::Followed,
    verbs::{self, Mlx5Qp},
};
use crate::{
    backend::{
        backlog::{Backlog, Head, Waits},
        reader::{CqReader, Direct, Finding, Scan, Sweep, Unread},
    },
    bindings,
    event::Contents,
};
use core::any::Any;
use kernel::{alloc::Flags, prelude::*, rbtree::RBTree};
use rdma::{device::Device, names::QpType, qp::QpRef};
use support::{identity::Identity, monotonic_ns};

/// The most CQs, and the most umems, that are followed on one device. The user bounds the QPs.
pub(super) const MAX_OBJECTS: u32 = 1 << 19;
/// The most entries that are read from a CQ in one go.
const MOST: u32 = 16384;
/// What one call reads from a CQ for a queue pair's sake.
const CATCH_UP: Budget = Budget {
    newest: 2048,
    with_errors: MOST,
    step: MOST,
};
/// The most idle CQs and the most entries that one step of a sweep reads.
const STEP: u32 = 512;
/// How many entries a sweep reads in all, if as many CQs are busy as in the last one.
const SWEEP: u32 = 1 << 18;
/// The least of those that one CQ gets.
const LEAST: u32 = 64;

pub(super) fn atomic() -> Flags {
    GFP_ATOMIC | __GFP_NOWARN
}

pub(super) struct Reader {
    pub(super) device: Identity,
    pub(super) roce: bool,
    pub(super) qps: RBTree<Identity, Followed>,
    pub(super) qpns: RBTree<u32, Identity>,
    /// The queue pairs that have news. One that there was no memory for waits for its owner to act.
    found: RBTree<Identity, ()>,
    pub(super) cqs: RBTree<Identity, Cq>,
    /// Of the CQs whose creation we saw, since DEVX names a CQ by its number.
    pub(super) cqns: RBTree<u32, Identity>,
    cq_count: u32,
    pub(super) umems: Umems,
    pub(super) umem_count: u32,
    /// How many entries a sweep reads of one CQ.
    share: u32,
}

/// Returns what hands the entries of `cq` to their queue pairs.
fn deliver<'a>(
    cq: Identity,
    qpns: &'a RBTree<u32, Identity>,
    qps: &'a mut RBTree<Identity, Followed>,
    found: &'a mut RBTree<Identity, ()>,
) -> impl FnMut(Seen) + 'a {
    let mut well = None;
    move |seen| {
        let success = (!seen.cqe.is_error()).then(|| seen.cqe.qpn());
        // A receive tells something only after a gap, and a run of them no more than one.
        if success.is_some()
            && !seen.cqe.is_sent()
            && (seen.gaps == 0 || core::mem::replace(&mut well, success) == success)
        {
            return;
        }
        let Some(&identity) = qpns.get(&seen.cqe.qpn()) else {
            return;
        };
        if qps.get_mut(&identity).and_then(|qp| qp.complete(cq, seen)) == Some(true) {
            let _ = found.try_create_and_insert(identity, (), atomic());
        }
    }
}

/// Takes one step through `tree` from `next`, which becomes `None` at its end.
fn search<T>(
    tree: &mut RBTree<Identity, T>,
    next: &mut Option<Identity>,
    inspect: impl Fn(Identity, &T) -> Option<Identity>,
) -> Option<Identity> {
    let (mut found, mut spent) = (None, 0u32);
    let mut cursor = tree.cursor_lower_bound_mut(&next.take()?);
    while let Some(place) = cursor {
        let (&identity, value) = place.current();
        if found.is_some() || spent >= STEP {
            *next = Some(identity);
            break;
        }
        (found, spent) = (inspect(identity, value), spent.saturating_add(1));
        cursor = place.move_next();
    }
    found
}

impl Reader {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.identity(),
            roce: device.is_roce(*device.ports().start()),
            qps: RBTree::new(),
            qpns: RBTree::new(),
            found: RBTree::new(),
            cqs: RBTree::new(),
            cqns: RBTree::new(),
            cq_count: 0,
            umems: RBTree::new(),
            umem_count: 0,
            share: MOST,
        }
    }

    /// Reads a CQ to its end.
    pub(super) fn catch_up(&mut self, identity: Identity) {
        let Some(cq) = self.cqs.get_mut(&identity) else {
            return;
        };
        if !cq.is_idle(monotonic_ns()) {
            let each = deliver(identity, &self.qpns, &mut self.qps, &mut self.found);
            cq.read(CATCH_UP, each);
        }
    }

    fn catch_up_qp(&mut self, identity: Identity) {
        let cqs = self.qps.get(&identity).map(Followed::distinct_cqs);
        cqs.into_iter().flatten().for_each(|cq| self.catch_up(cq));
    }

    fn insert_cq(&mut self, cq: Cq) -> Option<&mut Cq> {
        let identity = cq.queue.identity;
        if self.cq_count >= MAX_OBJECTS {
            return None;
        }
        let old = self.cqs.try_create_and_insert(identity, cq, atomic());
        if old.ok()?.is_none() {
            self.cq_count = self.cq_count.saturating_add(1);
        }
        self.cqs.get_mut(&identity)
    }

    /// Returns a CQ of verbs, which may be older than we are or a kernel user's.
    ///
    /// # Safety
    ///
    /// As for [`verbs::cq_layout`].
    pub(super) unsafe fn verbs_cq(&mut self, cq: *mut bindings::ib_cq) -> Option<&mut Cq> {
        if self.cqs.get(&Identity::of(cq)).is_some() {
            return self.cqs.get_mut(&Identity::of(cq));
        }
        // SAFETY: The caller keeps `cq`.
        self.insert_cq(Cq::new(unsafe { verbs::cq_layout(cq) }?))
    }

    pub(super) fn cq_created(&mut self, layout: CqLayout, ignores_overruns: bool) {
        let (identity, number) = (layout.queue.identity, layout.number);
        let mut cq = Cq::new(layout);
        (cq.lasting, cq.keeps_index) = (true, !ignores_overruns);
        // Its address is that of one whose users have yet to be removed, and must not be theirs.
        if let Some(old) = self.cqs.get(&identity).filter(|old| old.users != 0) {
            cq.users = old.users;
            cq.close();
        }
        if self.insert_cq(cq).is_some() {
            let _ = self.cqns.try_create_and_insert(number, identity, atomic());
        }
    }

    pub(super) fn cq_destroying(&mut self, identity: Identity) {
        self.catch_up(identity);
        if let Some(cq) = self.cqs.get_mut(&identity) {
            cq.close();
            cq.lasting = false;
            if self.cqns.get(&cq.number) == Some(&identity) {
                self.cqns.remove(&cq.number);
            }
            self.release_cq(identity);
        }
    }

    /// Forgets a CQ, unless it is still needed.
    pub(super) fn release_cq(&mut self, identity: Identity) {
        if self.cqs.get(&identity).is_some_and(|cq| !cq.is_needed()) {
            self.cqs.remove(&identity);
            self.cq_count = self.cq_count.saturating_sub(1);
        }
    }

    pub(super) fn follow(&mut self, identity: Identity, mut qp: Followed) {
        self.remove(identity);
        // The firmware frees a number before the driver is through with its queue pair.
        if let Some(&earlier) = self.qpns.get(&qp.number) {
            self.catch_up_qp(earlier);
        }
        for cq in qp.distinct_cqs() {
            self.catch_up(cq);
            self.cqs.get_mut(&cq).map(Cq::add_user);
        }
        for (cq, gaps) in qp.cqs.iter_mut().flatten() {
            match self.cqs.get(cq) {
                Some(known) => *gaps = known.gaps,
                None => *cq = Identity::NONE,
            }
        }
        let [send_cq, _] = qp.cqs;
        qp.forget_sends(send_cq.map_or(0, |(_, gaps)| gaps));
        let (number, cqs) = (qp.number, qp.distinct_cqs());
        let flags = atomic();
        if self.qps.try_create_and_insert(identity, qp, flags).is_err() {
            cqs.for_each(|cq| self.leave(cq));
        } else if (self.qpns.try_create_and_insert(number, identity, flags)).is_err() {
            self.remove(identity);
        }
    }

    fn leave(&mut self, identity: Identity) {
        if let Some(cq) = self.cqs.get_mut(&identity) {
            cq.users = cq.users.saturating_sub(1);
            cq.expect_moves();
            self.release_cq(identity);
        }
    }
}

impl CqReader for Reader {
    fn add(&mut self, qp: &QpRef) {
        let Some(number) = Mlx5Qp::new(qp).map(Mlx5Qp::number).filter(|&n| n != 0) else {
            return;
        };
        self.remove(qp.identity());
        let cqs = verbs::cqs(qp).map(|cq| {
            // SAFETY: The reference keeps the queue pair, and that keeps its CQs.
            (!cq.is_null()).then(|| unsafe { self.verbs_cq(cq) })?;
            Some(Identity::of(cq))
        });
        let mut followed = Followed::new(number, cqs, verbs::work_queues(qp));
        followed.connected = matches!(qp.kind(), QpType::Rc | QpType::Uc);
        self.follow(qp.identity(), followed);
    }

    fn remove(&mut self, identity: Identity) {
        let Some(qp) = self.qps.remove(&identity) else {
            return;
        };
        self.found.remove(&identity);
        if self.qpns.get(&qp.number) == Some(&identity) {
            self.qpns.remove(&qp.number);
        }
        qp.distinct_cqs().for_each(|cq| self.leave(cq));
    }

    fn restart(&mut self, identity: Identity) {
        let Some(qp) = self.qps.get_mut(&identity) else {
            return;
        };
        qp.failed = [None; 2];
        for (cq, gaps) in qp.cqs.iter_mut().flatten() {
            if let Some(cq) = self.cqs.get_mut(cq) {
                *gaps = cq.gaps;
                cq.expect_moves();
            }
        }
        let [send_cq, _] = qp.cqs;
        qp.forget_sends(send_cq.map_or(0, |(_, gaps)| gaps));
    }

    fn read(&mut self, identity: Identity) -> Option<Finding> {
        self.catch_up_qp(identity);
        self.found.remove(&identity);
        self.qps.get_mut(&identity)?.take(self.roce)
    }

    fn sweep(&mut self, sweep: &mut Sweep) -> bool {
        let (now_ns, mut spent) = (monotonic_ns(), 0u32);
        let mut cursor = self.cqs.cursor_lower_bound_mut(&sweep.next);
        while let Some(mut place) = cursor {
            let (&identity, cq) = place.current_mut();
            if spent >= STEP {
                sweep.next = identity;
                return true;
            }
            spent = spent.saturating_add(1);
            let begun = sweep.allowance.take().filter(|_| identity == sweep.next);
            if !cq.is_idle(now_ns) {
                let budget = Budget {
                    newest: begun.unwrap_or(self.share),
                    with_errors: begun.unwrap_or(MOST),
                    step: STEP,
                };
                let each = deliver(identity, &self.qpns, &mut self.qps, &mut self.found);
                sweep.busy = sweep.busy.saturating_add(begun.is_none().into());
                spent = STEP;
                let left = cq.read(budget, each);
                if left != 0 {
                    sweep.next = identity;
                    sweep.allowance = Some(budget.newest.saturating_sub(STEP).max(left));
                    return true;
                }
            }
            cursor = place.move_next();
        }
        let share = SWEEP.checked_div(sweep.busy).unwrap_or(MOST);
        self.share = share.clamp(LEAST, MOST);
        false
    }

    fn next_found(&self, last: Identity) -> Option<Identity> {
        last.next_in(&self.found).map(|(identity, ())| identity)
    }

    fn unread(&self, identity: Identity, failed: bool) -> Option<Unread> {
        let Some(qp) = self.qps.get(&identity) else {
            return Some(Unread::Unreadable);
        };
        let failed = failed || qp.failed != [None; 2];
        core::iter::zip(qp.cqs, [Queue::Send, Queue::Receive]).find_map(|(cq, queue)| {
            let (cq, gaps) = cq?;
            let Some(cq) = self.cqs.get(&cq).filter(|cq| cq.is_readable()) else {
                return Some(Unread::Unreadable);
            };
            // In a CQ of its own, an error or its flushes would be the last entries.
            let hidden = || cq.hides && qp.queues.as_ref().is_none_or(|own| own.is_used(queue));
            (cq.gaps != gaps && (failed || hidden())).then_some(Unread::Overwritten)
        })
    }

    fn contents(&self, identity: Identity) -> Option<Contents> {
        let qp = self.qps.get(&identity)?;
        (qp.failed != [None; 2]).then(|| Some(qp.queues.as_ref()?.contents(qp.failed)))?
    }

    fn next_waiting(&mut self, scan: &mut Scan) -> Option<Identity> {
        if scan.qp.is_some() {
            return search(&mut self.qps, &mut scan.qp, |identity, qp| {
                qp.may_have_sends().then_some(identity)
            });
        }
        search(&mut self.cqs, &mut scan.cq, |_, cq| {
            self.qpns.get(&cq.unpolled()?.1).copied()
        })
    }

    fn backlog(&mut self, identity: Identity) -> Backlog {
        let Some(qp) = self.qps.get_mut(&identity) else {
            return Backlog::default();
        };
        let [send_cq, _] = qp.cqs;
        let oldest = qp.oldest_send(send_cq.and_then(|(cq, _)| self.cqs.get(&cq)));
        let cqs = || qp.distinct_cqs().filter_map(|cq| self.cqs.get(&cq));
        let unpolled = cqs().find_map(|cq| {
            let (index, _) = cq.unpolled().filter(|&(_, qpn)| qpn == qp.number)?;
            Some(Head {
                position: [index, cq.number, 0],
                waits: if cq.keeps_index {
                    Waits::Yes
                } else {
                    Waits::Maybe
                },
            })
        });
        Backlog {
            sends: Some(Head::at([qp.finished, 0, 0], oldest.is_some())),
            completions: unpolled.or(cqs().all(Cq::is_readable).then_some(Head::DRAINED)),
        }
    }

    fn waiting(&self, identity: Identity) -> Option<Contents> {
        let qp = self.qps.get(&identity)?;
        Some(qp.queues.as_ref()?.contents([Some(qp.unfinished.0), None]))
    }

    fn notice(&mut self, notice: &dyn Any) -> Option<(Identity, Direct)> {
        self.apply(notice.downcast_ref()?)
    }
}
