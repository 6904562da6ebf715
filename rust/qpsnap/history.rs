// SPDX-License-Identifier: GPL-2.0

//! What has happened on the host that is no failure of a queue pair.
//!
//! Its lock may be taken under that of a table, in any context up to hard IRQ.

use crate::{
    notes::{atomic, Notes},
    refusals::Refusals,
    snapshot::Profile,
};
use core::net::Ipv6Addr;
use kernel::{prelude::*, sync::Arc};
use observe::event::{AddressVector, MadHeader};
use rdma::{counters::CounterName, device::DeviceName, names::Event};
use support::process::{Ending, Exit, Process};

/// The most queue pairs that are listed for one exit.
const MAX_LISTED: u32 = 256;
/// When a job is killed its first exits are the cause, so they outlast those that follow so soon.
const ABORT_NS: u64 = 60_000_000_000;

/// A connection that ended with its process.
#[derive(Clone, Copy)]
pub(crate) struct Severed {
    pub(crate) qpn: u32,
    pub(crate) dest_qpn: Option<u32>,
    pub(crate) destination: Option<Ipv6Addr>,
    pub(crate) dlid: Option<u16>,
}

/// The end of a process that had connected queue pairs on a device.
pub(crate) struct Departure {
    pub(crate) time_ns: u64,
    pub(crate) device: DeviceName,
    pub(crate) exit: Exit,
    /// Of one of those queue pairs, for its owner.
    pub(crate) profile: Arc<Profile>,
    pub(crate) connected: u32,
    /// Filled in as they are destroyed.
    pub(crate) qps: KVec<Severed>,
}

/// A time in which a counter kept rising.
pub(crate) struct Rise {
    pub(crate) device: DeviceName,
    pub(crate) port: u32,
    pub(crate) counter: CounterName,
    /// The last reading before it, and the last that was higher than the one before.
    pub(crate) since_ns: u64,
    pub(crate) last_ns: u64,
    pub(crate) total: u64,
    /// The most in a second, between two readings.
    pub(crate) peak: u64,
}

/// Requests of a process that got no response.
pub(crate) struct MadTimeout {
    pub(crate) time_ns: u64,
    pub(crate) last_ns: u64,
    pub(crate) count: u64,
    pub(crate) device: DeviceName,
    pub(crate) process: Process,
    pub(crate) header: MadHeader,
    pub(crate) to: AddressVector,
}

/// A port that went down or came up.
pub(crate) struct LinkEvent {
    pub(crate) time_ns: u64,
    pub(crate) device: DeviceName,
    pub(crate) port: u32,
    pub(crate) event: Event,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) refusals: Refusals,
    pub(crate) exits: Notes<Departure, 512>,
    pub(crate) rises: Notes<Rise, 512>,
    pub(crate) timeouts: Notes<MadTimeout, 64>,
    pub(crate) links: Notes<LinkEvent, 128>,
}

impl History {
    /// Returns the ID of the note.
    pub(crate) fn add_exit(&mut self, mut new: Departure) -> Option<u64> {
        let is_clean = |note: &Departure| note.exit.ending == Ending::Code(0);
        let (clean, now_ns) = (is_clean(&new), new.time_ns);
        let room = new.connected.min(MAX_LISTED) as usize;
        new.qps = KVec::with_capacity(room, atomic()).unwrap_or_default();
        self.exits.add(new, |old| match is_clean(old) {
            true => Some(0),
            false => (!clean && now_ns.saturating_sub(old.time_ns) > ABORT_NS).then_some(1),
        })
    }

    pub(crate) fn add_timeout(&mut self, new: MadTimeout) {
        let key = |note: &MadTimeout| (note.device, note.process.comm, note.header.class, note.to);
        if let Some(old) = self.timeouts.iter_mut().find(|old| key(old) == key(&new)) {
            (old.count, old.last_ns) = (old.count.saturating_add(1), new.time_ns);
            return;
        }
        self.timeouts.add(new, |old| Some(old.last_ns));
    }

    pub(crate) fn clear(&mut self) {
        self.refusals.notes.clear();
        self.exits.clear();
        self.rises.clear();
        self.timeouts.clear();
        self.links.clear();
    }
}
