// SPDX-License-Identifier: GPL-2.0

//! Which host has which address, by all that the logs and the bundles say.

use crate::model::{cluster::Host, log::Details, log_file::Log};
use foldhash::HashMap;
use std::{hash::Hash, net::IpAddr};

/// Returns a host's name without its domain, which some libraries print and others do not.
pub fn short(name: &str) -> &str {
    match name.split_once('.') {
        Some((host, _)) if name.parse::<IpAddr>().is_err() => host,
        _ => name,
    }
}

/// A key that was given two values has none.
struct Unique<K, V>(HashMap<K, Option<V>>);

impl<K: Eq + Hash, V: PartialEq> Unique<K, V> {
    fn add(&mut self, key: K, value: V) {
        match self.0.get_mut(&key) {
            Some(known) => *known = known.take().filter(|known| *known == value),
            None => drop(self.0.insert(key, Some(value))),
        }
    }

    fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)?.as_ref()
    }
}

pub struct Directory {
    names: Unique<IpAddr, String>,
    /// By the address of a peer's socket, its one GID.
    gids: Unique<IpAddr, IpAddr>,
}

impl Directory {
    pub fn new(hosts: &[Host], logs: &[Log]) -> Self {
        let (mut names, mut gids) = (Unique(HashMap::default()), Unique(HashMap::default()));
        let mut add = |address: IpAddr, name: &str| names.add(address, short(name).to_owned());
        for host in hosts {
            let interfaces = host.latest.iter().flat_map(|bundle| &bundle.interfaces);
            let of_interfaces = interfaces
                .flat_map(|one| &one.addr_info)
                .flat_map(|at| at.local);
            let of_ports = host
                .ports()
                .iter()
                .flat_map(|port| port.gids.iter().copied());
            (of_interfaces.chain(of_ports)).for_each(|address| add(address, &host.name));
        }
        for (address, name) in logs.iter().flat_map(|log| &log.names) {
            add(*address, name);
        }
        let messages = || logs.iter().flat_map(|log| &log.messages);
        for message in messages() {
            if let Some((address, name)) = message.details.source.zip(message.writer.host.as_ref())
            {
                add(address, name);
            }
        }
        // A message with both of a peer's addresses passes its name from one to the other.
        for details in messages().map(|message| &message.details) {
            if let Some((control, gid)) = details.control.as_ref().zip(details.destination) {
                gids.add(control.address, gid);
                for (from, to) in [(control.address, gid), (gid, control.address)] {
                    if let Some(name) = names.get(&from).cloned() {
                        names.0.entry(to).or_insert(Some(name));
                    }
                }
            }
        }
        Self { names, gids }
    }

    pub fn name(&self, address: IpAddr) -> Option<&str> {
        let name = self.names.get(&address).filter(|_| !address.is_loopback());
        name.map(String::as_str)
    }

    /// Returns the address that a message's peer goes by.
    ///
    /// One with no name and several GIDs goes by that of its socket, so that it counts as one host.
    pub fn peer(&self, details: &Details) -> Option<IpAddr> {
        let control = details.control.as_ref().map(|control| control.address);
        let stands_for_host = |gid: &IpAddr| {
            self.name(*gid).is_some() || control.is_none_or(|at| self.gids.get(&at).is_some())
        };
        details.destination.filter(stands_for_host).or(control)
    }
}
