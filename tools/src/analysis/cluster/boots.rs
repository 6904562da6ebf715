// SPDX-License-Identifier: GPL-2.0

//! From bundles to hosts, one for each boot.

use super::lives;
use crate::model::{
    bundle::contents::Bundle,
    cluster::{Host, Ns, SECOND},
    ring::{Entry, Event},
    snapshot::Facts,
};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use std::mem;

/// Of records that are sorted into earlier boots, the newest boots are kept apart.
const MAX_EARLIER_BOOTS: usize = 64;
const MAX_NAME_CHARS: usize = 64;

/// A bundle that was given twice, by its two files.
pub struct Repeat {
    pub file: String,
    pub original: String,
}

/// What the bundles of one boot share.
#[derive(Eq, Hash, PartialEq)]
enum BootKey {
    Id(String),
    Start { host: String, minute: Ns },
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
pub fn gather(bundles: Vec<Bundle>) -> (Vec<Host>, Vec<Repeat>) {
    let mut repeats = Vec::new();
    let (mut boots, mut places) = (Vec::<Vec<Bundle>>::new(), HashMap::default());
    for bundle in bundles {
        let manifest = &bundle.manifest;
        let boot = match &manifest.boot_id {
            Some(id) => BootKey::Id(id.clone()),
            None => BootKey::Start {
                host: manifest.host.clone(),
                minute: epoch_of(manifest.wall_ns, manifest.monotonic_ns) / (60 * SECOND),
            },
        };
        let place = *places.entry(boot).or_insert(boots.len());
        boots.resize_with(boots.len().max(place + 1), Vec::new);
        let same = |other: &&Bundle| other.manifest.monotonic_ns == manifest.monotonic_ns;
        match boots[place].iter().find(same) {
            Some(other) => repeats.push(Repeat {
                file: bundle.file,
                original: other.file.clone(),
            }),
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

    let mut hosts: Vec<_> = boots.into_par_iter().flat_map_iter(of_boot).collect();
    (0..).zip(&mut hosts).for_each(|(id, host)| host.id = id);
    (hosts, repeats)
}

fn of_boot(mut bundles: Vec<Bundle>) -> Vec<Host> {
    let (mut records, mut saved, mut entries) = (Vec::new(), Vec::new(), Vec::<Entry>::new());
    for bundle in &mut bundles {
        records.extend(mem::take(&mut bundle.records));
        saved.append(&mut bundle.saved);
        let known = entries.iter().map(|entry| entry.time_ns).max();
        let all = mem::take(&mut bundle.entries).into_iter();
        entries.extend(all.filter(|entry| Some(entry.time_ns) > known));
    }
    let files: Vec<_> = bundles.iter().map(|bundle| bundle.file.clone()).collect();
    let Some(latest) = bundles.pop() else {
        return Vec::new();
    };
    let manifest = &latest.manifest;
    let name: String = manifest.host.chars().take(MAX_NAME_CHARS).collect();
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
            facts.outcome.latest_ns = None;
            earlier[MAX_EARLIER_BOOTS].1.push(facts);
        }
    }

    let mut host = new_host(&name, &files, current.epoch, records, entries);
    host.now = manifest.wall_ns.into();
    host.latest = Some(latest);
    let earlier = (earlier.into_iter())
        .map(|(boot, records)| new_host(&name, &files, boot.epoch, records, Vec::new()));
    [host].into_iter().chain(earlier).collect()
}

fn new_host(
    name: &str,
    files: &[String],
    epoch: Ns,
    mut records: Vec<Facts>,
    mut entries: Vec<Entry>,
) -> Host {
    // A record is large, and this moves it only once.
    records.sort_by_cached_key(|facts| facts.time_ns);
    entries.sort_by_key(|entry| entry.time_ns);
    let (of_qps, others): (Vec<_>, _) = entries.into_iter().partition(|e| e.qpn().is_some());
    let mut host = Host {
        id: 0,
        name: name.into(),
        files: files.into(),
        latest: None,
        epoch,
        now: epoch + records.last().map_or(0, |facts| facts.time_ns.into()),
        lives: lives::sort_out(records, of_qps, epoch),
        entries: HashMap::default(),
        removals: HashMap::default(),
        logged: None,
    };
    for entry in others {
        if let Event::GidRemoved(address) = *entry.event {
            let time = host.time(entry.time_ns);
            host.removals.entry(address).or_default().push(time);
        }
        (host.entries.entry(entry.device.clone()).or_default()).push(entry);
    }
    host
}
