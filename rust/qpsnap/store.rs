// SPDX-License-Identifier: GPL-2.0

//! The records. They outlive their queue pairs, their processes and their devices.
//!
//! Workers take the lock while a destroy waits for them. So nothing under it may start I/O, be that
//! by an allocation or by a page fault.

use crate::{
    peer::Summary,
    retention::{Missing, Ring},
    snapshot::{Class, Live, Stall},
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_condvar, new_mutex, CondVar, CondVarTimeoutResult, Mutex, MutexGuard},
    time::msecs_to_jiffies,
};
use rdma::{
    device::DeviceName,
    driver::{Absence, Backend},
    secret::Hasher,
    text::Name,
};

/// The most devices that are gone whose records and losses are kept.
const MAX_DEPARTED: usize = 16;
/// A waiter holds its open file's lock, which others who share the file cannot be killed on.
const MAX_WAIT_MS: u32 = 60_000;

/// What can be seen on a device.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    pub(crate) driver: Name<32>,
    pub(crate) backend: Result<Backend, Absence>,
    /// Whether the completions that kernel users poll are watched.
    pub(crate) completions: bool,
    pub(crate) iwarp: bool,
}

pub(crate) struct Record {
    /// The text of all that does not change.
    pub(crate) body: KVVec<u8>,
    pub(crate) live: Live,
    pub(crate) user: bool,
    pub(crate) time_ns: u64,
    pub(crate) stall: Option<Stall>,
    pub(crate) peer: Summary,
}

/// The records of one device.
pub(crate) struct Shelf {
    /// That of its tracker; `None` once the device is gone.
    pub(crate) serial: Option<u64>,
    pub(crate) name: DeviceName,
    pub(crate) abilities: Abilities,
    pub(crate) ring: Ring,
}

#[derive(Default)]
pub(crate) struct Shelves {
    pub(crate) records: RBTree<u64, Record>,
    /// Those of devices that are gone are in the order in which they went.
    pub(crate) shelves: KVec<Shelf>,
    pub(crate) last_id: u64,
    /// Grows with every record and every loss.
    pub(crate) changes: u64,
    /// The records and the losses that went with the shelf of a device long gone.
    pub(crate) lost_with_devices: u64,
    closing: bool,
}

impl Shelves {
    fn shelf(&mut self, serial: u64) -> Result<&mut Shelf> {
        let found = self
            .shelves
            .iter_mut()
            .find(|shelf| shelf.serial == Some(serial));
        found.ok_or(ENODEV)
    }
}

#[pin_data]
pub(crate) struct Store {
    pub(crate) hasher: Hasher,
    #[pin]
    inner: Mutex<Shelves>,
    #[pin]
    changed: CondVar,
}

impl Store {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            hasher: Hasher::random(),
            inner <- new_mutex!(Shelves::default()),
            changed <- new_condvar!(),
        })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Shelves> {
        self.inner.lock()
    }

    fn announce(&self, inner: &mut Shelves) {
        inner.changes = inner.changes.wrapping_add(1);
        self.changed.notify_all();
    }

    /// Makes room for a device. One that comes back under its old name gets its old records.
    pub(crate) fn open(&self, serial: u64, name: DeviceName, abilities: Abilities) -> Result {
        let mut inner = self.lock();
        let own = |shelf: &&mut Shelf| shelf.serial.is_none() && shelf.name == name;
        if let Some(shelf) = inner.shelves.iter_mut().find(own) {
            shelf.serial = Some(serial);
            shelf.abilities = abilities;
            return Ok(());
        }
        let shelf = Shelf {
            serial: Some(serial),
            name,
            abilities,
            ring: Ring::default(),
        };
        Ok(inner.shelves.push(shelf, GFP_KERNEL)?)
    }

    pub(crate) fn rename(&self, serial: u64, name: DeviceName) {
        if let Ok(shelf) = self.lock().shelf(serial) {
            shelf.name = name;
        }
    }

    /// Notes that a device has gone.
    pub(crate) fn close(&self, serial: u64) {
        let inner = &mut *self.lock();
        let index = inner
            .shelves
            .iter()
            .position(|shelf| shelf.serial == Some(serial));
        let Some(mut shelf) = index.and_then(|index| inner.shelves.remove(index).ok()) else {
            return;
        };
        shelf.serial = None;
        if shelf.ring.ids().next().is_some() || shelf.ring.losses.total() != 0 {
            // There is room, as it was just taken out.
            let _ = inner.shelves.push_within_capacity(shelf);
        }

        let departed = |shelf: &Shelf| shelf.serial.is_none();
        if inner.shelves.iter().filter(|shelf| departed(shelf)).count() > MAX_DEPARTED {
            let oldest = inner.shelves.iter().position(departed);
            let shelf = oldest.and_then(|index| inner.shelves.remove(index).ok());
            let mut lost = shelf.as_ref().map_or(0, |shelf| shelf.ring.losses.total());
            for id in shelf.iter().flat_map(|shelf| shelf.ring.ids()) {
                inner.records.remove(&id);
                lost = lost.saturating_add(1);
            }
            inner.lost_with_devices = inner.lost_with_devices.saturating_add(lost);
            self.announce(inner);
        }
    }

    pub(crate) fn insert(&self, serial: u64, class: Class, time_ns: u64, record: Record) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let inner = &mut *self.lock();
        let id = inner.last_id.saturating_add(1);
        let evicted = inner.shelf(serial)?.ring.offer(id, class, time_ns)?;
        inner.last_id = id;
        inner.records.insert(node.into_node(id, record));
        evicted.map(|id| inner.records.remove(&id));
        self.announce(inner);
        Ok(())
    }

    pub(crate) fn count(&self, serial: u64, more: Missing) {
        let inner = &mut *self.lock();
        if let Ok(shelf) = inner.shelf(serial) {
            let missing = &mut shelf.ring.losses.missing;
            missing.unrecorded = missing.unrecorded.saturating_add(more.unrecorded);
            missing.unchecked = missing.unchecked.saturating_add(more.unchecked);
        }
        self.announce(inner);
    }

    /// Forgets the records and the losses. IDs are not used again.
    pub(crate) fn clear(&self) {
        let inner = &mut *self.lock();
        inner.records = RBTree::new();
        inner.lost_with_devices = 0;
        inner.shelves.retain(|shelf| {
            shelf.ring = Ring::default();
            shelf.serial.is_some()
        });
        self.announce(inner);
    }

    /// Sleeps while [`Shelves::changes`] is `seen`, but for no more than a minute.
    pub(crate) fn wait(&self, seen: u64) -> Result {
        let mut inner = self.lock();
        if inner.changes == seen && !inner.closing {
            let timeout = msecs_to_jiffies(MAX_WAIT_MS);
            let result = self.changed.wait_interruptible_timeout(&mut inner, timeout);
            if matches!(result, CondVarTimeoutResult::Signal { .. }) {
                return Err(ERESTARTSYS);
            }
        }
        if inner.closing {
            return Err(ENODEV);
        }
        Ok(())
    }

    /// Ends every wait, now and from now on.
    pub(crate) fn stop_waiting(&self) {
        self.lock().closing = true;
        self.changed.notify_all();
    }
}
