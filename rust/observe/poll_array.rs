// SPDX-License-Identifier: GPL-2.0

//! The completions that the core has polled last from a kernel user's CQ.
//!
//! `ib_alloc_cq` gives each CQ an array to poll into, and nothing clears it. An error stays there
//! until a later poll gets as far as its slot, so it can be found without watching the polls.

use crate::{
    bindings::{self, ib_cq},
    event::{PolledError, WorkError},
};
use rdma::{device::Device, names::Status, qp::Qp};
use support::{identity::Identity, lock::try_locked};

/// `IB_POLL_BATCH` of `drivers/infiniband/core/cq.c`.
const BATCH: usize = 16;

/// The error completions that named a queue pair at one moment.
///
/// Those of an earlier queue pair with the same identity, or from before a reset, are no news.
#[derive(Clone, Copy, Default)]
pub struct PollBaseline([[u16; BATCH]; 2]);

impl PollBaseline {
    /// Notes those that name `qp` now.
    pub fn of(qp: &Qp) -> Self {
        let mut baseline = Self::default();
        for (fingerprints, cq) in core::iter::zip(&mut baseline.0, cqs(qp)) {
            let mut note = |found: PolledError| match fingerprints.get_mut(found.slot) {
                Some(fingerprint) if found.qp == qp.identity() => *fingerprint = found.fingerprint,
                _ => {}
            };
            // SAFETY: A queue pair keeps its CQs.
            unsafe { in_cq(cq, &mut note) };
        }
        baseline
    }

    /// Returns an error completion of `qp` that has come since; a flush only if there is no other.
    pub fn news(&self, qp: &Qp) -> Option<WorkError> {
        let mut first: Option<WorkError> = None;
        let mut note = |found: PolledError| {
            let open = first.is_none_or(|error| error.status == Status::WrFlushErr);
            if open && found.qp == qp.identity() && !self.has(&found) {
                first = Some(found.error);
            }
        };
        for cq in cqs(qp) {
            // SAFETY: A queue pair keeps its CQs.
            unsafe { in_cq(cq, &mut note) };
        }
        first
    }

    /// Whether `found` was there then.
    pub fn has(&self, found: &PolledError) -> bool {
        let mut fingerprints = self
            .0
            .iter()
            .filter_map(|fingerprints| fingerprints.get(found.slot));
        fingerprints.any(|&fingerprint| fingerprint == found.fingerprint)
    }
}

fn cqs(qp: &Qp) -> [*const ib_cq; 2] {
    // SAFETY: The queue pair is valid.
    unsafe { [(*qp.as_raw()).send_cq, (*qp.as_raw()).recv_cq] }
}

/// Calls `f` with the error completions in the array of `cq`.
///
/// # Safety
///
/// `cq` is null or valid.
unsafe fn in_cq(cq: *const ib_cq, f: &mut dyn FnMut(PolledError)) {
    // SAFETY: By this function's requirements. Only `ib_alloc_cq` sets the array.
    let (array, device) = unsafe {
        if cq.is_null() || (*cq).wc.is_null() {
            return;
        }
        ((*cq).wc, Device::from_raw((*cq).device))
    };
    for slot in 0..BATCH {
        // SAFETY: The array has this many entries, and belongs to C. A poll may be writing one, or
        // it may hold what `kmalloc` left. A volatile read gives some bytes, and any are valid.
        let wc = unsafe { array.add(slot).read_volatile() };
        if let Some(error) = work_error(device, &wc) {
            let mixed = error.request.id.unwrap_or(0) ^ cq.addr() as u64 ^ u64::from(wc.status);
            f(PolledError {
                qp: Identity::of(wc.qp),
                error,
                slot,
                fingerprint: (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16 | 1,
            });
        }
    }
}

/// Calls `f` with the error completions in the CQs that kernel users of `device` share.
///
/// # Safety
///
/// The device has not yet removed all its clients, after which it frees those CQs without a lock.
pub(crate) unsafe fn pooled(device: &Device, mut f: impl FnMut(PolledError)) {
    let raw = device.as_raw();
    // SAFETY: The lock keeps the lists, and their members are CQs that stay until then.
    unsafe {
        try_locked(&raw mut (*raw).cq_pools_lock, || {
            for pool in 0..=bindings::IB_POLL_LAST_POOL_TYPE as usize {
                let head = (&raw mut (*raw).cq_pools)
                    .cast::<bindings::list_head>()
                    .add(pool);
                let mut entry = (*head).next;
                while entry != head {
                    in_cq(kernel::container_of!(entry, ib_cq, pool_entry), &mut f);
                    entry = (*entry).next;
                }
            }
        });
    }
}
