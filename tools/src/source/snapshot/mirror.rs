// SPDX-License-Identifier: GPL-2.0

//! Following the kernel's records without reading any twice.

use super::{
    kernel::{follow_clock, Module},
    listing::Listing,
};
use crate::model::snapshot::Record;
use anyhow::Result;
use std::{collections::HashMap, mem};

/// Past this many records that have changed, one reading of the rest is cheaper.
const MAX_SINGLY: usize = 32;

/// The records as they were last read.
#[derive(Default)]
pub struct Mirror {
    /// The kernel's index from just before that.
    index: HashMap<u64, u64>,
    records: Vec<Record>,
}

impl Mirror {
    /// Returns the status and every record, of which it reads those that are new or have changed.
    pub fn read(&mut self, module: &mut Module) -> Result<Listing> {
        let Self { index, mut records } = mem::take(self);
        // This waits for the failures that are still being recorded.
        module.status()?;
        let Some(now) = module.index()? else {
            return module.read_after(0);
        };
        records.retain(|record| {
            let id = record.facts.id;
            now.get(&id)
                .is_some_and(|state| index.get(&id) == Some(state))
        });

        let known = |id: &u64| records.binary_search_by_key(id, |r| r.facts.id).is_ok();
        let mut last = records.last().map_or(0, |record| record.facts.id);
        let mut changed = Vec::from_iter(now.keys().copied().filter(|id| *id < last && !known(id)));
        changed.sort_unstable();
        if let Some(id) = changed.get(MAX_SINGLY) {
            last = id - 1;
            changed.truncate(MAX_SINGLY);
            records.retain(|record| record.facts.id <= last);
        }

        let mut listing = module.read_after(last)?;
        for id in changed {
            let one = module.read_record(id)?;
            records.extend(one.records.into_iter().filter(|r| r.facts.id == id));
            listing.damaged.extend(one.damaged);
        }
        follow_clock(&mut records);
        listing.records.append(&mut records);
        listing.records.sort_by_key(|record| record.facts.id);
        self.index = now;
        Ok(listing)
    }

    /// Takes back what [`Mirror::read`] returned, for its next call.
    pub fn keep(&mut self, listing: Option<Listing>) {
        self.records = listing.map(|listing| listing.records).unwrap_or_default();
    }
}
