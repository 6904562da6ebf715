// SPDX-License-Identifier: GPL-2.0

//! How hosts, queue pairs and times are named in an explanation.

use crate::{
    analysis::cluster::{Culprit, Explanation},
    model::cluster::{Closure, End, Host, HostId, Ns},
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
        self.of(host.id)
    }

    pub fn of(&self, host: HostId) -> &str {
        &self.0[host]
    }

    /// By its host, or else its address, or else its device.
    pub fn culprit(&self, culprit: &Culprit) -> String {
        let host = culprit.host.map(|host| self.of(host).into());
        let address = || culprit.address.map(|address| address.to_string());
        (host.or_else(address).or_else(|| culprit.device.clone())).unwrap_or_default()
    }

    pub fn end(&self, end: End) -> String {
        let place = format!("{} {}", self.host(end.host), end.device());
        let qp = words::optional(" QP ", end.life.number(), "");
        format!("{}{qp}", place.trim_end())
    }
}

/// Names the first few: "a, b, c and 7 more".
pub fn some<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let all = Vec::from_iter(names);
    let all = Vec::from_iter(all.iter().map(AsRef::as_ref));
    match all[..] {
        [] | [_] => all.concat(),
        [a, b, c, _, _, ..] => format!("{a}, {b}, {c} and {} more", all.len() - 3),
        [ref others @ .., last] => format!("{} and {last}", others.join(", ")),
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
