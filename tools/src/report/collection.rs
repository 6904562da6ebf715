// SPDX-License-Identifier: GPL-2.0

//! What has been collected so far. This is the one way into a bundle, and it masks the keys.

use super::{
    format::{Devices, Item, Outcome, MAX_BYTES, MAX_ENTRIES, MAX_ENTRY_BYTES},
    mask::{self, Rule},
    plan::{self, Command},
};
use std::collections::BTreeMap;

/// The manifest names no more gaps than this, so that it stays within the size of an entry.
const MAX_ITEMS: usize = 32_768;

/// Why something is not there, or not all of it.
#[derive(Clone)]
pub struct Gap {
    pub status: Outcome,
    pub detail: String,
}

impl Gap {
    pub fn new(status: Outcome, detail: impl ToString) -> Self {
        let detail = detail.to_string();
        Self { status, detail }
    }

    pub fn truncated(kept: &str, limit: u64) -> Self {
        let detail = format!("only the {kept} {} KiB are kept", limit >> 10);
        Self::new(Outcome::Truncated, detail)
    }
}

/// What came of a command or a read.
#[derive(Default)]
pub struct Got {
    pub bytes: Option<Vec<u8>>,
    pub gap: Option<Gap>,
}

impl From<Gap> for Got {
    fn from(gap: Gap) -> Self {
        let (bytes, gap) = (None, Some(gap));
        Self { bytes, gap }
    }
}

impl From<Vec<u8>> for Got {
    fn from(bytes: Vec<u8>) -> Self {
        let (bytes, gap) = (Some(bytes), None);
        Self { bytes, gap }
    }
}

pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub struct Collection {
    pub keeps_keys: bool,
    items: Vec<Item>,
    unlisted: usize,
    files: Files,
    bytes: u64,
}

impl Collection {
    pub fn new(keeps_keys: bool) -> Self {
        Self {
            keeps_keys,
            ..Self::default()
        }
    }

    fn masked(&self, bytes: Vec<u8>, rule: Rule) -> Vec<u8> {
        match self.keeps_keys {
            true => bytes,
            false => mask::apply(bytes, rule),
        }
    }

    /// Returns `path`, or one like it that is safe to unpack and not yet taken.
    fn free_path(&self, path: &str) -> String {
        let path = path.replace(|c: char| c.is_control() || c == '\\', "_");
        let mut choices = (1..).map(|number| format!("{path}.{number}"));
        match self.files.contains_key(&path) {
            false => path,
            true => (choices.find(|path| !self.files.contains_key(path))).unwrap_or_default(),
        }
    }

    pub fn add(&mut self, source: &str, path: &str, got: Got, rule: Rule) {
        let (mut gap, mut stored) = (got.gap, None);
        if let Some(bytes) = got.bytes {
            let mut bytes = self.masked(bytes, rule);
            // Masking can lengthen it.
            if bytes.len() as u64 > MAX_ENTRY_BYTES {
                bytes.truncate(MAX_ENTRY_BYTES as usize);
                gap = Some(Gap::truncated("first", MAX_ENTRY_BYTES));
            }
            let total = self.bytes + bytes.len() as u64;
            if total > MAX_BYTES / 2 || self.files.len() >= MAX_ENTRIES / 2 {
                gap = Some(Gap::new(Outcome::Skipped, "the bundle is full"));
            } else {
                let path = self.free_path(path);
                self.bytes = total;
                self.files.insert(path.clone(), bytes);
                stored = Some(path);
            }
        }
        if stored.is_none() && self.items.len() >= MAX_ITEMS {
            self.unlisted += 1;
            return;
        }
        // A command's complaint may quote a key.
        let detail = gap.as_ref().map(|gap| gap.detail.clone().into_bytes());
        let detail = detail.map(|detail| self.masked(detail, Rule::Log));
        self.items.push(Item {
            source: source.into(),
            status: gap.map_or(Outcome::Ok, |gap| gap.status),
            path: stored,
            detail: detail.map(|detail| String::from_utf8_lossy(&detail).into()),
        });
    }

    pub fn add_gap(&mut self, source: &str, gap: Gap) {
        self.add(source, "", gap.into(), Rule::None);
    }

    pub fn add_output(&mut self, command: &Command, mut got: Got, devices: &Devices) {
        let mut rule = Rule::Fields;
        if command.is_kernel_log() {
            got.bytes = got.bytes.map(|log| plan::rdma_messages(&log, devices));
            rule = Rule::Log;
        }
        self.add(&command.line(), &command.path(), got, rule);
    }

    pub fn finish(mut self) -> (Vec<Item>, Files) {
        if self.unlisted != 0 {
            self.items.push(Item {
                source: "manifest.json".into(),
                status: Outcome::Truncated,
                path: None,
                detail: Some(format!("{} more gaps are not listed", self.unlisted)),
            });
        }
        (self.items, self.files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_collide_or_steer_are_changed() {
        let mut collection = Collection::new(false);
        for path in ["etc/a_b", "etc/a\nb", "etc/a\\b"] {
            collection.add(path, path, vec![].into(), Rule::None);
        }
        let paths: Vec<_> = collection.finish().1.into_keys().collect();
        assert_eq!(paths, ["etc/a_b", "etc/a_b.1", "etc/a_b.2"]);
    }

    #[test]
    fn a_full_bundle_names_what_it_leaves_out() {
        let mut collection = Collection::new(false);
        for name in ["a", "b", "c", "d", "e"] {
            let bytes = vec![0; MAX_ENTRY_BYTES as usize];
            collection.add(name, name, bytes.into(), Rule::None);
        }
        let (items, files) = collection.finish();
        assert_eq!((files.len(), items[4].status), (4, Outcome::Skipped));
    }
}
