// SPDX-License-Identifier: GPL-2.0

//! What comes from a log, and the files that hold nothing for us, in words.

use super::words::{count, optional};
use crate::model::{
    log::{Dating, Library, Logged},
    snapshot::Facts,
};
use std::collections::BTreeMap;

/// So many files with the same reason are named. The JSON has all.
const NAMED: usize = 5;

pub fn library(library: Library) -> &'static str {
    match library {
        Library::Nccl => "NCCL",
        Library::Ucx => "UCX",
        Library::Libfabric => "libfabric",
        Library::Libmlx5 => "libmlx5",
        Library::Kernel => "mlx5_ib",
    }
}

/// "NCCL (rank 3, pid 77)".
pub fn owner(facts: &Facts, logged: &Logged) -> String {
    let known = [
        optional("rank ", logged.rank, ""),
        optional("pid ", facts.pid, ""),
    ];
    let known = Vec::from_iter(known.into_iter().filter(|part| !part.is_empty())).join(", ");
    let known = optional(" (", Some(&known).filter(|known| !known.is_empty()), ")");
    format!("{}{known}", library(logged.origin.library))
}

/// Says where a failure is logged, and what the line leaves open.
pub fn source(facts: &Facts, logged: &Logged) -> String {
    let origin = &logged.origin;
    let (who, file, line) = (library(origin.library), &origin.file, origin.line);
    let times = optional(
        ", ",
        Some(origin.count).filter(|&count| count > 1),
        " times",
    );
    if !logged.alone {
        return format!("{who} logged it too, at {file}:{line}{times}.");
    }
    let vendor = (facts.first_error.as_ref()).and_then(|error| error.vendor_error);
    let vendor = vendor
        .filter(|&code| code != 0)
        .map(|code| format!("{code:#x}"));
    let vendor = optional(", with the vendor's code ", vendor, "");
    let address = match logged.by_control {
        true => " The peer's address is that of NCCL's socket.",
        false => "",
    };
    let time = match origin.dating {
        Dating::Exact => "",
        Dating::NoZone => " Its time has no zone, and is taken as UTC.",
        Dating::Missing => " The line has no time: the one shown is that of the file.",
    };
    format!("{who} logged it at {file}:{line}{times}{vendor}.{address}{time}")
}

/// Returns a line for each reason that files were passed over.
pub fn passed(files: &[(String, &str)]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
    for (file, why) in files {
        by_reason.entry(why).or_default().push(file);
    }
    let lines = by_reason.into_iter().map(|(why, files)| {
        let more = files.len().checked_sub(NAMED).filter(|&more| more != 0);
        let more = more.map(|more| count(more as u64, "more file"));
        let named = files[..files.len().min(NAMED)].join(", ");
        let each = if files.len() > 1 { ", each" } else { "" };
        format!("{named}{}{each}: {why}", optional(" and ", more, ""))
    });
    lines.collect()
}
