// SPDX-License-Identifier: GPL-2.0

//! From bundles to hosts, one for each boot.

use super::lives;
use crate::model::{
    bundle::contents::Bundle,
    cluster::{Host, Ns, SECOND},
    log_file::Log,
    panic::{Panic, Summary},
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

/// What is known of a boot that has no bundle.
#[derive(Default)]
struct Earlier {
    boot: Boot,
    records: Vec<Facts>,
    panic: Option<Panic>,
}

impl Earlier {
    fn of_panic(panic: Panic) -> Self {
        let epoch = epoch_of(panic.wall_ns, panic.time_ns);
        Self {
            boot: Boot { id: None, epoch },
            records: Vec::new(),
            panic: Some(panic),
        }
    }

    fn into_host(mut self, name: &str, files: &[String]) -> Host {
        let Some(panic) = self.panic else {
            return new_host(name, files, self.boot.epoch, self.records, Vec::new());
        };
        let summary = Summary {
            reason: panic.reason,
            failures: panic.failures,
            written: panic.records.len(),
        };
        // A copy on disk is whole, and the log has only a digest.
        let saved = HashSet::from_iter(self.records.iter().map(identity));
        let unsaved = (panic.records.into_iter()).filter(|one| !saved.contains(&identity(one)));
        self.records.extend(unsaved);
        Host {
            now: panic.wall_ns.into(),
            panic: Some(summary),
            ..new_host(name, files, self.boot.epoch, self.records, panic.entries)
        }
    }
}

fn identity(facts: &Facts) -> (u64, u32, u64, u64) {
    (facts.id, facts.qpn, facts.time_ns, facts.wall_ns)
}

fn is_same(one: &Panic, other: &Panic) -> bool {
    (one.time_ns, one.wall_ns) == (other.time_ns, other.wall_ns)
}

/// Gives each panic of a console's log to a bundle of that host. The rest are hosts of their own.
fn place_panics(bundles: &mut [Bundle], logs: &mut [Log]) -> Vec<Host> {
    let (mut hosts, mut seen) = (Vec::new(), HashSet::default());
    for log in logs {
        for panic in mem::take(&mut log.panics) {
            let first = panic.records.first().map(identity);
            let is_its = |bundle: &&mut Bundle| {
                panic.host.as_ref() == Some(&bundle.manifest.host)
                    || bundle.panics.iter().any(|known| is_same(known, &panic))
                    || bundle.saved.iter().any(|one| Some(identity(one)) == first)
            };
            if let Some(bundle) = bundles.iter_mut().find(is_its) {
                bundle.panics.push(panic);
            } else if seen.insert((panic.time_ns, panic.wall_ns)) {
                let file = log.file.rsplit('/').next().unwrap_or_default();
                let name = short_name(panic.host.as_deref().unwrap_or(file));
                hosts.push(Earlier::of_panic(panic).into_host(&name, &[log.file.clone()]));
            }
        }
    }
    hosts
}

fn short_name(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).collect()
}

/// Merges the bundles of each boot, and sets apart what is known of earlier boots.
///
/// It takes the panics out of the logs.
pub fn gather(mut bundles: Vec<Bundle>, logs: &mut [Log]) -> (Vec<Host>, Vec<Repeat>) {
    let of_consoles = place_panics(&mut bundles, logs);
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
    let mut is_new = |facts: &Facts| seen.insert(identity(facts));
    for boot in &mut boots {
        boot.sort_by_key(|bundle| bundle.manifest.monotonic_ns);
        (boot.iter_mut().rev()).for_each(|bundle| bundle.records.retain(&mut is_new));
    }
    for bundle in boots.iter_mut().flatten() {
        bundle.saved.reverse();
        bundle.saved.retain(&mut is_new);
    }
    // pstore keeps a panic for many boots.
    let mut seen_panics = HashSet::default();
    for bundle in boots.iter_mut().flatten() {
        (bundle.panics).retain(|panic| seen_panics.insert((panic.time_ns, panic.wall_ns)));
    }

    let mut hosts: Vec<_> = boots.into_par_iter().flat_map_iter(of_boot).collect();
    hosts.extend(of_consoles);
    (0..).zip(&mut hosts).for_each(|(id, host)| host.id = id);
    (hosts, repeats)
}

fn of_boot(mut bundles: Vec<Bundle>) -> Vec<Host> {
    let (mut records, mut saved, mut entries) = (Vec::new(), Vec::new(), Vec::<Entry>::new());
    let mut earlier = Vec::new();
    for bundle in &mut bundles {
        earlier.extend(bundle.panics.drain(..).map(Earlier::of_panic));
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
    let name = short_name(&manifest.host);
    let current = Boot {
        id: manifest.boot_id.clone(),
        epoch: epoch_of(manifest.wall_ns, manifest.monotonic_ns),
    };

    let mut rest = Earlier::default();
    saved.sort_by_key(|facts| std::cmp::Reverse(facts.wall_ns));
    for mut facts in saved {
        let own = Boot {
            id: facts.boot_id.take(),
            epoch: epoch_of(facts.wall_ns, facts.time_ns),
        };
        if own.is(&current) {
            records.push(facts);
        } else if let Some(known) = earlier.iter_mut().find(|known| own.is(&known.boot)) {
            known.records.push(facts);
        } else if earlier.len() < MAX_EARLIER_BOOTS {
            earlier.push(Earlier {
                boot: own,
                records: vec![facts],
                panic: None,
            });
        } else {
            // The rest share a clock on which only the wall time means anything.
            (facts.time_ns, facts.owner.created_ns) = (facts.wall_ns, None);
            facts.outcome.latest_ns = None;
            rest.records.push(facts);
        }
    }
    earlier.extend(Some(rest).filter(|rest| !rest.records.is_empty()));

    let mut host = new_host(&name, &files, current.epoch, records, entries);
    host.now = manifest.wall_ns.into();
    host.latest = Some(latest);
    let earlier = (earlier.into_iter()).map(|boot| boot.into_host(&name, &files));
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
        panic: None,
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
