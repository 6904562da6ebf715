// SPDX-License-Identifier: GPL-2.0

//! The completions that the core has polled last from a kernel user's CQ.
//!
//! `ib_alloc_cq` gives each CQ an array to poll into, and nothing clears it. An error stays there
//! until a later poll gets as far as its slot, so it can be found without watching the polls.
//!
//! Drivers fill a slot field by field, most of them the queue pair before the status. In between,
//! the slot pairs a healthy queue pair with an old error. So a slot counts only if it is read by
//! the thread that polls the CQ, between two polls, or if it reads the same before and after a
//! moment at which nobody polls it.
//!
//! That does not cover a slot that a driver begins and then abandons, as mlx5 does after a T10-PI
//! signature error. If it holds another queue pair's old error, that is taken for a new one.

use crate::{
    bindings::{self, ib_cq},
    event::{PolledError, WorkError},
    wc::work_error,
};
use rdma::{device::Device, names::Status, qp::Qp};
use support::{compat::smp_rmb, identity::Identity, irq_poll, lock::try_locked, peek};

/// `IB_POLL_BATCH` of `drivers/infiniband/core/cq.c`.
const BATCH: usize = 16;

/// The error completions that named a queue pair at one moment.
///
/// Those of an earlier queue pair with the same identity, or from before a reset, are stale.
#[derive(Clone, Copy, Default)]
pub struct PollBaseline([[u16; BATCH]; 2]);

impl PollBaseline {
    /// Notes those that name `qp` now.
    pub fn of(qp: &Qp) -> Self {
        let mut baseline = Self::default();
        for (fingerprints, array) in core::iter::zip(&mut baseline.0, PollArray::of_qp(qp)) {
            let Some(array) = array else { continue };
            for (slot, fingerprint) in fingerprints.iter_mut().enumerate() {
                let found = array.error(slot).filter(|found| found.qp == qp.identity());
                *fingerprint = found.map_or(0, |found| found.fingerprint);
            }
        }
        baseline
    }

    /// Returns an error completion of `qp` that has come since; a flush only if there is no other.
    pub fn new_error(&self, qp: &Qp) -> Option<WorkError> {
        let mut flush = None;
        for array in PollArray::of_qp(qp).into_iter().flatten() {
            for found in array.errors() {
                if found.qp != qp.identity() || self.has(&found) || !array.is_stable(&found) {
                    continue;
                }
                if found.error.status != Status::WrFlushErr {
                    return Some(found.error);
                }
                flush = flush.or(Some(found.error));
            }
        }
        flush
    }

    /// Whether `found` was there then.
    pub fn has(&self, found: &PolledError) -> bool {
        let mut cqs = self.0.iter();
        cqs.any(|fingerprints| fingerprints.get(found.slot) == Some(&found.fingerprint))
    }
}

/// The array of a CQ that the core polls, from a softirq or a workqueue.
///
/// # Invariants
///
/// `cq` is from `ib_alloc_cq`, is not `IB_POLL_DIRECT`, and is not freed during `'a`.
struct PollArray<'a> {
    cq: *mut ib_cq,
    device: &'a Device,
}

impl<'a> PollArray<'a> {
    /// # Safety
    ///
    /// `cq` is null, or a CQ of `device` that is not freed during `'a`.
    unsafe fn new(device: &'a Device, cq: *mut ib_cq) -> Option<Self> {
        if cq.is_null() {
            return None;
        }
        // SAFETY: The caller keeps `cq`, and both fields are set before anyone can use it.
        let polled = unsafe { !(*cq).wc.is_null() && (*cq).poll_ctx != bindings::IB_POLL_DIRECT };
        // INVARIANT: Only `ib_alloc_cq` sets the array.
        polled.then_some(Self { cq, device })
    }

    fn of_qp(qp: &'a Qp) -> [Option<Self>; 2] {
        let raw = qp.as_raw();
        // SAFETY: `qp` is valid for `'a`, and the core refuses to free a CQ that it uses.
        unsafe { [(*raw).send_cq, (*raw).recv_cq].map(|cq| Self::new(qp.device(), cq)) }
    }

    /// Returns the error in a slot, which a poll may be half way through overwriting.
    fn error(&self, slot: usize) -> Option<PolledError> {
        if slot >= BATCH {
            return None;
        }
        // SAFETY: `ib_alloc_cq` gave `cq` an array of `BATCH` entries, which is freed with it. A
        // poll may be writing this one, or it may hold what `kmalloc` left. A volatile read gives
        // some bytes, and any are valid.
        let wc = unsafe { (*self.cq).wc.add(slot).read_volatile() };
        let error = work_error(self.device, &wc)?;
        let mixed = error.request.id.unwrap_or(0) ^ self.cq.addr() as u64 ^ u64::from(wc.status);
        Some(PolledError {
            qp: Identity::of(wc.qp),
            cq: Identity::of(self.cq),
            error,
            slot,
            fingerprint: (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16 | 1,
        })
    }

    fn errors(&self) -> impl Iterator<Item = PolledError> + use<'_, 'a> {
        (0..BATCH).filter_map(|slot| self.error(slot))
    }

    /// Returns what polls the CQ.
    fn poller(&self) -> Poller {
        // SAFETY: `cq` is not freed while `self` lives. `poll_ctx` never changes, and tells which
        // member of the union `ib_alloc_cq` has initialised.
        unsafe {
            let union = &raw mut (*self.cq).__bindgen_anon_1;
            match (*self.cq).poll_ctx {
                bindings::IB_POLL_SOFTIRQ => Poller::Softirq(union.cast()),
                _ => Poller::Work(union.cast()),
            }
        }
    }

    /// Whether the caller is a completion handler of this CQ, given `irq_poll::current`.
    fn is_polled_here(&self, softirq: Option<Identity>) -> bool {
        match self.poller() {
            Poller::Softirq(poll) => softirq == Some(Identity::of(poll)),
            // SAFETY: The shim only looks at the running task.
            Poller::Work(work) => work == unsafe { bindings::rdma_helper_current_work() },
        }
    }

    fn is_idle(&self) -> bool {
        // SAFETY: Both point into `cq`, which is not freed while `self` lives, at the member that
        // is initialised. Any bytes are valid for the state, and `work_busy` does its own locking.
        unsafe {
            match self.poller() {
                Poller::Softirq(poll) => {
                    peek!((*poll).state) & (1 << bindings::IRQ_POLL_F_SCHED) == 0
                }
                Poller::Work(work) => {
                    bindings::work_busy(work) & bindings::RDMA_HELPER_WORK_BUSY_RUNNING == 0
                }
            }
        }
    }

    /// Whether `found`, which has just been read, is what a driver has finished writing.
    ///
    /// Not for a caller that may be inside the driver's `poll_cq`.
    fn is_stable(&self, found: &PolledError) -> bool {
        smp_rmb();
        let quiet = self.is_polled_here(None) || self.is_idle();
        smp_rmb();
        let same =
            |again: PolledError| (again.qp, again.fingerprint) == (found.qp, found.fingerprint);
        quiet && self.error(found.slot).is_some_and(same)
    }
}

enum Poller {
    Softirq(*mut bindings::irq_poll),
    Work(*mut bindings::work_struct),
}

/// Calls `f` with the error completions of the shared CQ whose completion handler is running, if
/// that is one of `device`. Not for a caller that may be inside the driver's `poll_cq`.
///
/// # Safety
///
/// The device has not yet removed all its clients, after which it frees those CQs without a lock.
/// The caller has not interrupted code that had interrupts off.
pub(crate) unsafe fn for_each_current_error(device: &Device, mut f: impl FnMut(PolledError)) {
    // SAFETY: The caller has not interrupted code that had interrupts off.
    let (raw, softirq) = (device.as_raw(), unsafe { irq_poll::current() });
    // SAFETY: `cq_pools_lock` was initialised with the device, and keeps its lists. A CQ leaves
    // them only after the clients have been removed, which the caller rules out.
    unsafe {
        try_locked(&raw mut (*raw).cq_pools_lock, || {
            for pool in 0..=bindings::IB_POLL_LAST_POOL_TYPE as usize {
                let head = (&raw mut (*raw).cq_pools)
                    .cast::<bindings::list_head>()
                    .add(pool);
                let mut entry = (*head).next;
                while entry != head {
                    let array =
                        PollArray::new(device, kernel::container_of!(entry, ib_cq, pool_entry));
                    if let Some(array) = array.filter(|array| array.is_polled_here(softirq)) {
                        return array.errors().for_each(&mut f);
                    }
                    entry = (*entry).next;
                }
            }
        });
    }
}
