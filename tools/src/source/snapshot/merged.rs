// SPDX-License-Identifier: GPL-2.0

//! The records of any number of files and hosts as one list, which is kept packed.

use super::{
    listing::Listing,
    migrate::migrate,
    packed::{Packed, Place},
};
use crate::model::snapshot::{Facts, Loss, Record, Status};
use anyhow::Result;
use foldhash::HashMap;
use std::mem;
use strum::IntoEnumIterator;

struct Entry {
    wall_ns: u64,
    /// With that time, these tell a record from all others.
    identity: [u64; 2],
    key: Option<u64>,
    origin: usize,
    place: Place,
}

pub struct Merged {
    /// What was read besides records. Each status has its origin as its host.
    pub rest: Listing,
    /// The host of some records, or the file of those that name none.
    origins: Vec<String>,
    /// By origin, its index and that of its latest status.
    known: HashMap<String, (usize, Option<usize>)>,
    key: fn(&Facts) -> Option<u64>,
    texts: Packed,
    entries: Vec<Entry>,
    /// The indices of the entries that have a key, by that and by time.
    by_key: Vec<usize>,
}

/// Whether a later status tells of every loss that an earlier one does. One from another host, or
/// from after a reload, need not.
fn covers(later: &Status, earlier: &Status) -> bool {
    let same_or_more = earlier.devices.iter().all(|old| {
        let new = later.devices.iter().find(|new| new.device == old.device);
        Loss::iter().all(|loss| old.lost(loss) <= new.map_or(0, |new| new.lost(loss)))
    });
    same_or_more && earlier.lost_with_devices <= later.lost_with_devices
}

impl Merged {
    /// `key` gives what [`Self::around`] finds a record by.
    pub fn new(key: fn(&Facts) -> Option<u64>) -> Self {
        Self {
            rest: Listing::default(),
            origins: Vec::new(),
            known: HashMap::default(),
            key,
            texts: Packed::default(),
            entries: Vec::new(),
            by_key: Vec::new(),
        }
    }

    fn origin(&mut self, name: &str) -> &mut (usize, Option<usize>) {
        self.known.entry(name.into()).or_insert_with(|| {
            self.origins.push(name.into());
            (self.origins.len() - 1, None)
        })
    }

    /// Takes in what `read` adds to a listing.
    pub(super) fn add(
        &mut self,
        file: &str,
        read: impl FnOnce(&mut Listing) -> Result<()>,
    ) -> Result<()> {
        let mut new = Listing::default();
        read(&mut new)?;
        self.rest.damaged.append(&mut new.damaged);
        self.rest.warnings.append(&mut new.warnings);
        for mut status in new.statuses {
            let origin = status.host.get_or_insert_with(|| file.into()).clone();
            let latest = self.origin(&origin).1;
            match latest {
                Some(at) if covers(&status, &self.rest.statuses[at]) => {
                    self.rest.statuses[at] = status;
                }
                _ => {
                    self.origin(&origin).1 = Some(self.rest.statuses.len());
                    self.rest.statuses.push(status);
                }
            }
        }
        for record in new.records {
            let facts = &record.facts;
            let entry = Entry {
                wall_ns: facts.wall_ns,
                identity: [facts.id, facts.time_ns],
                key: (self.key)(facts),
                origin: self.origin(facts.host.as_deref().unwrap_or(file)).0,
                place: self.texts.add(record.json())?,
            };
            self.entries.push(entry);
        }
        Ok(())
    }

    /// Of two copies of a record, the later takes the earlier's place. One host's records stay in
    /// the order that it saved them in, which holds even if its clock was set.
    pub(super) fn settle(&mut self) {
        let identity = |entry: &Entry| (entry.wall_ns, entry.identity);
        let mut order = Vec::from_iter(0..self.entries.len());
        order.sort_by_key(|&at| identity(&self.entries[at]));
        let mut is_copy = vec![false; order.len()];
        for pair in order.windows(2).rev() {
            if identity(&self.entries[pair[0]]) == identity(&self.entries[pair[1]]) {
                self.entries.swap(pair[0], pair[1]);
                is_copy[pair[1]] = true;
            }
        }
        let mut is_copy = is_copy.into_iter();
        self.entries.retain(|_| is_copy.next() == Some(false));
        if self.has_several_origins() {
            self.entries.sort_by_key(|entry| entry.wall_ns);
        }

        order.clear();
        order.extend((0..self.entries.len()).filter(|&at| self.entries[at].key.is_some()));
        order.sort_by_key(|&at| (self.entries[at].key, self.entries[at].wall_ns));
        self.by_key = order;
    }

    pub fn has_several_origins(&self) -> bool {
        self.origins.len() > 1
    }

    pub fn origins(&self) -> &[String] {
        &self.origins
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Returns a record, and its origin.
    pub fn get(&self, index: usize) -> Result<(Record, &str)> {
        let entry = &self.entries[index];
        let json = self.texts.get(&entry.place)?;
        let facts = migrate(serde_json::from_str(&json)?);
        Ok((Record::of_json(json, facts), &self.origins[entry.origin]))
    }

    /// Returns the other records with a key that come just before and after one record's time.
    pub fn around(&self, index: usize, key: u64) -> Result<Vec<Record>> {
        let wanted = (Some(key), self.entries[index].wall_ns);
        let earlier = |&at: &usize| (self.entries[at].key, self.entries[at].wall_ns) < wanted;
        let (before, after) = self.by_key.split_at(self.by_key.partition_point(earlier));
        let after = after.iter().find(|&&at| at != index);
        let near = before.last().into_iter().chain(after);
        near.filter(|&&at| self.entries[at].key == Some(key))
            .map(|&at| Ok(self.get(at)?.0))
            .collect()
    }

    pub(super) fn into_listing(mut self) -> Result<Listing> {
        let records = (0..self.count()).map(|index| Ok(self.get(index)?.0));
        self.rest.records = records.collect::<Result<_>>()?;
        Ok(mem::take(&mut self.rest))
    }
}
