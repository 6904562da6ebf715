// SPDX-License-Identifier: GPL-2.0

//! What our modules said in earlier panics, wherever the kernel's log was kept.

use super::{
    collection::Collection,
    files::names,
    mask::Rule,
    reader::{Kind, Mode, Reader},
};
use crate::{
    model::bundle::format::PANICS,
    source::{panic, text::decode},
};

/// pstore, the folder that systemd moves its files to, and that of kdump.
const PLACES: [&str; 3] = ["/sys/fs/pstore", "/var/lib/systemd/pstore", "/var/crash"];
/// systemd has a folder for a time, and in that one for a count.
const MAX_DEPTH: usize = 2;
/// Their names are times, and the last count.
const MAX_FOLDERS: usize = 8;
const MAX_FILES: usize = 64;
/// What systemd makes of the parts beside it.
const JOINED: &str = "dmesg.txt";
const END_OF_LOG: Mode = Mode::Tail(1 << 20);

fn folder(collection: &mut Collection, reader: &mut Reader, path: &str, depth: usize) {
    // pstore numbers the parts of a log from its end.
    let mut all = names(collection, reader, path);
    all.sort_by(|a, b| b.0.cmp(&a.0));
    let of_kind = |wanted: Kind| {
        all.iter()
            .filter(move |one| one.1 == wanted)
            .map(|one| &one.0)
    };
    let is_joined = of_kind(Kind::File).any(|name| name == JOINED);
    let is_log = |name: &&String| match is_joined {
        true => *name == JOINED,
        false => name.starts_with("dmesg") || name.starts_with("vmcore-dmesg"),
    };

    let mut log = String::new();
    for name in of_kind(Kind::File).filter(is_log).take(MAX_FILES) {
        let file = format!("{path}/{name}");
        let capture = reader.read(&file, END_OF_LOG);
        match (capture.bytes, capture.gap) {
            (Some(bytes), _) => log.extend([&decode(&bytes), "\n"]),
            (None, Some(gap)) => collection.add_gap(&file, gap),
            (None, None) => {}
        }
    }
    let ours = panic::extract(&log).into_bytes();
    if !ours.is_empty() {
        let name = format!("{PANICS}{}", path[1..].replace('/', "."));
        collection.add(path, &name, ours.into(), Rule::Fields);
    }

    let deeper = of_kind(Kind::Folder).filter(|_| depth < MAX_DEPTH);
    for name in deeper.take(MAX_FOLDERS) {
        folder(collection, reader, &format!("{path}/{name}"), depth + 1);
    }
}

pub fn collect(collection: &mut Collection, reader: &mut Reader) {
    for place in PLACES {
        folder(collection, reader, place, 0);
    }
}
