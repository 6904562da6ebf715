// SPDX-License-Identifier: GPL-2.0

//! Reading rxe's completion queues.

use super::{qp::RxeQp, queue::Queue};
use crate::{
    bindings::{self, rxe_cq, rxe_cqe},
    event::{CqEntry, Excerpt, MAX_ENTRIES},
};
use rdma::names::Status;
use support::{lock::try_locked, peek};

/// How far back a completion that was posted a moment ago is looked for.
const RECENT: u32 = 256;

/// A CQ whose lock is held.
struct Completions<'a> {
    qp: RxeQp<'a>,
    queue: Queue<rxe_cqe>,
    user: bool,
    unpolled: u32,
}

impl<'a> Completions<'a> {
    /// # Safety
    ///
    /// `cq` is a CQ of `qp`.
    unsafe fn with<R>(qp: RxeQp<'a>, cq: *mut rxe_cq, f: impl FnOnce(&Self) -> R) -> Option<R> {
        // SAFETY: `cq` is a CQ of `qp`, which keeps it. A resize swaps `cq.queue` under the lock
        // that is held while `queue` lives.
        unsafe {
            try_locked(&raw mut (*cq).cq_lock, || {
                let queue = Queue::new(qp, (*cq).queue)?;
                let consumer = peek!((*queue.buffer).consumer_index);
                Some(f(&Self {
                    qp,
                    user: (*cq).is_user,
                    unpolled: queue.index.wrapping_sub(consumer) & queue.mask,
                    queue,
                }))
            })?
        }
    }

    /// Returns the completion of an age, where the newest has 1.
    fn entry(&self, age: u32) -> Option<CqEntry> {
        let cqe = self.queue.slot(self.queue.index.wrapping_sub(age));
        // SAFETY: `cqe` is a slot of the buffer that `with` has locked and `Queue::new` has
        // measured. Any bytes are valid for these fields, and the pointer among them is only
        // compared.
        let (id, status, opcode, length, owner, this) = unsafe {
            if self.user {
                let wc = peek!((*cqe).__bindgen_anon_1.uibwc);
                let (owner, this) = (wc.qp_num as usize, self.qp.0.number() as usize);
                (wc.wr_id, wc.status, wc.opcode, wc.byte_len, owner, this)
            } else {
                let wc = peek!((*cqe).__bindgen_anon_1.ibwc);
                let (owner, this) = (wc.qp.addr(), self.qp.raw().addr());
                let id = wc.__bindgen_anon_1.wr_id;
                (id, wc.status, wc.opcode, wc.byte_len, owner, this)
            }
        };
        let succeeded = status == bindings::IB_WC_SUCCESS;
        // A slot that was never used has no owner.
        (owner != 0 && age <= self.queue.mask).then(|| CqEntry {
            id,
            status: status.try_into().ok(),
            opcode: opcode.try_into().ok().filter(|_| succeeded),
            length,
            own: owner == this,
            polled: age > self.unpolled,
        })
    }
}

/// Returns the latest completions. While `qp` is failing, they are those before its error.
///
/// # Safety
///
/// `cq` is a CQ of `qp`.
pub(super) unsafe fn latest(qp: RxeQp<'_>, cq: *mut rxe_cq) -> Option<Excerpt<CqEntry>> {
    let read = |cq: &Completions<'_>| {
        let error = |entry: CqEntry| entry.own && entry.status != Some(Status::Success);
        let failing = qp.state() != bindings::IB_QPS_ERR && cq.entry(1).is_some_and(error);
        let skipped = u32::from(failing);
        let ages = (1..=MAX_ENTRIES as u32).map(|age| age.saturating_add(skipped));
        Excerpt::new(
            cq.unpolled.saturating_sub(skipped),
            ages.rev().filter_map(|age| cq.entry(age)),
        )
    };
    // SAFETY: The caller passes a CQ of `qp` as `cq`.
    unsafe { Completions::with(qp, cq, read) }
}

/// Returns the consumer index, if the completion there is a success of `qp`. Returns `None`
/// if the CQ cannot be read now.
///
/// # Safety
///
/// `cq` is a CQ of `qp`.
pub(super) unsafe fn next_unpolled(qp: RxeQp<'_>, cq: *mut rxe_cq) -> Option<Option<u32>> {
    let read = |cq: &Completions<'_>| {
        let next = cq.entry(Some(cq.unpolled).filter(|&count| count != 0)?)?;
        let own = next.own && next.status == Some(Status::Success);
        own.then(|| cq.queue.index.wrapping_sub(cq.unpolled) & cq.queue.mask)
    };
    // SAFETY: The caller passes a CQ of `qp` as `cq`.
    unsafe { Completions::with(qp, cq, read) }
}

/// Whether the receive called `id` is the last of `qp` to have completed, and with `status`.
pub(super) fn receive_failed(qp: RxeQp<'_>, id: u64, status: u32) -> bool {
    let find = |cq: &Completions<'_>| {
        // Sends can complete on the same CQ meanwhile.
        let mut own = (1..=RECENT)
            .map_while(|age| cq.entry(age))
            .filter(|entry| entry.own);
        own.find(|entry| entry.id == id)
            .is_some_and(|entry| entry.status == status.try_into().ok())
    };
    // SAFETY: `RxeQp::new` found `rcq` to be the receive CQ of `qp`.
    unsafe { Completions::with(qp, (*qp.raw()).rcq, find) }.unwrap_or(false)
}
