// SPDX-License-Identifier: GPL-2.0

//! The notes of each process, from those of each of its devices.

use crate::model::{
    history::{Ending, Exit, History, MadTimeout, Owner},
    snapshot::RunState,
};
use std::{cmp::Reverse, collections::BTreeMap};

/// Scripts depend on the names.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::Display)]
pub enum ExitCause {
    #[strum(to_string = "process_oom_killed")]
    OutOfMemory,
    /// By SIGTERM, SIGINT or SIGHUP.
    #[strum(to_string = "process_terminated")]
    Terminated,
    #[strum(to_string = "process_killed")]
    Killed,
    #[strum(to_string = "process_exited")]
    Exited,
}

impl ExitCause {
    pub fn of(ending: &Ending) -> Self {
        match ending.signal {
            _ if ending.oom => Self::OutOfMemory,
            _ if ending.is_on_request() => Self::Terminated,
            Some(_) => Self::Killed,
            None => Self::Exited,
        }
    }
}

/// Returns the notes of each process that has ended, the earliest first.
pub fn exits(history: &History) -> Vec<Vec<&Exit>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for exit in &history.exits {
        let key = (exit.ended.time_ns, exit.process.pid);
        all.entry(key).or_default().push(exit);
    }
    all.into_values().collect()
}

/// What one process holds, on all devices together.
pub struct Holding<'a> {
    /// Of its first device.
    pub owner: &'a Owner,
    pub devices: Vec<&'a str>,
    pub qps: u64,
    pub connected: u64,
}

impl Holding<'_> {
    /// Whether its peers wait for it in vain. A debugger may hold it only for a moment.
    pub fn is_stopped(&self) -> bool {
        self.connected != 0
            && matches!(self.owner.state, Some(RunState::Stopped | RunState::Frozen))
    }
}

/// Returns each process that owns queue pairs, those with the most first.
pub fn owners(history: &History) -> Vec<Holding> {
    let mut all = BTreeMap::new();
    for owner in &history.owners {
        let holding = all.entry(owner.process.pid).or_insert(Holding {
            owner,
            devices: Vec::new(),
            qps: 0,
            connected: 0,
        });
        holding.devices.push(&owner.device);
        holding.qps = holding.qps.saturating_add(owner.qps);
        holding.connected = holding.connected.saturating_add(owner.connected);
    }
    let mut all = Vec::from_iter(all.into_values());
    all.sort_by_key(|holding| Reverse(holding.qps));
    all
}

/// Whether somebody needs to be told of these timeouts.
pub fn is_worth_telling(timeout: &MadTimeout) -> bool {
    // A sweep of the fabric tries every way. Our own ping says itself who was silent.
    const DIRECTED_ROUTE: u8 = 0x81;
    timeout.class != DIRECTED_ROUTE && timeout.process.comm != "rdmadiag"
}
