// SPDX-License-Identifier: GPL-2.0

//! The circular buffer behind each of rxe's queues.

use super::qp::RxeQp;
use crate::bindings::{rxe_queue, rxe_queue_buf};
use core::marker::PhantomData;
use support::peek;

/// The slots of a queue of `T`. The geometry comes from the driver's side, not from the buffer.
///
/// # Invariants
///
/// `buffer` is followed by `mask + 1` slots of `1 << shift` bytes, each large enough for a `T`.
pub(super) struct Queue<T> {
    pub(super) buffer: *const rxe_queue_buf,
    pub(super) mask: u32,
    pub(super) shift: u32,
    /// The driver's own index: the consumer of a work queue, the producer of a CQ.
    pub(super) index: u32,
    _slots: PhantomData<T>,
}

impl<T> Queue<T> {
    /// # Safety
    ///
    /// `raw` is null, or a queue of `qp` that is neither freed nor resized while the result lives.
    pub(super) unsafe fn new(qp: RxeQp<'_>, raw: *const rxe_queue) -> Option<Self> {
        // SAFETY: `raw` is read only if it is not null, and the caller then keeps it from being
        // freed or resized.
        let (queue, size) = unsafe {
            if raw.is_null() || (*raw).rxe != qp.device() {
                return None;
            }
            let queue = Self {
                buffer: (*raw).buf,
                mask: (*raw).index_mask,
                shift: (*raw).log2_elem_size,
                index: peek!((*raw).index),
                _slots: PhantomData,
            };
            (queue, (*raw).buf_size)
        };
        let slot = 1usize.checked_shl(queue.shift)?;
        let slots = (queue.mask as usize).checked_add(1)?.checked_mul(slot)?;
        // INVARIANT: Checked here.
        (slot >= size_of::<T>() && slots <= size.checked_sub(size_of::<rxe_queue_buf>())?)
            .then_some(queue)
    }

    /// Returns the slot at any index. What is in it may change at any time.
    pub(super) fn slot(&self, index: u32) -> *const T {
        let offset = ((index & self.mask) as usize).wrapping_shl(self.shift);
        self.buffer.wrapping_add(1).wrapping_byte_add(offset).cast()
    }
}
