// SPDX-License-Identifier: GPL-2.0

//! Reading the counters of a device's ports at intervals, and noting when each rises.

use crate::{
    history::Rise,
    params::{enabled, COUNTERS_MS},
    recorder::Recorder,
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use observe::backend::Backend;
use rdma::{
    counters::{CounterName, PortCounters},
    device::{Device, DeviceRef},
};
use support::{monotonic_ns, workqueue::Job, MaySleep};

/// A counter with one of these in its name counts what is well.
const TRAFFIC: [&str; 6] = [
    "_pkts",
    "_bytes",
    "rdma_",
    "_deferred",
    "_requests",
    "_connect",
];
const MAX_COUNTERS: usize = 96;
/// A counter that has stood still for this many pauses begins a new rise.
const QUIET_PAUSES: u64 = 5;
/// A group of counters that fails this often in a row is left alone: a driver may log each time.
const MAX_FAILURES: u8 = 3;

struct Counter {
    name: CounterName,
    value: u64,
    read_ns: u64,
    /// The ID of its latest rise.
    rise: Option<u64>,
}

struct Port {
    number: u32,
    source: PortCounters,
    /// Of the driver's counters, and of the link's.
    failures: [u8; 2],
    counters: KVec<Counter>,
}

pub(crate) struct Sampler {
    recorder: Arc<Recorder>,
    device: DeviceRef,
    backend: &'static dyn Backend,
    ports: Pin<KBox<Mutex<KVec<Port>>>>,
}

fn is_traffic(name: &CounterName) -> bool {
    let has = |part: &&str| (name.as_bytes().windows(part.len())).any(|w| w == part.as_bytes());
    TRAFFIC.iter().any(has)
}

impl Sampler {
    pub(crate) fn new(
        recorder: Arc<Recorder>,
        device: &Device,
        backend: &'static dyn Backend,
    ) -> Result<Self> {
        Ok(Self {
            recorder,
            device: device.try_get().ok_or(ENODEV)?,
            backend,
            ports: KBox::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?,
        })
    }

    fn ports(&self, sleep: &MaySleep) -> Result<KVec<Port>> {
        let mut ports = KVec::new();
        for number in self.device.ports() {
            let port = Port {
                number,
                source: PortCounters::new(&self.device, number, sleep)?,
                failures: [0; 2],
                counters: KVec::new(),
            };
            ports.push(port, GFP_KERNEL)?;
        }
        Ok(ports)
    }

    pub(crate) fn pause_ms() -> u32 {
        match COUNTERS_MS.get() {
            // Only to look at the parameter again.
            0 => 1000,
            pause => pause.max(100),
        }
    }

    fn take_in(&self, port: u32, counters: &mut KVec<Counter>, name: CounterName, value: u64) {
        let read_ns = monotonic_ns();
        let Some(counter) = counters.iter_mut().find(|counter| counter.name == name) else {
            if counters.len() < MAX_COUNTERS && !is_traffic(&name) {
                let rise = None;
                // It is tried again at the next reading.
                let _ = counters.push(
                    Counter {
                        name,
                        value,
                        read_ns,
                        rise,
                    },
                    GFP_KERNEL,
                );
            }
            return;
        };
        // One that has been reset, or has wrapped, starts afresh.
        let more = value.saturating_sub(core::mem::replace(&mut counter.value, value));
        let since_ns = core::mem::replace(&mut counter.read_ns, read_ns);
        if more == 0 {
            return;
        }
        let passed_ms = read_ns.saturating_sub(since_ns) / 1_000_000;
        let peak = (more.saturating_mul(1000).checked_div(passed_ms)).unwrap_or(more);
        let quiet_ns = u64::from(Self::pause_ms()).saturating_mul(QUIET_PAUSES * 1_000_000);
        let rises = &mut self.recorder.history.lock().rises;
        let latest = counter.rise.and_then(|id| rises.get_mut(id));
        if let Some(rise) = latest.filter(|rise| since_ns.saturating_sub(rise.last_ns) < quiet_ns) {
            rise.total = rise.total.saturating_add(more);
            (rise.last_ns, rise.peak) = (read_ns, rise.peak.max(peak));
            return;
        }
        let rise = Rise {
            device: self.device.name(),
            port,
            counter: name,
            since_ns,
            last_ns: read_ns,
            total: more,
            peak,
        };
        counter.rise = rises.add(rise, |old| Some(old.last_ns));
    }

    fn read(&self, port: &mut Port, sleep: &MaySleep) {
        for (of_link, failures) in [false, true].into_iter().zip(&mut port.failures) {
            if !self.backend.answers_counters(&self.device) {
                // What fails while the firmware is away is worth another try.
                *failures = 0;
            } else if *failures < MAX_FAILURES {
                let each = |name, value| self.take_in(port.number, &mut port.counters, name, value);
                let result = match of_link {
                    false => port.source.of_driver(sleep, each),
                    true => port.source.of_link(sleep, each),
                };
                *failures = result.map_or(failures.saturating_add(1), |()| 0);
            }
        }
    }
}

impl Job for Sampler {
    fn run(&self, sleep: &MaySleep) {
        // Reclaim may wait for the device's removal, and that for this.
        sleep.without_io(|| {
            let mut ports = self.ports.lock();
            if COUNTERS_MS.get() == 0 || !enabled() {
                return ports.clear();
            }
            if ports.is_empty() && self.backend.answers_counters(&self.device) {
                // After an error, the next run tries again.
                *ports = self.ports(sleep).unwrap_or_default();
            }
            ports.iter_mut().for_each(|port| self.read(port, sleep));
        });
    }
}
