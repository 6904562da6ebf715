// SPDX-License-Identifier: GPL-2.0

//! The files that are copied: those of our modules, the configuration, and the logs.

use super::{
    collection::{Capture, Collection},
    mask::Rule,
    reader::{keep_tail, Kind, Mode, Reader},
};
use crate::model::bundle::{
    collected::Gap,
    format::{self, MAX_ENTRY_BYTES},
};
use flate2::read::MultiGzDecoder;
use std::io::Read;

pub const SMALL: Mode = Mode::Head(1 << 20);
const MAX_LOG: u64 = 16 << 20;
/// Leaves room for what masking adds.
const MAX_LARGE: u64 = MAX_ENTRY_BYTES - (1 << 20);
const MAX_DEPTH: usize = 8;
const MAX_NAMESPACES: usize = 8;

/// Copies what our modules show.
pub fn modules(collection: &mut Collection, reader: &mut Reader) {
    // In this order, a QP that is missing from one file has its end in the next.
    let (large, plain) = (Mode::Head(MAX_LARGE), Rule::None);
    for (module, file, mode, rule) in [
        (
            "ib_qpsnap",
            format::SNAPSHOTS,
            Mode::Peek(MAX_LARGE),
            Rule::Contexts,
        ),
        ("ib_qpsnap", format::SNAPSHOTS, large, Rule::Contexts),
        ("ib_qpsnap", format::HISTORY, large, plain),
        ("sdpprf", format::RING, Mode::Tail(MAX_LARGE), plain),
        ("sdpprf", format::RING_STATS, SMALL, plain),
        ("sdpprf", "proc/net/sdpstats", SMALL, plain),
        ("sdpprf", "proc/net/sdpprf_control", SMALL, plain),
        ("ib_pingd", "proc/driver/ib_pingd", SMALL, plain),
        ("ib_madstat", "proc/driver/ib_madstat", large, plain),
    ] {
        let mut capture = reader.read(&format!("/{file}"), mode);
        if matches!(capture.gap, Some(Gap::NoSuchFile)) {
            capture = Gap::NotLoaded(module).into();
        }
        match mode {
            Mode::Peek(_) => collection.add("live QPs", format::LIVE, capture, rule),
            _ => collection.add(&format!("/{file}"), file, capture, rule),
        }
    }
    for file in ["proc/modules", "proc/version", "proc/sys/kernel/tainted"] {
        let source = format!("/{file}");
        let mut capture = reader.read(&source, SMALL);
        capture.bytes = capture.bytes.map(without_addresses);
        collection.add(&source, file, capture, plain);
    }
}

/// `/proc/modules` tells root where each module is loaded.
fn without_addresses(text: Vec<u8>) -> Vec<u8> {
    let text = String::from_utf8_lossy(&text);
    let lines = text.lines().map(|line| {
        let words: Vec<_> = line.split(' ').filter(|w| !w.starts_with("0x")).collect();
        words.join(" ") + "\n"
    });
    lines.collect::<String>().into()
}

/// Lists a folder that need not exist.
pub fn names(collection: &mut Collection, reader: &mut Reader, path: &str) -> Vec<(String, Kind)> {
    let (names, gap) = reader.list(path);
    if let Some(gap) = gap.filter(|gap| !matches!(gap, Gap::NoSuchFile)) {
        collection.add_gap(path, gap);
    }
    names
}

/// The first few named network namespaces.
pub fn namespaces(collection: &mut Collection, reader: &mut Reader) -> Vec<String> {
    let names = names(collection, reader, "/run/netns");
    if names.len() > MAX_NAMESPACES {
        collection.add_gap(
            "/run/netns",
            Gap::TooManyNamespaces {
                limit: MAX_NAMESPACES,
            },
        );
    }
    let names = names.into_iter().take(MAX_NAMESPACES);
    names.map(|(name, _)| name).collect()
}

/// Copies the snapshots that are on disk.
pub fn saved(collection: &mut Collection, reader: &mut Reader) {
    // By name, the newest file comes before those that were rotated.
    for (name, _) in names(collection, reader, &format!("/{}", format::SAVED)) {
        if name.contains(".jsonl") {
            let path = format!("/{}{name}", format::SAVED);
            log(collection, reader, &path, MAX_LARGE, Rule::Contexts);
        }
    }
}

/// Copies the settings of ECN and DCQCN, which mlx5 has in debugfs.
pub fn congestion_control(collection: &mut Collection, reader: &mut Reader) {
    const CARDS: &str = "/sys/kernel/debug/mlx5";
    for (card, _) in reader.list(CARDS).0 {
        let folder = format!("{CARDS}/{card}/cc_params");
        for (name, _) in reader.list(&folder).0 {
            // Each is a firmware command.
            if collection.has_hung() {
                return;
            }
            let path = format!("{folder}/{name}");
            let capture = reader.read(&path, SMALL);
            collection.add(&path, &path[1..], capture, Rule::None);
        }
    }
}

/// Copies the files that sos's infiniband plugin does.
pub fn from_disk(collection: &mut Collection, reader: &mut Reader) {
    for path in ["/etc/ofed/openib.conf", "/etc/ofed/opensm.conf"] {
        let capture = reader.read(path, SMALL);
        collection.add(path, &path[1..], capture, Rule::Fields);
    }
    tree(
        collection,
        reader,
        "/etc/rdma",
        0,
        &|collection, reader, path| {
            let capture = reader.read(path, SMALL);
            collection.add(path, &path[1..], capture, Rule::Fields);
        },
    );

    let opensm = |collection: &mut Collection, reader: &mut Reader, path: &str| {
        log(collection, reader, path, MAX_LOG, Rule::Log);
    };
    for (name, kind) in names(collection, reader, "/var/log") {
        let path = format!("/var/log/{name}");
        match kind {
            _ if !name.starts_with("opensm") => {}
            Kind::Folder => tree(collection, reader, &path, 0, &opensm),
            _ => opensm(collection, reader, &path),
        }
    }
}

type Copier = dyn Fn(&mut Collection, &mut Reader, &str);

fn tree(collection: &mut Collection, reader: &mut Reader, path: &str, depth: usize, copy: &Copier) {
    if depth == MAX_DEPTH {
        return collection.add_gap(path, Gap::TooDeep);
    }
    for (name, kind) in names(collection, reader, path) {
        let path = format!("{path}/{name}");
        match kind {
            Kind::Folder => tree(collection, reader, &path, depth + 1, copy),
            _ => copy(collection, reader, &path),
        }
    }
}

/// Copies the end of a log. Keys can be masked only in plain text, so gzip is undone.
fn log(collection: &mut Collection, reader: &mut Reader, path: &str, limit: u64, rule: Rule) {
    let Some(stem) = path.strip_suffix(".gz") else {
        let mut capture = reader.read(path, Mode::Tail(limit));
        let packed = [".xz", ".zst", ".bz2", ".lz4", ".zip"];
        let wide =
            |bytes: &Vec<u8>| bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
        let opaque = packed.iter().any(|end| path.ends_with(end)) || capture.bytes.iter().any(wide);
        if opaque && !collection.keep_keys {
            capture = Gap::Unmaskable.into();
        }
        return collection.add(path, &path[1..], capture, rule);
    };
    let mut capture = reader.read(path, Mode::Tail(limit));
    if let Some(packed) = capture.bytes {
        let (mut bytes, most) = (Vec::new(), 8 * limit);
        let mut source = MultiGzDecoder::new(&packed[..]).take(most);
        capture = match keep_tail(&mut source, limit, false, &mut bytes) {
            _ if capture.gap.is_some() || source.limit() == 0 => Gap::TooLarge.into(),
            Ok(cut) => Capture {
                bytes: Some(bytes),
                gap: cut.then_some(Gap::KeptLast(limit)),
            },
            Err(error) => Gap::Unreadable(error).into(),
        };
    }
    collection.add(path, &stem[1..], capture, rule);
}
