// SPDX-License-Identifier: GPL-2.0

//! Reading every module that is loaded, in one pass.

use super::{
    fields::pairs,
    history, mad,
    ring::STATS,
    snapshot::{self, Listing, Mirror, Module},
};
use crate::model::{
    counters::{PingdPort, RingCounters},
    history::History,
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
    pub history: History,
    pub mads: Option<Sample>,
    pub pingd: Vec<PingdPort>,
    pub ring: Option<RingCounters>,
}

impl Modules {
    pub fn read(mirror: &mut Mirror) -> Self {
        let mut this = Self::default();
        let listing = Module::open().and_then(|mut module| mirror.read(&mut module));
        let result = listing.and_then(|listing| this.snapshots.insert(listing).damage());
        // A module of an earlier release has none.
        let kept = Path::new(history::FILE).exists();
        let read_history = || history::read().map(|history| this.history = history);
        let result = result.and(kept.then(read_history).unwrap_or(Ok(())));
        this.states
            .push(ModuleState::after(result, "ib_qpsnap", snapshot::FILE));

        let result = mad::read().map(|sample| this.mads = Some(sample));
        this.states
            .push(ModuleState::after(result, "ib_madstat", mad::FILE));

        let result = read_pingd().map(|ports| this.pingd = ports);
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

pub fn read_pingd() -> Result<Vec<PingdPort>> {
    parse_pingd(&read(PINGD)?).context(PINGD)
}

pub fn parse_pingd(text: &str) -> Result<Vec<PingdPort>> {
    let lines = text.lines().filter(|line| line.starts_with("device="));
    lines.map(pairs).collect()
}

/// Fails on a missing counter, since a 0 in its place would pass for a reset.
pub fn parse_ring(text: &str) -> Result<RingCounters> {
    pairs(text.lines().next().unwrap_or_default())
}
