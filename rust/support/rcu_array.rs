// SPDX-License-Identifier: GPL-2.0

//! A small set that hooks can search without a lock, and so without ever having to give up.

use crate::MaySleep;
use core::{marker::PhantomData, ptr};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed},
        rcu, Arc, ArcBorrow,
    },
};

/// A fixed number of slots for values that are read often and added rarely.
///
/// # Invariants
///
/// Each slot is null, or holds `Arc::as_ptr` of the value of a [`Slot`], which keeps it for an
/// RCU grace period after it has emptied the slot.
pub struct RcuArray<T: Send + Sync> {
    slots: KVVec<Atomic<*mut c_void>>,
    _values: PhantomData<Arc<T>>,
}

/// A value's slot in an [`RcuArray`]. Dropping it sleeps until no search can see the value.
pub struct Slot<'a, T: Send + Sync> {
    slot: &'a Atomic<*mut c_void>,
    value: Arc<T>,
}

impl<T: Send + Sync + 'static> RcuArray<T> {
    /// Allocates `capacity` empty slots.
    pub fn new(capacity: usize) -> Result<Self> {
        let mut slots = KVVec::with_capacity(capacity, GFP_KERNEL)?;
        for _ in 0..capacity {
            slots.push(Atomic::new(ptr::null_mut()), GFP_KERNEL)?;
        }
        Ok(Self {
            slots,
            _values: PhantomData,
        })
    }

    /// Puts `value` in the first empty slot. Fails with `ENOSPC` if there is none.
    pub fn add(&self, value: Arc<T>, _: &MaySleep) -> Result<Slot<'_, T>> {
        let raw = Arc::as_ptr(&value).cast_mut().cast();
        // INVARIANT: The `Slot` keeps `value`, and for ever if it is leaked.
        let take = |slot: &&Atomic<_>| slot.cmpxchg(ptr::null_mut(), raw, Full).is_ok();
        let slot = self.slots.iter().find(take).ok_or(ENOSPC)?;
        Ok(Slot { slot, value })
    }

    /// Returns the values from the slot `first` on, each with the number of its slot.
    #[inline]
    pub fn iter_from<'a>(
        &'a self,
        first: usize,
        _: &'a rcu::Guard,
    ) -> impl Iterator<Item = (usize, ArcBorrow<'a, T>)> {
        let slots = self.slots.iter().enumerate().skip(first);
        slots.filter_map(|(number, slot)| {
            let raw = slot.load(Acquire);
            // SAFETY: `add` took `raw` from the `Arc` of a `Slot`, which keeps it for a grace
            // period after it has emptied the slot, and so for as long as the guard is held.
            (!raw.is_null()).then(|| (number, unsafe { ArcBorrow::from_raw(raw.cast()) }))
        })
    }
}

impl<T: Send + Sync> core::ops::Deref for Slot<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Send + Sync> Drop for Slot<'_, T> {
    fn drop(&mut self) {
        // INVARIANT: `value` is dropped after the grace period.
        self.slot.store(ptr::null_mut(), Relaxed);
        crate::compat::synchronize_rcu();
    }
}
