// SPDX-License-Identifier: GPL-2.0

//! One boot of one host, which has one clock, from however many bundles.

use super::{
    bundle::Bundle,
    clock::{Ns, SECOND},
    life::{self, Life},
    ring::Event,
};
use crate::{
    model::bundle::format::port_attribute, prf::entry::ring_name, print::warn, snap::facts::Facts,
};
use foldhash::{HashMap, HashSet};
use std::{mem, net::Ipv6Addr, sync::Arc};

/// Of records that are sorted into earlier boots, the newest boots are kept apart.
const MAX_EARLIER_BOOTS: usize = 64;
/// A counter whose name has one of these counts something that should not happen.
const BAD_COUNTS: [&str; 8] = [
    "err",
    "discard",
    "drop",
    "downed",
    "out_of",
    "rnr",
    "timeout",
    "duplicate",
];

pub struct Host {
    /// No two hosts have the same.
    pub name: String,
    pub files: Vec<String>,
    /// The last bundle, less its records and events; `None` for an earlier boot.
    pub latest: Option<Bundle>,
    /// The wall clock less the monotonic one.
    epoch: Ns,
    /// When the last bundle, or the last record, was made.
    pub now: Ns,
    pub lives: Vec<Life>,
    /// The events that are of no QP, by device.
    pub events: HashMap<Arc<str>, Vec<Event>>,
    /// When each address left a GID table.
    pub removals: HashMap<String, Vec<Ns>>,
}

fn epoch_of(wall_ns: u64, monotonic_ns: u64) -> Ns {
    Ns::from(wall_ns) - Ns::from(monotonic_ns)
}

#[derive(Default)]
struct Boot {
    id: Option<String>,
    epoch: Ns,
}

impl Boot {
    fn is(&self, other: &Self) -> bool {
        match (&self.id, &other.id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            // A boot's two clocks stay the same distance apart, until the wall clock is set.
            _ => (self.epoch - other.epoch).abs() < 2 * SECOND,
        }
    }
}

/// Merges the bundles of each boot, and sets apart the saved records of earlier boots.
pub fn gather(bundles: Vec<Bundle>) -> Vec<Host> {
    let (mut boots, mut places) = (Vec::<Vec<Bundle>>::new(), HashMap::default());
    for bundle in bundles {
        let manifest = &bundle.manifest;
        let started = epoch_of(manifest.wall_ns, manifest.monotonic_ns) / (60 * SECOND);
        let boot = manifest.boot_id.clone();
        let boot = boot.unwrap_or_else(|| format!("{} {started}", manifest.host));
        let place = *places.entry(boot).or_insert(boots.len());
        boots.resize_with(boots.len().max(place + 1), Vec::new);
        let same = |other: &&Bundle| other.manifest.monotonic_ns == manifest.monotonic_ns;
        match boots[place].iter().find(same) {
            Some(other) => warn(format!(
                "{} repeats {}, and counts once",
                bundle.file, other.file
            )),
            None => boots[place].push(bundle),
        }
    }

    // A record may be in the kernel, on disk, and in a bundle of the next boot too. Its latest
    // copy in the kernel is the most complete.
    let mut seen = HashSet::default();
    let mut is_new =
        |facts: &Facts| seen.insert((facts.id, facts.qpn, facts.time_ns, facts.wall_ns));
    for boot in &mut boots {
        boot.sort_by_key(|bundle| bundle.manifest.monotonic_ns);
        (boot.iter_mut().rev()).for_each(|bundle| bundle.records.retain(&mut is_new));
    }
    for bundle in boots.iter_mut().flatten() {
        bundle.saved.reverse();
        bundle.saved.retain(&mut is_new);
    }

    let mut hosts: Vec<_> = boots.into_iter().flat_map(of_boot).collect();
    let (mut taken, mut counts) = (HashSet::default(), HashMap::default());
    for host in &mut hosts {
        let name = host.name.clone();
        let count = counts.entry(name.clone()).or_insert(1);
        while !taken.insert(host.name.clone()) {
            *count += 1;
            host.name = format!("{name} #{count}");
        }
    }
    hosts
}

fn of_boot(mut bundles: Vec<Bundle>) -> Vec<Host> {
    let (mut records, mut saved, mut events) = (Vec::new(), Vec::new(), Vec::<Event>::new());
    for bundle in &mut bundles {
        records.append(&mut bundle.records);
        saved.append(&mut bundle.saved);
        let known = events.iter().map(|event| event.time_ns).max();
        let all = mem::take(&mut bundle.events).into_iter();
        events.extend(all.filter(|event| Some(event.time_ns) > known));
    }
    let files: Vec<_> = bundles.iter().map(|bundle| bundle.file.clone()).collect();
    let Some(latest) = bundles.pop() else {
        return Vec::new();
    };
    let manifest = &latest.manifest;
    let name: String = manifest.host.chars().take(64).collect();
    let current = Boot {
        id: manifest.boot_id.clone(),
        epoch: epoch_of(manifest.wall_ns, manifest.monotonic_ns),
    };

    let mut earlier = Vec::<(Boot, Vec<Facts>)>::new();
    saved.sort_by_key(|facts| std::cmp::Reverse(facts.wall_ns));
    for mut facts in saved {
        let own = Boot {
            id: facts.boot_id.take(),
            epoch: epoch_of(facts.wall_ns, facts.time_ns),
        };
        if own.is(&current) {
            records.push(facts);
        } else if let Some(known) = earlier.iter_mut().find(|known| own.is(&known.0)) {
            known.1.push(facts);
        } else if earlier.len() < MAX_EARLIER_BOOTS {
            earlier.push((own, vec![facts]));
        } else {
            // The rest share a clock on which only the wall time means anything.
            earlier.resize_with(MAX_EARLIER_BOOTS + 1, Default::default);
            (facts.time_ns, facts.owner.created_ns) = (facts.wall_ns, None);
            earlier[MAX_EARLIER_BOOTS].1.push(facts);
        }
    }

    let mut host = Host::new(name.clone(), &files, current.epoch, records, events);
    host.now = manifest.wall_ns.into();
    host.latest = Some(latest);
    let name = format!("{name} (earlier boot)");
    let earlier = earlier.into_iter();
    let earlier =
        earlier.map(|(boot, records)| Host::new(name.clone(), &files, boot.epoch, records, vec![]));
    [host].into_iter().chain(earlier).collect()
}

impl Host {
    fn new(
        name: String,
        files: &[String],
        epoch: Ns,
        mut records: Vec<Facts>,
        mut events: Vec<Event>,
    ) -> Self {
        records.sort_by_key(|facts| facts.time_ns);
        events.sort_by_key(|event| event.time_ns);
        let (of_qps, others): (Vec<_>, _) = events.into_iter().partition(|e| e.qpn.is_some());
        let mut host = Self {
            name,
            files: files.into(),
            latest: None,
            epoch,
            now: epoch + records.last().map_or(0, |facts| facts.time_ns.into()),
            lives: life::sort_out(records, of_qps, epoch),
            events: HashMap::default(),
            removals: HashMap::default(),
        };
        for event in others {
            if let Some((address, "removed")) = event.gid_change() {
                let time = host.time(event.time_ns);
                host.removals.entry(address.into()).or_default().push(time);
            }
            (host.events.entry(event.device.clone()).or_default()).push(event);
        }
        host
    }

    pub fn time(&self, monotonic_ns: u64) -> Ns {
        self.epoch + Ns::from(monotonic_ns)
    }

    /// Each attribute of each port: the device, the port, the path below that, and the value.
    fn port_attributes(&self) -> impl Iterator<Item = [&str; 4]> {
        let devices = self.latest.iter().flat_map(|bundle| &bundle.devices);
        devices.flat_map(|(device, attributes)| {
            attributes.iter().filter_map(move |(path, value)| {
                let (port, rest) = port_attribute(path)?;
                Some([device.as_str(), port, rest, value])
            })
        })
    }

    /// Returns the addresses that it has or had, each with its device. That is empty for an address
    /// that is known only from an interface, as on iWARP.
    pub fn addresses(&self) -> HashSet<(String, String)> {
        let mut found = HashSet::default();
        let (mut lid, mut lid_port) = (0, ("", ""));
        for [device, port, path, value] in self.port_attributes() {
            let mut add = |address| found.insert((address, ring_name(device)));
            if let Ok(gid) = value.parse::<Ipv6Addr>() {
                path.starts_with("gids/")
                    .then(|| add(gid.to_canonical().to_string()));
            } else if path == "lid" {
                lid = u16::from_str_radix(value.trim_start_matches("0x"), 16).unwrap_or(0);
                lid_port = (device, port);
            } else if path == "lid_mask_count" && lid != 0 && lid_port == (device, port) {
                // The port also answers to the LIDs that follow its own.
                let count = 1 << value.parse::<u32>().unwrap_or(0).min(7);
                (0..count).for_each(|more| _ = add(format!("LID {}", u32::from(lid) + more)));
            }
        }
        for life in &self.lives {
            let source = life.facts().and_then(|facts| facts.path.source.clone());
            found.extend(source.map(|source| (source, life.device.to_string())));
        }
        for event in self.events.values().flatten() {
            let address = event.gid_change().map(|(address, _)| address.into());
            found.extend(address.map(|address| (address, event.device.to_string())));
        }
        let interfaces = self.latest.iter().flat_map(|bundle| &bundle.interfaces);
        let addresses = interfaces.flat_map(|interface| &interface.addr_info);
        found.extend(addresses.filter_map(|a| Some((a.local?.to_string(), String::new()))));
        found
    }

    pub fn interface_mtu(&self, netdev: &str) -> Option<u32> {
        let mut interfaces = self.latest.as_ref()?.interfaces.iter();
        interfaces.find(|interface| interface.ifname == netdev)?.mtu
    }

    /// What is worth a look, but is no failure by itself.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::<String>::new();
        let mut counters_of = None;
        for [device, port, path, value] in self.port_attributes() {
            if path == "state" && !value.ends_with("ACTIVE") {
                let state = value.rsplit(' ').next().unwrap_or(value);
                notes.push(format!("{device} port {port} is {state}"));
                counters_of = None;
            }
            let name = path.split_once("counters/").map_or("", |(_, name)| name);
            let counted = value.parse().is_ok_and(|count: u64| count != 0);
            let is_bad = |bad: &&str| name.contains(bad) && !name.contains("deferred");
            if !counted || !BAD_COUNTS.iter().any(is_bad) {
                continue;
            }
            match (counters_of.replace((device, port)), notes.last_mut()) {
                (Some(last), Some(note)) if last == (device, port) => {
                    *note += &format!(", {name} {value}");
                }
                _ => notes.push(format!("{device} port {port} has counted {name} {value}")),
            }
        }
        notes
    }
}
