// SPDX-License-Identifier: GPL-2.0

//! Looking up rxe's memory regions and windows by key.

use super::qp::RxeQp;
use crate::{
    bindings::{self, rxe_mr, rxe_mw, rxe_pool},
    event::{Access, Key, KeyCheck, KeyFault, KeyRole, Region},
};
use core::mem::offset_of;
use support::{lock::try_locked, peek};

/// Returns why rxe refuses `access` on `qp`, if it does.
pub(super) fn check(qp: RxeQp<'_>, access: Access) -> Option<KeyCheck> {
    let (device, key) = (qp.device(), access.key.0);
    let remote = matches!(access.role, KeyRole::Remote | KeyRole::Invalidate);
    // SAFETY: `qp` keeps `device`, which `RxeQp::new` found to be an `rxe_dev`. `with_member`
    // passes only objects that the pool's lock keeps.
    let region = unsafe {
        if remote && bindings::rdma_helper_rxe_key_is_window(key) {
            let pool = &raw mut (*device).mw_pool;
            with_member(pool, offset_of!(rxe_mw, elem), key, |mw| {
                window(qp, mw, access.role)
            })?
        } else {
            let pool = &raw mut (*device).mr_pool;
            with_member(pool, offset_of!(rxe_mr, elem), key, |mr| {
                region(qp, mr, access.role)
            })?
        }
    };
    access.check(region)
}

/// Applies `f` to the `T` that has the index of `key`. The outer `None` means "cannot tell".
///
/// # Safety
///
/// `pool` is valid, and `T` has its `rxe_pool_elem` at `offset`.
unsafe fn with_member<T>(
    pool: *mut rxe_pool,
    offset: usize,
    key: u32,
    f: impl FnOnce(*mut T) -> Region,
) -> Option<Option<Region>> {
    // SAFETY: The pool says that it holds what we take a `T` to be. A member leaves the array,
    // under its lock, before it is freed.
    unsafe {
        // The pool rounds the size up.
        if (*pool).elem_size != size_of::<T>().next_multiple_of(16) || (*pool).elem_offset != offset
        {
            return None;
        }
        try_locked(&raw mut (*pool).xa.xa_lock, || {
            let elem = bindings::xa_load(&raw mut (*pool).xa, (key >> 8) as usize);
            (!elem.is_null()).then(|| f(elem.byte_sub(offset).cast()))
        })
    }
}

/// # Safety
///
/// `mr` is valid.
unsafe fn region(qp: RxeQp<'_>, mr: *mut rxe_mr, role: KeyRole) -> Region {
    // SAFETY: `with_member` holds the pool's lock, which keeps `mr`. `qp.raw()` is borrowed from a
    // live `Qp`.
    unsafe {
        let (kind, grants) = ((*mr).ibmr.type_, peek!((*mr).access) as u32);
        let invalidating = role == KeyRole::Invalidate;
        let state_fault = if invalidating && peek!((*mr).num_mw.counter) > 0 {
            Some(KeyFault::HasWindows)
        } else if invalidating {
            (kind != bindings::IB_MR_TYPE_MEM_REG).then_some(KeyFault::Permanent)
        } else {
            (peek!((*mr).state) != bindings::RXE_MR_STATE_VALID).then_some(KeyFault::Invalidated)
        };
        Region {
            window: false,
            grants,
            length: (kind != bindings::IB_MR_TYPE_DMA).then_some(peek!((*mr).ibmr.length)),
            start: peek!((*mr).ibmr.iova),
            key: Key(match role {
                KeyRole::Remote => peek!((*mr).rkey),
                _ => peek!((*mr).lkey),
            }),
            // rxe lets any queue pair invalidate.
            same_pd: invalidating || peek!((*mr).ibmr.pd) == (*qp.raw()).ibqp.pd,
            state_fault,
        }
    }
}

/// # Safety
///
/// `mw` is valid.
unsafe fn window(qp: RxeQp<'_>, mw: *mut rxe_mw, role: KeyRole) -> Region {
    // SAFETY: `with_member` holds the pool's lock, which keeps `mw`. `qp.raw()` is borrowed from a
    // live `Qp`.
    unsafe {
        let (grants, length) = (peek!((*mw).access) as u32, peek!((*mw).length));
        let per_qp = (*mw).ibmw.type_ == bindings::IB_MW_TYPE_2;
        let invalidating = role == KeyRole::Invalidate;
        let state_fault = if invalidating {
            (!per_qp).then_some(KeyFault::Permanent)
        } else if peek!((*mw).state) != bindings::RXE_MW_STATE_VALID {
            Some(KeyFault::Invalidated)
        } else if per_qp && peek!((*mw).qp) != qp.raw() {
            Some(KeyFault::WrongQp)
        } else {
            (length == 0).then_some(KeyFault::Unbound)
        };
        Region {
            window: true,
            grants,
            length: Some(length),
            start: match grants & bindings::IB_ZERO_BASED {
                0 => peek!((*mw).addr),
                _ => 0,
            },
            key: Key(peek!((*mw).rkey)),
            same_pd: invalidating || (*mw).ibmw.pd == (*qp.raw()).ibqp.pd,
            state_fault,
        }
    }
}
