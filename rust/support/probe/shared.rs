// SPDX-License-Identifier: GPL-2.0

//! Probes on drivers' operations, each shared by all the devices that have that operation.

use super::kprobe::{Point, Probe};
use crate::with_class;
use kernel::{
    prelude::*,
    sync::{Arc, Mutex},
};

struct Entry<T: Send + Sync + 'static> {
    address: usize,
    users: usize,
    probe: Pin<KBox<Probe<T>>>,
}

struct Entries<T: Send + Sync + 'static> {
    live: KVec<Entry<T>>,
    /// What the probes that are gone had missed.
    missed: u64,
}

/// A set of probes, at most one at each address.
#[pin_data]
pub struct SharedProbes<T: Send + Sync + 'static> {
    target: Arc<T>,
    #[pin]
    entries: Mutex<Entries<T>>,
}

/// Keeps one probe of a [`SharedProbes`] attached.
pub struct SharedProbe<'a, T: Send + Sync + 'static> {
    set: &'a SharedProbes<T>,
    address: usize,
}

impl<T: Send + Sync + 'static> SharedProbes<T> {
    /// Creates an empty set, whose handlers will get `target`.
    pub fn new(target: Arc<T>) -> impl PinInit<Self> {
        let (live, missed) = (KVec::new(), 0);
        pin_init!(Self { target, entries <- with_class!(Mutex, Entries { live, missed }) })
    }

    /// Attaches `point`, which is for the function at `address`, unless that has a probe already.
    pub fn share(&self, address: usize, point: Point<T>) -> Result<SharedProbe<'_, T>> {
        let live = &mut self.entries.lock().live;
        if let Some(entry) = live.iter_mut().find(|entry| entry.address == address) {
            entry.users = entry.users.saturating_add(1);
        } else {
            let probe = Probe::attach(point, self.target.clone())?;
            live.push(
                Entry {
                    address,
                    users: 1,
                    probe,
                },
                GFP_KERNEL,
            )?;
        }
        Ok(SharedProbe { set: self, address })
    }

    /// Returns how many calls the handlers did not see.
    pub fn missed(&self) -> u64 {
        let entries = self.entries.lock();
        let counts = entries.live.iter().map(|entry| entry.probe.missed());
        counts.fold(entries.missed, u64::saturating_add)
    }
}

impl<T: Send + Sync + 'static> Drop for SharedProbe<'_, T> {
    fn drop(&mut self) {
        let Entries { live, missed } = &mut *self.set.entries.lock();
        live.retain(|entry| {
            if entry.address == self.address {
                entry.users = entry.users.saturating_sub(1);
            }
            if entry.users == 0 {
                *missed = missed.saturating_add(entry.probe.missed());
            }
            entry.users != 0
        });
    }
}
