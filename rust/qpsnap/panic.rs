// SPDX-License-Identifier: GPL-2.0

//! The latest failures, ready for the kernel's log on a panic.
//!
//! The store's lock may be held by then. So each failure's text is made as it is stored, and put
//! where it can be read with no lock.

use crate::params::{BURST_GAP_MS, PANIC_RECORDS};
use core::{
    fmt::{self, Write},
    sync::atomic::{
        fence, AtomicU64, AtomicU8, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use kernel::prelude::*;
use support::{monotonic_ns, realtime_ns};

/// The version of the lines.
const FORMAT: u32 = 1;
/// No failure's text is longer.
pub(crate) const MAX_DIGEST: usize = 4096;

struct Slot {
    /// That of the record; 0 while the slot is empty or is being written.
    id: AtomicU64,
    length: AtomicUsize,
    text: KVec<AtomicU8>,
}

/// The present burst, over all devices. Whoever has this is the only writer.
#[derive(Default)]
pub(crate) struct Burst {
    last_ns: Option<u64>,
    /// How many of its first failures are sure to stay, and the IDs that they lie between.
    count: usize,
    ids: (u64, u64),
}

pub(crate) struct Digests {
    slots: KVVec<Slot>,
    /// How many failures there have been since the last clear.
    failures: AtomicU64,
}

/// Text that is printable ASCII.
struct Ascii<'a>(&'a [AtomicU8]);

impl kernel::fmt::Display for Ascii<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.0.iter().map(|byte| byte.load(Relaxed));
        bytes.try_for_each(|byte| f.write_char(byte.into()))
    }
}

impl Digests {
    pub(crate) fn new() -> Result<Self> {
        let count = PANIC_RECORDS.get() as usize;
        let mut slots = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            let mut text = KVec::with_capacity(MAX_DIGEST, GFP_KERNEL)?;
            while text.len() < MAX_DIGEST {
                text.push(AtomicU8::new(0), GFP_KERNEL)?;
            }
            let (id, length) = Default::default();
            slots.push(Slot { id, length, text }, GFP_KERNEL)?;
        }
        let failures = AtomicU64::new(0);
        Ok(Self { slots, failures })
    }

    pub(crate) fn is_on(&self) -> bool {
        !self.slots.is_empty()
    }

    /// Replaces the oldest, but for the first of the present burst: those are its cause.
    pub(crate) fn add(&self, burst: &mut Burst, id: u64, time_ns: u64, text: &[u8]) {
        self.failures.fetch_add(1, Relaxed);
        let gap_ns = u64::from(BURST_GAP_MS.get()).saturating_mul(1_000_000);
        if burst
            .last_ns
            .is_none_or(|last| time_ns.saturating_sub(last) >= gap_ns)
        {
            (burst.count, burst.ids) = (0, (id, id));
        }
        burst.last_ns = burst.last_ns.max(Some(time_ns));

        let firsts = burst.ids.0..=burst.ids.1;
        let slots = self.slots.iter().map(|slot| (slot.id.load(Relaxed), slot));
        let free = slots.filter(|(id, _)| !firsts.contains(id));
        let Some((_, slot)) = free.min_by_key(|(id, _)| *id) else {
            return;
        };
        if burst.count < self.slots.len().div_ceil(2) {
            (burst.count, burst.ids.1) = (burst.count.saturating_add(1), id);
        }

        // A CPU that is stopped between these stores leaves an empty slot, and never a mixture.
        slot.id.store(0, Relaxed);
        fence(Release);
        for (to, from) in slot.text.iter().zip(text) {
            to.store(*from, Relaxed);
        }
        slot.length.store(text.len(), Relaxed);
        slot.id.store(id, Release);
    }

    pub(crate) fn clear(&self, burst: &mut Burst) {
        *burst = Burst::default();
        self.failures.store(0, Relaxed);
        self.slots.iter().for_each(|slot| slot.id.store(0, Relaxed));
    }

    /// Prints them, oldest first.
    pub(crate) fn print(&self) {
        if !self.is_on() {
            return;
        }
        pr_emerg!(
            "panic format={} time_ns={} wall_ns={} failures={}\n",
            FORMAT,
            monotonic_ns(),
            realtime_ns(),
            self.failures.load(Relaxed)
        );
        let mut last = 0;
        for _ in &self.slots {
            let slots = self.slots.iter().map(|slot| (slot.id.load(Acquire), slot));
            let later = slots.filter(|(id, _)| *id > last);
            let Some((id, slot)) = later.min_by_key(|(id, _)| *id) else {
                break;
            };
            last = id;
            let text = slot.text.get(..slot.length.load(Relaxed));
            let mut lines = (text.unwrap_or_default()).split(|byte| byte.load(Relaxed) == b'\n');
            pr_emerg!(
                "snapshot id={}{}\n",
                id,
                Ascii(lines.next().unwrap_or_default())
            );
            lines.for_each(|line| pr_emerg!("{}\n", Ascii(line)));
            // A CPU that did not stop may have written over it. Without its end, it is not read.
            fence(Acquire);
            if slot.id.load(Relaxed) == id {
                pr_emerg!("end\n");
            }
        }
    }
}
