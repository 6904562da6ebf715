// SPDX-License-Identifier: GPL-2.0

//! Reading every module that is loaded, in one pass.

use super::{
    fields::pairs,
    mad,
    ring::STATS,
    snapshot::{self, Listing, Module},
};
use crate::model::{
    counters::{PingdPort, RingCounters},
    mad::Sample,
};
use anyhow::{anyhow, Context, Error, Result};
use std::{fs, io::ErrorKind, path::Path};

const PINGD: &str = "/proc/driver/ib_pingd";

pub struct ModuleState {
    pub name: &'static str,
    pub loaded: bool,
    /// Why it could not be read, in whole or in part, though it is loaded.
    pub error: Option<Error>,
}

impl ModuleState {
    fn after(result: Result<()>, name: &'static str, file: &str) -> Self {
        // Asked afterwards, as it may have been unloaded meanwhile.
        let loaded = result.is_ok() || Path::new(file).exists();
        let error = result.err().filter(|_| loaded);
        Self {
            name,
            loaded,
            error,
        }
    }
}

/// What each module shows, if it could be read.
#[derive(Default)]
pub struct Modules {
    pub states: Vec<ModuleState>,
    pub snapshots: Option<Listing>,
    pub mads: Option<Sample>,
    pub pingd: Vec<PingdPort>,
    pub ring: Option<RingCounters>,
}

impl Modules {
    pub fn read() -> Self {
        let mut this = Self::default();
        let listing = Module::open().and_then(|mut module| module.read());
        let result = listing.and_then(|listing| this.snapshots.insert(listing).damage());
        this.states
            .push(ModuleState::after(result, "ib_qpsnap", snapshot::FILE));

        let result = mad::read().map(|sample| this.mads = Some(sample));
        this.states
            .push(ModuleState::after(result, "ib_madstat", mad::FILE));

        let ports = read(PINGD).and_then(|text| parse_pingd(&text).context(PINGD));
        let result = ports.map(|ports| this.pingd = ports);
        this.states
            .push(ModuleState::after(result, "ib_pingd", PINGD));

        let counters = read(STATS).and_then(|text| parse_ring(&text).context(STATS));
        let result = counters.map(|counters| this.ring = Some(counters));
        this.states
            .push(ModuleState::after(result, "sdpprf", STATS));
        this
    }

    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        self.states.iter().flat_map(|state| &state.error)
    }
}

fn read(file: &'static str) -> Result<String> {
    fs::read_to_string(file).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => anyhow!("only root may read {file}: run with sudo"),
        _ => anyhow!(error).context(file),
    })
}

pub fn parse_pingd(text: &str) -> Result<Vec<PingdPort>> {
    let lines = text.lines().filter(|line| line.starts_with("device="));
    lines.map(pairs).collect()
}

/// Fails on a missing counter, since a 0 in its place would pass for a reset.
pub fn parse_ring(text: &str) -> Result<RingCounters> {
    pairs(text.lines().next().unwrap_or_default())
}
