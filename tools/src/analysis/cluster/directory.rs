// SPDX-License-Identifier: GPL-2.0

//! Which host has an address now.

use crate::model::{
    cluster::{Host, HostId},
    snapshot::Destination,
};
use foldhash::HashMap;

pub struct Directory<'a>(HashMap<Destination, Vec<&'a Host>>);

impl<'a> Directory<'a> {
    pub fn new(hosts: &'a [Host]) -> Self {
        let mut all = HashMap::<_, Vec<_>>::default();
        for host in hosts {
            for port in host.ports() {
                let gids = port.gids.iter().map(|gid| gid.to_string());
                let lids = port.lids().map(Destination::Lid);
                for address in gids.map(Destination::Address).chain(lids) {
                    all.entry(address).or_default().push(host);
                }
            }
        }
        all.values_mut()
            .for_each(|all| all.dedup_by_key(|host| host.id));
        Self(all)
    }

    /// Returns the host that `from` means by an address, unless that is in doubt.
    pub fn host(&self, from: HostId, address: &Destination) -> Option<&'a Host> {
        match self.0.get(address)?.as_slice() {
            [only] => Some(only),
            several => several.iter().copied().find(|host| host.id == from),
        }
    }
}
