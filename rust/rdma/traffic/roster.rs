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

/// A fixed number of places for values that are read often and added rarely.
///
/// # Invariants
///
/// Each place is null, or holds `Arc::as_ptr` of the value of a [`Member`], which keeps it for an
/// RCU grace period after it has emptied the place.
pub struct Roster<T: Send + Sync> {
    places: KVVec<Atomic<*mut c_void>>,
    _values: PhantomData<Arc<T>>,
}

/// A value's place in a [`Roster`]. Dropping it sleeps until no search can see the value.
pub struct Member<'a, T: Send + Sync> {
    place: &'a Atomic<*mut c_void>,
    value: Arc<T>,
}

impl<T: Send + Sync + 'static> Roster<T> {
    /// Allocates `capacity` empty places.
    pub fn new(capacity: usize) -> Result<Self> {
        let mut places = KVVec::with_capacity(capacity, GFP_KERNEL)?;
        for _ in 0..capacity {
            places.push(Atomic::new(ptr::null_mut()), GFP_KERNEL)?;
        }
        Ok(Self {
            places,
            _values: PhantomData,
        })
    }

    /// Puts `value` in the first empty place. Fails with `ENOSPC` if there is none.
    pub fn add(&self, value: Arc<T>, _: &MaySleep) -> Result<Member<'_, T>> {
        let raw = Arc::as_ptr(&value).cast_mut().cast();
        // INVARIANT: The member keeps `value`, and for ever if it is leaked.
        let take = |place: &&Atomic<_>| place.cmpxchg(ptr::null_mut(), raw, Full).is_ok();
        let place = self.places.iter().find(take).ok_or(ENOSPC)?;
        Ok(Member { place, value })
    }

    /// Returns the values from the place `first` on, each with the number of its place.
    #[inline]
    pub fn iter_from<'a>(
        &'a self,
        first: usize,
        _: &'a rcu::Guard,
    ) -> impl Iterator<Item = (usize, ArcBorrow<'a, T>)> {
        let places = self.places.iter().enumerate().skip(first);
        places.filter_map(|(number, place)| {
            let raw = place.load(Acquire);
            // SAFETY: By the type's invariants, the count is above zero while the guard is held.
            (!raw.is_null()).then(|| (number, unsafe { ArcBorrow::from_raw(raw.cast()) }))
        })
    }
}

impl<T: Send + Sync> core::ops::Deref for Member<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Send + Sync> Drop for Member<'_, T> {
    fn drop(&mut self) {
        // INVARIANT: `value` is dropped after the grace period.
        self.place.store(ptr::null_mut(), Relaxed);
        rcu::synchronize_rcu();
    }
}
