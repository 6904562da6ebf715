// SPDX-License-Identifier: GPL-2.0

//! All the counts: follows devices as they come and go, and puts each MAD down to its port.

use crate::{
    counts::{Counts, Event},
    writers::Table,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, new_spinlock, rcu, Arc, Mutex, SpinLock,
    },
};
use observe::event::{Mad, MadEvents, UmadWriter, UserMad};
use rdma::{
    client::Client,
    device::{Device, DeviceName},
};
use support::{
    identity::Identity,
    rcu_array::{RcuArray, Slot},
    text::Name,
    MaySleep,
};

/// The counts of one device.
#[pin_data]
pub(crate) struct DeviceCounts {
    device: Identity,
    #[pin]
    pub(crate) name: Mutex<DeviceName>,
    /// When the counts of this device began, resets apart.
    pub(crate) added_ns: u64,
    /// The ports that have MADs, by number.
    pub(crate) ports: KVec<(u32, Counts)>,
}

pub(crate) struct Writers {
    /// By process ID and start time.
    pub(crate) processes: Table<(i32, u64)>,
    /// By name, which shows a script that starts a short-lived tool again and again.
    pub(crate) commands: Table<Name<16>>,
    /// How many processes lost their place.
    pub(crate) evicted: u64,
}

#[pin_data]
pub(crate) struct Devices {
    counts: RcuArray<DeviceCounts>,
    /// How many more ports can have counts.
    #[pin]
    room: Mutex<usize>,
    /// Taken in process context only.
    #[pin]
    pub(crate) writers: SpinLock<Writers>,
    /// Events on a port that has no counts.
    pub(crate) unplaced: Atomic<u64>,
    /// When the module was loaded, or last reset.
    pub(crate) since_ns: Atomic<u64>,
}

impl Devices {
    pub(crate) fn new(max_ports: usize) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            counts: RcuArray::new(max_ports)?,
            room <- new_mutex!(max_ports),
            writers <- new_spinlock!(Writers {
                processes: Table::new()?,
                commands: Table::new()?,
                evicted: 0,
            }),
            unplaced: Atomic::new(0),
            since_ns: Atomic::new(support::monotonic_ns()),
        })
    }

    /// Returns the first device from the slot `first` on, and its slot.
    pub(crate) fn counts_from(&self, first: usize) -> Option<(usize, Arc<DeviceCounts>)> {
        let rcu = rcu::read_lock();
        let found = self.counts.iter_from(first, &rcu).next();
        found.map(|(slot, counted)| (slot, counted.into()))
    }

    #[inline]
    fn count(&self, device: Identity, port: u32, class: u8, event: Event) {
        let rcu = rcu::read_lock();
        let mut all = self.counts.iter_from(0, &rcu);
        let counted = all.find(|(_, counted)| counted.device == device);
        let mut ports = counted.iter().flat_map(|(_, counted)| &counted.ports);
        match ports.find(|(number, _)| *number == port) {
            Some((_, counts)) => counts.count(class, event),
            None => self.unplaced.add(1u64, Relaxed),
        }
    }

    #[inline]
    fn count_in_core(&self, mad: &Mad<'_>, event: Event) {
        self.count(mad.device.identity(), mad.port, mad.header.class, event);
    }

    /// Sets every count to zero. An event that comes meanwhile falls on one side or the other.
    pub(crate) fn reset(&self, sleep: &MaySleep) {
        self.since_ns.store(support::monotonic_ns(), Relaxed);
        self.unplaced.store(0, Relaxed);
        let mut next = 0;
        while let Some((slot, counted)) = self.counts_from(next) {
            for (_, counts) in &counted.ports {
                counts.reset();
                sleep.yield_cpu();
            }
            next = slot.saturating_add(1);
        }
        let mut writers = self.writers.lock();
        writers.processes.clear();
        writers.commands.clear();
        writers.evicted = 0;
    }
}

#[vtable]
impl MadEvents for Devices {
    fn sent(&self, mad: &Mad<'_>) {
        self.count_in_core(mad, Event::Sent);
    }

    fn received(&self, mad: &Mad<'_>) {
        self.count_in_core(mad, Event::Received);
    }

    fn timed_out(&self, mad: &Mad<'_>) {
        self.count_in_core(mad, Event::Timeout);
    }

    fn umad_read(&self, mad: &UserMad) {
        self.count(mad.device, mad.port, mad.header.class, Event::UmadRead);
    }

    fn umad_written(&self, mad: &UserMad, writer: &UmadWriter) {
        let (class, comm) = (mad.header.class, writer.process.comm);
        self.count(mad.device, mad.port, class, Event::UmadWrite);

        let process = (writer.process.pid, writer.start_ns);
        let mut writers = self.writers.lock();
        if writers.processes.count(process, comm, class) {
            writers.evicted = writers.evicted.saturating_add(1);
        }
        writers.commands.count(comm, comm, class);
    }
}

/// A [`DeviceCounts`] for as long as its device exists.
pub(crate) struct Counted<'a> {
    devices: &'a Devices,
    counted: Slot<'a, DeviceCounts>,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let mut room = self.devices.room.lock();
        *room = room.saturating_add(self.counted.ports.len());
    }
}

impl Devices {
    fn open<'a>(&'a self, device: &Device, sleep: &MaySleep) -> Result<Option<Counted<'a>>> {
        let numbers = || device.ports().filter(|&number| device.has_mads(number));
        if numbers().next().is_none() {
            return Ok(None);
        }
        let mut room = self.room.lock();
        let left = room.checked_sub(numbers().count()).ok_or(ENOSPC)?;
        let mut ports = KVec::new();
        for number in numbers() {
            ports.push((number, Counts::new()?), GFP_KERNEL)?;
        }
        let name = device.name();
        let counted = pin_init!(DeviceCounts {
            device: device.identity(),
            name <- new_mutex!(name),
            added_ns: support::monotonic_ns(),
            ports,
        });
        let counted = Arc::pin_init(counted, GFP_KERNEL)?;
        let counted = self.counts.add(counted, sleep)?;
        *room = left;
        Ok(Some(Counted {
            devices: self,
            counted,
        }))
    }
}

impl Client for Devices {
    type Data<'a> = Option<Counted<'a>>;

    fn add<'a>(&'a self, device: &'a Device, sleep: &MaySleep) -> Result<Self::Data<'a>> {
        match self.open(device, sleep) {
            Err(error) if error == ENOSPC => {
                let name: DeviceName = device.name();
                pr_warn!("{} is not counted: raise max_ports\n", name);
                Ok(None)
            }
            result => result,
        }
    }

    fn renamed(&self, open: &mut Self::Data<'_>, device: &Device) {
        if let Some(open) = open {
            *open.counted.name.lock() = device.name();
        }
    }
}
