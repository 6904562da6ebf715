// SPDX-License-Identifier: GPL-2.0

//! The manifest, which gives the reason for each gap in words.

use crate::{
    model::bundle::{
        collected::{Attempt, Gap, Options, Origin},
        format::{self, Item, Manifest, Outcome},
    },
    render::words,
    source::host::file_name,
};

fn detail(gap: &Gap) -> String {
    match gap {
        Gap::NoSuchFile => "there is no such file".into(),
        Gap::NotSupported => "this interface does not have it".into(),
        Gap::NotInstalled { program, package } => {
            format!("{program} is not installed: install {package}")
        }
        Gap::NotLoaded(module) => format!("{module} is not loaded: run modprobe {module}"),
        Gap::NoRdmaCore => "ib_core is not loaded, so there are no RDMA devices".into(),
        Gap::CannotRun(error) | Gap::Unreadable(error) => error.to_string(),
        Gap::CommandFailed { status, last_line } => {
            let reason = last_line.as_deref().unwrap_or("it gave no reason");
            format!("{status}: {reason}")
        }
        Gap::ReaderFailed(error) => format!("the reader failed: {error}"),
        Gap::PeekUnsupported => "ib_qpsnap is too old to show live QPs".into(),
        Gap::TimedOut(limit) => format!("it did not finish in {} s", limit.as_secs()),
        Gap::KeptFirst(bytes) => format!("only the first {} KiB are kept", bytes >> 10),
        Gap::KeptLast(bytes) => format!("only the last {} KiB are kept", bytes >> 10),
        Gap::TooManyFiles => "it has too many files".into(),
        Gap::TooManyNamespaces { limit } => {
            format!("only the first {limit} namespaces are looked into")
        }
        Gap::Unlisted(count) => format!("{count} more gaps are not listed"),
        Gap::OutOfTime => "the report ran out of time".into(),
        Gap::BundleFull => "the bundle is full".into(),
        Gap::Symlink => "it is a link".into(),
        Gap::TooDeep => "it is nested too deeply".into(),
        Gap::TooLarge => "it is too large".into(),
        Gap::Unmaskable => "keys cannot be masked in such a file; --keys includes it".into(),
        Gap::AfterHangs(name) => {
            format!("the files from {name} on were not tried, after others hung")
        }
    }
}

pub fn manifest(origin: Origin, options: Options, attempts: Vec<Attempt>) -> Manifest {
    let item = |Attempt { source, path, gap }| Item {
        source,
        status: gap.as_ref().map_or(Outcome::Ok, Gap::outcome),
        path,
        detail: gap.as_ref().map(detail),
    };
    Manifest {
        format: format::NAME.into(),
        version: format::VERSION,
        tool: env!("CARGO_PKG_VERSION").into(),
        host: origin.host,
        kernel: origin.kernel,
        boot_id: origin.boot_id,
        time: words::time(origin.wall_ns),
        wall_ns: origin.wall_ns,
        monotonic_ns: origin.monotonic_ns,
        keys_masked: !options.keep_keys,
        timeout_s: options.timeout.as_secs(),
        job: None,
        items: attempts.into_iter().map(item).collect(),
    }
}

/// `rdmadiag-HOST-TIME`, which names the bundle's folder and by default its file.
pub fn name(origin: &Origin) -> String {
    let stamp = words::time(origin.wall_ns).replace(['-', ':'], "");
    let stamp = stamp.split('.').next().unwrap_or_default();
    file_name(&format!("rdmadiag-{}-{stamp}Z", origin.host))
}

/// Says what is missing and why.
pub fn gap_line(item: &Item) -> String {
    let detail = item.detail.as_deref().unwrap_or("no reason is given");
    format!("{}: {detail}", item.source)
}
