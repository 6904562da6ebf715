// SPDX-License-Identifier: GPL-2.0

//! The limits on locked memory that jobs will run under.

use crate::{
    model::survey::Memlock,
    source::ports::{list, read},
};
use std::path::Path;

/// The daemons that start jobs.
const DAEMONS: [&str; 4] = ["slurmd", "pbs_mom", "containerd", "crio"];
const CAP_IPC_LOCK: u64 = 1 << 14;

/// Returns the first word after a label in one of a process's files.
fn word(process: &Path, file: &str, label: &str) -> Option<String> {
    let text = read(process.join(file))?;
    let line = text.lines().find_map(|line| line.strip_prefix(label))?;
    line.split_whitespace().next().map(Into::into)
}

fn limit(process: &Path) -> Option<Option<u64>> {
    Some(word(process, "limits", "Max locked memory")?.parse().ok())
}

pub(super) fn limits(root: &Path) -> Vec<Memlock> {
    let (proc, mut found) = (root.join("proc"), Vec::new());
    let own = proc.join("self");
    let capabilities = word(&own, "status", "CapEff:");
    let capabilities = capabilities.and_then(|hex| u64::from_str_radix(&hex, 16).ok());
    // In a user namespace the capability lifts nothing.
    let whole = read(own.join("uid_map")).is_none_or(|map| map.ends_with(" 4294967295"));
    let exempt = whole && capabilities.is_some_and(|set| set & CAP_IPC_LOCK != 0);
    found.extend(limit(&own).map(|limit| Memlock {
        daemon: None,
        limit: limit.filter(|_| !exempt),
    }));
    for pid in list(&proc)
        .iter()
        .filter(|name| name.parse::<u32>().is_ok())
    {
        let process = proc.join(pid);
        let daemon = read(process.join("comm")).filter(|name| DAEMONS.contains(&name.as_str()));
        if daemon.is_some() && found.iter().all(|known| known.daemon != daemon) {
            found.extend(limit(&process).map(|limit| Memlock { daemon, limit }));
        }
    }
    found
}
