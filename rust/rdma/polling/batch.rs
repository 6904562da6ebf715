// SPDX-License-Identifier: GPL-2.0

//! The completions that the core has polled last from a kernel user's CQ.
//!
//! `ib_alloc_cq` gives each CQ an array to poll into, and nothing clears it. An error stays there
//! until a later poll gets as far as its slot, so it can be found without watching the polls.

use super::work_error;
use crate::{
    bindings::{self, ib_cq},
    device::Device,
    driver::{try_locked, WorkError},
    names::Status,
    qp::Qp,
    secret::Identity,
};

/// `IB_POLL_BATCH` of `drivers/infiniband/core/cq.c`.
const BATCH: usize = 16;

/// An error completion in the array of a CQ.
#[derive(Clone, Copy)]
pub struct Leftover {
    /// The queue pair that it is of, which may be long gone.
    pub qp: Identity,
    /// What it says.
    pub error: WorkError,
    slot: usize,
    /// Tells it from most others that the slot could hold. Never 0.
    print: u16,
}

/// The error completions that named a queue pair at one moment.
///
/// Those of an earlier queue pair with the same identity, or from before a reset, are no news.
#[derive(Clone, Copy, Default)]
pub struct Known([[u16; BATCH]; 2]);

impl Known {
    /// Notes those that name `qp` now.
    pub fn of(qp: &Qp) -> Self {
        let mut known = Self::default();
        for (prints, cq) in core::iter::zip(&mut known.0, cqs(qp)) {
            let mut note = |found: Leftover| match prints.get_mut(found.slot) {
                Some(print) if found.qp == qp.identity() => *print = found.print,
                _ => {}
            };
            // SAFETY: A queue pair keeps its CQs.
            unsafe { in_cq(cq, &mut note) };
        }
        known
    }

    /// Returns an error completion of `qp` that has come since; a flush only if there is no other.
    pub fn news(&self, qp: &Qp) -> Option<WorkError> {
        let mut first: Option<WorkError> = None;
        let mut note = |found: Leftover| {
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

    /// Whether `leftover` was there then.
    pub fn has(&self, leftover: &Leftover) -> bool {
        let mut prints = self.0.iter().filter_map(|prints| prints.get(leftover.slot));
        prints.any(|&print| print == leftover.print)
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
unsafe fn in_cq(cq: *const ib_cq, f: &mut dyn FnMut(Leftover)) {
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
            f(Leftover {
                qp: Identity::of(wc.qp),
                error,
                slot,
                print: (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16 | 1,
            });
        }
    }
}

/// Calls `f` with the error completions in the CQs that kernel users of `device` share.
///
/// # Safety
///
/// The device has not yet removed all its clients, after which it frees those CQs without a lock.
pub(super) unsafe fn pooled(device: &Device, mut f: impl FnMut(Leftover)) {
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
