// SPDX-License-Identifier: GPL-2.0

//! What has been collected so far. This is the one way into a bundle, and it masks the keys.

use super::{
    mask::{self, Rule},
    plan::{self, Command},
};
use crate::model::bundle::{
    collected::{Attempt, Collected, Gap},
    format::{Devices, Files, MANIFEST, MAX_BYTES, MAX_ENTRIES, MAX_ENTRY_BYTES},
};

/// The manifest names no more gaps than this, so that it stays within the size of an entry.
const MAX_ITEMS: usize = 32_768;

/// What came of a command or a read.
#[derive(Default)]
pub struct Capture {
    pub bytes: Option<Vec<u8>>,
    pub gap: Option<Gap>,
}

impl From<Gap> for Capture {
    fn from(gap: Gap) -> Self {
        let (bytes, gap) = (None, Some(gap));
        Self { bytes, gap }
    }
}

impl From<Vec<u8>> for Capture {
    fn from(bytes: Vec<u8>) -> Self {
        let (bytes, gap) = (Some(bytes), None);
        Self { bytes, gap }
    }
}

#[derive(Default)]
pub struct Collection {
    pub keep_keys: bool,
    attempts: Vec<Attempt>,
    unlisted: usize,
    files: Files,
    bytes: u64,
}

impl Collection {
    pub fn new(keep_keys: bool) -> Self {
        Self {
            keep_keys,
            ..Self::default()
        }
    }

    fn masked(&self, bytes: Vec<u8>, rule: Rule) -> Vec<u8> {
        match self.keep_keys {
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

    pub fn add(&mut self, source: &str, path: &str, capture: Capture, rule: Rule) {
        let (mut gap, mut stored) = (capture.gap, None);
        if let Some(bytes) = capture.bytes {
            let mut bytes = self.masked(bytes, rule);
            // Masking can lengthen it.
            if bytes.len() as u64 > MAX_ENTRY_BYTES {
                bytes.truncate(MAX_ENTRY_BYTES as usize);
                gap = Some(Gap::KeptFirst(MAX_ENTRY_BYTES));
            }
            let total = self.bytes + bytes.len() as u64;
            if total > MAX_BYTES / 2 || self.files.len() >= MAX_ENTRIES / 2 {
                gap = Some(Gap::BundleFull);
            } else {
                let path = self.free_path(path);
                self.bytes = total;
                self.files.insert(path.clone(), bytes);
                stored = Some(path);
            }
        }
        if stored.is_none() && self.attempts.len() >= MAX_ITEMS {
            self.unlisted += 1;
            return;
        }
        // A command's complaint may quote a key.
        if let Some(Gap::CommandFailed {
            last_line: Some(line),
            ..
        }) = &mut gap
        {
            let masked = self.masked(line.as_bytes().into(), Rule::Log);
            *line = String::from_utf8_lossy(&masked).into();
        }
        self.attempts.push(Attempt {
            source: source.into(),
            path: stored,
            gap,
        });
    }

    /// Returns a file that has been added, or nothing.
    pub fn file(&self, path: &str) -> &[u8] {
        self.files.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn has_hung(&self) -> bool {
        (self.attempts.iter()).any(|attempt| matches!(attempt.gap, Some(Gap::TimedOut(_))))
    }

    pub fn add_gap(&mut self, source: &str, gap: Gap) {
        self.add(source, "", gap.into(), Rule::None);
    }

    pub fn add_output(&mut self, command: &Command, mut capture: Capture, devices: &Devices) {
        let mut rule = Rule::Fields;
        if capture.gap.as_ref().is_some_and(|gap| command.excuses(gap)) {
            capture = Gap::NotSupported.into();
        }
        if command.is_kernel_log() {
            capture.bytes = capture.bytes.map(|log| plan::rdma_messages(&log, devices));
            rule = Rule::Log;
        }
        self.add(&command.line(), &command.path(), capture, rule);
    }

    pub fn finish(self) -> Collected {
        let (mut attempts, files) = (self.attempts, self.files);
        if self.unlisted != 0 {
            attempts.push(Attempt {
                source: MANIFEST.into(),
                path: None,
                gap: Some(Gap::Unlisted(self.unlisted)),
            });
        }
        Collected { attempts, files }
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
        let paths: Vec<_> = collection.finish().files.into_keys().collect();
        assert_eq!(paths, ["etc/a_b", "etc/a_b.1", "etc/a_b.2"]);
    }

    #[test]
    fn a_full_bundle_names_what_it_leaves_out() {
        let mut collection = Collection::new(false);
        for name in ["a", "b", "c", "d", "e"] {
            let bytes = vec![0; MAX_ENTRY_BYTES as usize];
            collection.add(name, name, bytes.into(), Rule::None);
        }
        let Collected { attempts, files } = collection.finish();
        assert_eq!(files.len(), 4);
        assert!(matches!(attempts[4].gap, Some(Gap::BundleFull)));
    }

    #[test]
    fn a_key_in_a_commands_complaint_is_masked() {
        let mut collection = Collection::new(false);
        let (status, last_line) = (Default::default(), Some("bad rkey 0x2ab".into()));
        collection.add_gap("rdma", Gap::CommandFailed { status, last_line });
        let Some(Gap::CommandFailed { last_line, .. }) = &collection.finish().attempts[0].gap
        else {
            panic!("the gap is lost");
        };
        assert_eq!(last_line.as_deref(), Some("bad rkey masked"));
    }
}
