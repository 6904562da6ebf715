// SPDX-License-Identifier: GPL-2.0

//! What became of each file: all that was given is in one of these lists.

use crate::model::{bundle::contents::Bundle, log_file::Log};
use anyhow::{anyhow, Error};

/// A file with such a name was meant to be read.
const ARCHIVES: [&str; 6] = [".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".zip"];

#[derive(Default)]
pub struct Inputs {
    pub bundles: Vec<Bundle>,
    pub logs: Vec<Log>,
    /// Why each of these could not be read, after its name.
    pub refused: Vec<String>,
    /// The name of each file that holds nothing for us, and what it is instead.
    pub passed: Vec<(String, &'static str)>,
}

impl Inputs {
    pub(super) fn refuse(&mut self, name: &str, why: Error) {
        self.refused.push(format!("{name}: {why:#}"));
    }

    pub(super) fn pass(&mut self, name: &str, why: &'static str) {
        match ARCHIVES.iter().any(|ending| name.ends_with(ending)) {
            true => self.refuse(name, anyhow!(why)),
            false => self.passed.push((name.into(), why)),
        }
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.bundles.append(&mut other.bundles);
        self.logs.append(&mut other.logs);
        self.refused.append(&mut other.refused);
        self.passed.append(&mut other.passed);
    }
}
