// SPDX-License-Identifier: GPL-2.0

//! How hosts, queue pairs and times are named in an explanation.

use crate::{
    analysis::cluster::Explanation,
    model::cluster::{Closure, End, Host, Ns},
    render::words,
};
use foldhash::{HashMap, HashSet};

/// A name for each host, by its ID. No two are the same.
pub struct Names(Vec<String>);

impl Names {
    pub fn new(explanation: &Explanation) -> Self {
        let (mut taken, mut counts) = (HashSet::default(), HashMap::default());
        let names = explanation.hosts.iter().map(|state| {
            let plain = match state.host.is_earlier_boot() {
                true => format!("{} (earlier boot)", state.host.name),
                false => state.host.name.clone(),
            };
            let (count, mut name) = (counts.entry(plain.clone()).or_insert(1), plain.clone());
            while !taken.insert(name.clone()) {
                *count += 1;
                name = format!("{plain} #{count}");
            }
            name
        });
        Self(names.collect())
    }

    pub fn host(&self, host: &Host) -> &str {
        &self.0[host.id]
    }

    pub fn end(&self, end: End) -> String {
        format!(
            "{} {} QP {}",
            self.host(end.host),
            end.device(),
            end.life.qpn
        )
    }
}

pub fn time(wall: Ns) -> String {
    words::time(wall.clamp(0, u64::MAX.into()) as u64)
}

/// Leaves out the sign.
pub fn duration(ns: Ns) -> String {
    words::duration(ns.unsigned_abs().try_into().unwrap_or(u64::MAX))
}

/// What follows "it was".
pub fn closure(closure: Closure) -> &'static str {
    match closure {
        Closure::Destroyed => "destroyed",
        Closure::MovedToError => "moved to ERR",
        Closure::Reset => "reset",
        Closure::Requested => "stopped by its owner",
    }
}
