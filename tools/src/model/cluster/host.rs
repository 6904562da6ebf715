// SPDX-License-Identifier: GPL-2.0

//! One boot of one host, which has one clock, from however many bundles.

use super::{
    life::Life,
    time::{Ns, Span},
};
use crate::model::{
    bundle::contents::{Bundle, Port},
    history::History,
    panic::Summary,
    ring::Entry,
    snapshot::Facts,
};
use foldhash::{HashMap, HashSet};
use std::{net::IpAddr, sync::Arc};

/// A host's index among all hosts.
pub type HostId = usize;

pub struct Host {
    pub id: HostId,
    /// Its boots share it, and so may other machines.
    pub name: String,
    pub files: Vec<String>,
    /// The last bundle, less its records and entries; `None` for an earlier boot, and for a host
    /// that only logs tell of.
    pub latest: Option<Bundle>,
    /// The wall clock less the monotonic one.
    pub epoch: Ns,
    /// When the last bundle, or the last record, was made.
    pub now: Ns,
    pub lives: Vec<Life>,
    /// The ring's entries that are of no QP, by device.
    pub entries: HashMap<Arc<str>, Vec<Entry>>,
    /// When each address left a GID table.
    pub removals: HashMap<IpAddr, Vec<Ns>>,
    /// The addresses that logs give it. A host that only they tell of has this, if only empty.
    pub logged: Option<HashSet<IpAddr>>,
    /// The panic that ended this boot, at `now`.
    pub panic: Option<Summary>,
}

impl Host {
    pub fn without_bundle(id: HostId, name: &str) -> Self {
        Self {
            id,
            name: name.into(),
            files: Vec::new(),
            latest: None,
            epoch: 0,
            now: 0,
            lives: Vec::new(),
            entries: HashMap::default(),
            removals: HashMap::default(),
            logged: Some(HashSet::default()),
            panic: None,
        }
    }

    pub fn is_only_logged(&self) -> bool {
        self.latest.is_none() && self.logged.is_some()
    }

    pub fn time(&self, monotonic_ns: u64) -> Ns {
        self.epoch + Ns::from(monotonic_ns)
    }

    pub fn at(&self, time: Span) -> Moment {
        let host = self.id;
        Moment { host, time }
    }

    /// Whether it is known only from records on disk, or from the log of its panic.
    pub fn is_earlier_boot(&self) -> bool {
        self.latest.is_none() && self.logged.is_none()
    }

    pub fn history(&self) -> Option<&History> {
        self.latest.as_ref().map(|bundle| &bundle.history)
    }

    pub fn ports(&self) -> &[Port] {
        self.latest.as_ref().map_or(&[], |bundle| &bundle.ports)
    }

    pub fn interface_mtu(&self, netdev: &str) -> Option<u32> {
        let mut interfaces = self.latest.as_ref()?.interfaces.iter();
        interfaces.find(|interface| interface.ifname == netdev)?.mtu
    }

    /// Whether a command can still name this record. It keeps its ID only while the kernel has it.
    pub fn holds(&self, facts: &Facts) -> bool {
        let key = (facts.id, facts.time_ns);
        (self.latest.as_ref()).is_some_and(|bundle| bundle.held.contains(&key))
    }
}

/// A time on one host's clock.
#[derive(Clone, Copy)]
pub struct Moment {
    pub host: HostId,
    pub time: Span,
}

/// One end of a connection.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub host: &'a Host,
    pub life: &'a Life,
}

impl<'a> End<'a> {
    /// The device's whole name if a record has it, or else as much as the ring keeps.
    pub fn device(self) -> &'a str {
        let recorded = self.life.facts().map(|facts| facts.device.as_str());
        recorded.unwrap_or(&self.life.device)
    }

    /// The MTU that its interface had when the bundle was made.
    pub fn interface_mtu(self) -> Option<u32> {
        let netdev = self.life.facts()?.path.netdev.as_ref()?;
        self.host.interface_mtu(netdev)
    }
}
