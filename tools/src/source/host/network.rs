// SPDX-License-Identifier: GPL-2.0

//! The IP state of each network namespace that RDMA may be used in, for `explain` to reason on.

use super::{
    collection::Collection, command::run_all, deadline::Budget, mask::Rule, plan::Command,
};
use crate::{
    model::{
        bundle::format::{HISTORY, NETWORK},
        network::{Entrance, Namespace, Route},
    },
    source::history,
};
use serde_json::from_slice;
use std::{collections::BTreeSet, fs, os::unix::fs::MetadataExt};

/// The most namespaces that are found through the processes in them.
const MAX_UNNAMED: usize = 8;
const SETTINGS: &str = "/proc/sys/net/ipv4/conf/";
const QUESTIONS: [&str; 5] = [
    "ip -j address show",
    "ip -j route show table all",
    "ip -j rule show",
    "ip -j neighbour show nud all",
    "grep -rs --include=arp_* --include=rp_filter . /proc/sys/net/ipv4/conf/",
];

/// Returns the tool's own, the named ones, and those of the processes that own QPs or were refused.
fn entrances(collection: &Collection, named: &[String]) -> Vec<Entrance> {
    let identity = |path: String| fs::metadata(path).ok().map(|file| file.ino());
    let paths = named.iter().map(|name| format!("/run/netns/{name}"));
    let mut seen = BTreeSet::from_iter(paths.chain(["/proc/self/ns/net".into()]).map(identity));
    seen.insert(None);

    let (history, _) = history::parse(&String::from_utf8_lossy(collection.file(HISTORY)));
    let refused = (history.refusals.iter()).filter(|refusal| refusal.ended.is_none());
    let processes = refused.map(|refusal| &refusal.process);
    let processes = processes.chain(history.owners.iter().map(|owner| &owner.process));
    let unnamed = (processes.map(|process| process.pid))
        .filter(|pid| seen.insert(identity(format!("/proc/{pid}/ns/net"))));
    let named = named.iter().cloned().map(Entrance::Named);
    ([Entrance::Own].into_iter().chain(named))
        .chain(unnamed.take(MAX_UNNAMED).map(Entrance::Process))
        .collect()
}

fn take_in(namespace: &mut Namespace, question: usize, answer: &[u8]) {
    match question {
        0 => namespace.interfaces = from_slice(answer).unwrap_or_default(),
        1 => {
            namespace.routes = from_slice(answer).ok().map(|mut routes: Vec<Route>| {
                routes.retain(|route| route.hops().next().is_some());
                routes
            });
        }
        2 => namespace.rules = from_slice(answer).ok(),
        3 => namespace.neighbours = from_slice(answer).ok(),
        _ => {
            let text = String::from_utf8_lossy(answer);
            namespace.settings.extend(text.lines().filter_map(|line| {
                let (name, value) = line.strip_prefix(SETTINGS)?.rsplit_once(':')?;
                Some((name.into(), value.parse().ok()?))
            }));
        }
    }
}

pub fn collect(collection: &mut Collection, budget: &Budget, named: &[String]) {
    let mut namespaces =
        Vec::from_iter(
            entrances(collection, named)
                .into_iter()
                .map(|entrance| Namespace {
                    entrance,
                    ..Namespace::default()
                }),
        );
    let commands = Vec::from_iter(namespaces.iter().flat_map(|namespace| {
        QUESTIONS.map(|question| Command::within(&namespace.entrance, question))
    }));
    run_all(&commands, budget, |command, capture| {
        let index = commands.iter().position(|one| one == command).unwrap_or(0);
        match (capture.gap, capture.bytes) {
            (Some(gap), _) => collection.add_gap(&command.line(), gap),
            (None, answer) => take_in(
                &mut namespaces[index / QUESTIONS.len()],
                index % QUESTIONS.len(),
                &answer.unwrap_or_default(),
            ),
        }
    });
    let json = serde_json::to_vec(&namespaces).unwrap_or_default();
    collection.add("ip -j", NETWORK, json.into(), Rule::None);
}
