// SPDX-License-Identifier: GPL-2.0

//! The records. They outlive their queue pairs, their processes and their devices.
//!
//! Workers take the lock while a destroy waits for them. So nothing under it may start I/O, be that
//! by an allocation or by a page fault.

use crate::{
    coverage::Coverage,
    panic::{Burst, Digests},
    record::Record,
    render::digest,
    retention::{Missing, Ring},
    snapshot::Class,
    tally::Tally,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_condvar, new_mutex, CondVar, CondVarTimeoutResult, Mutex, MutexGuard},
    time::msecs_to_jiffies,
};
use rdma::device::DeviceName;
use support::{identity::Hasher, panic};

/// The most devices that are gone whose records and losses are kept.
const MAX_DEPARTED: usize = 16;
/// A waiter holds its open file's lock, which others who share the file cannot be killed on.
const MAX_WAIT_MS: u32 = 60_000;

/// The records of one device.
pub(crate) struct DeviceRecords {
    /// That of its tracker; `None` once the device is gone.
    pub(crate) serial: Option<u64>,
    pub(crate) name: DeviceName,
    pub(crate) coverage: Coverage,
    pub(crate) ring: Ring,
}

#[derive(Default)]
pub(crate) struct Records {
    pub(crate) by_id: RBTree<u64, Record>,
    /// Those of devices that are gone are in the order in which they went.
    pub(crate) devices: KVec<DeviceRecords>,
    pub(crate) last_id: u64,
    /// Grows with every record and every loss.
    pub(crate) changes: u64,
    /// The records and the losses that went with a device long gone.
    pub(crate) lost_with_devices: u64,
    burst: Burst,
    closing: bool,
}

impl Records {
    fn device(&mut self, serial: u64) -> Result<&mut DeviceRecords> {
        let found = self
            .devices
            .iter_mut()
            .find(|device| device.serial == Some(serial));
        found.ok_or(ENODEV)
    }
}

#[pin_data]
pub(crate) struct Store {
    pub(crate) hasher: Hasher,
    /// Changed only under the lock.
    digests: Digests,
    #[pin]
    inner: Mutex<Records>,
    #[pin]
    changed: CondVar,
}

impl Store {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            digests: Digests::new()?,
            hasher: Hasher::random(),
            inner <- new_mutex!(Records::default()),
            changed <- new_condvar!(),
        })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Records> {
        self.inner.lock()
    }

    fn announce(&self, inner: &mut Records) {
        inner.changes = inner.changes.wrapping_add(1);
        self.changed.notify_all();
    }

    /// Makes room for a device. One that comes back under its old name gets its old records.
    pub(crate) fn open(&self, serial: u64, name: DeviceName, coverage: Coverage) -> Result {
        let mut inner = self.lock();
        let own = |device: &&mut DeviceRecords| device.serial.is_none() && device.name == name;
        if let Some(device) = inner.devices.iter_mut().find(own) {
            device.serial = Some(serial);
            device.coverage = coverage;
            return Ok(());
        }
        let device = DeviceRecords {
            serial: Some(serial),
            name,
            coverage,
            ring: Ring::default(),
        };
        Ok(inner.devices.push(device, GFP_KERNEL)?)
    }

    pub(crate) fn rename(&self, serial: u64, name: DeviceName) {
        if let Ok(device) = self.lock().device(serial) {
            device.name = name;
        }
    }

    /// Notes that a device has gone.
    pub(crate) fn close(&self, serial: u64) {
        let inner = &mut *self.lock();
        let index = inner
            .devices
            .iter()
            .position(|device| device.serial == Some(serial));
        let Some(mut device) = index.and_then(|index| inner.devices.remove(index).ok()) else {
            return;
        };
        device.serial = None;
        if device.ring.ids().next().is_some() || device.ring.losses.total() != 0 {
            // There is room, as it was just taken out.
            let _ = inner.devices.push_within_capacity(device);
        }

        let departed = |device: &DeviceRecords| device.serial.is_none();
        if inner
            .devices
            .iter()
            .filter(|device| departed(device))
            .count()
            > MAX_DEPARTED
        {
            let oldest = inner.devices.iter().position(departed);
            let device = oldest.and_then(|index| inner.devices.remove(index).ok());
            let mut lost = device
                .as_ref()
                .map_or(0, |device| device.ring.losses.total());
            for id in device.iter().flat_map(|device| device.ring.ids()) {
                inner.by_id.remove(&id);
                lost = lost.saturating_add(1);
            }
            inner.lost_with_devices = inner.lost_with_devices.saturating_add(lost);
            self.announce(inner);
        }
    }

    pub(crate) fn insert(&self, serial: u64, class: Class, time_ns: u64, record: Record) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        // A record is worth having without it.
        let wanted = class == Class::Failure && self.digests.is_on();
        let digest = wanted.then(|| digest::of(&record, &self.hasher).ok());
        let inner = &mut *self.lock();
        let (id, account) = (inner.last_id.saturating_add(1), record.profile.account);
        let ring = &mut inner.device(serial)?.ring;
        let evicted = ring.offer(id, class, account, time_ns)?;
        inner.last_id = id;
        inner.by_id.insert(node.into_node(id, record));
        if let Some(digest) = digest.flatten() {
            self.digests
                .add(&mut inner.burst, id, time_ns, digest.as_bytes());
        }
        let gone = evicted.and_then(|id| inner.by_id.remove(&id));
        if let Some(gone) =
            gone.filter(|gone| matches!(gone.peer.class, Class::Failure | Class::Stall))
        {
            let owners = &mut inner.device(serial)?.ring.owners;
            owners.add(&gone.profile, 1, GFP_KERNEL);
        }
        self.announce(inner);
        Ok(())
    }

    /// Counts what never came to be offered. `owners` says whose it was, as far as that is known.
    pub(crate) fn count(&self, serial: u64, more: Missing, owners: &Tally) {
        let inner = &mut *self.lock();
        if let Ok(device) = inner.device(serial) {
            let missing = &mut device.ring.losses.missing;
            missing.unrecorded = missing.unrecorded.saturating_add(more.unrecorded);
            missing.unchecked = missing.unchecked.saturating_add(more.unchecked);
            for (profile, count) in owners.iter() {
                device.ring.owners.add(profile, *count, GFP_KERNEL);
            }
        }
        self.announce(inner);
    }

    /// Forgets the records and the losses. IDs are not used again.
    pub(crate) fn clear(&self) {
        let inner = &mut *self.lock();
        inner.by_id = RBTree::new();
        inner.lost_with_devices = 0;
        self.digests.clear(&mut inner.burst);
        inner.devices.retain(|device| {
            device.ring = Ring::default();
            device.serial.is_some()
        });
        self.announce(inner);
    }

    /// Sleeps while [`Records::changes`] is `seen`, but for no more than a minute.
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

impl panic::Handler for Store {
    fn panicking(&self) {
        self.digests.print();
    }
}
