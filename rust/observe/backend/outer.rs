// SPDX-License-Identifier: GPL-2.0

//! Getting from a part of a driver's queue pair to the core's.

use crate::bindings::ib_qp;
use core::mem::offset_of;
use rdma::qp::Qp;
use support::memory::read_nofault;

/// Returns the queue pair that begins `offset` bytes before `inner`, if one does.
///
/// The loaded driver may be laid out otherwise than our headers say. Then `offset` leads to
/// something that does not point to itself as an `ib_qp` does.
///
/// # Safety
///
/// If `inner` is part of a queue pair, the driver does not finish destroying that during `'a`.
pub(crate) unsafe fn ib_qp_before<'a, T>(inner: *mut T, offset: usize) -> Option<&'a Qp> {
    let raw = inner.wrapping_byte_sub(offset).cast::<ib_qp>();
    let real = read_nofault::<usize>(raw.addr().wrapping_add(offset_of!(ib_qp, real_qp)))?;
    // SAFETY: The core has set `real_qp`, and with it the device and the queues. The caller keeps it.
    (real == raw.addr()).then(|| unsafe { Qp::from_raw(raw) })
}
