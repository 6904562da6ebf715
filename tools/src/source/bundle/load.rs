// SPDX-License-Identifier: GPL-2.0

//! From the files of one bundle to what is kept of it.

use super::{ports::ports, records, room::Room};
use crate::{
    model::bundle::{
        contents::{Bundle, Loss},
        format::{
            Files, Outcome, ADDRESSES, DEVICES, HISTORY, LIVE, MANIFEST, NETWORK, PANICS, QPS,
            RING, RING_STATS, RISES, SAVED, SNAPSHOTS,
        },
    },
    model::history::Rise,
    source::{
        history, panic,
        ring::{self, Entries},
        text::{clean, decode},
    },
};
use anyhow::{ensure, Context, Result};
use foldhash::HashSet;
use serde::de::DeserializeOwned;

/// Of a JSON file that is read whole, which takes many times its size.
const MAX_JSON_BYTES: usize = 16 << 20;

pub fn is_wanted(path: &str) -> bool {
    [ADDRESSES, DEVICES, LIVE, QPS, RING, RING_STATS, SNAPSHOTS].contains(&path)
        || [HISTORY, NETWORK, RISES].contains(&path)
        || path.starts_with(SAVED)
        || path.starts_with(PANICS)
}

fn json<T: DeserializeOwned>(bytes: &[u8], room: &Room) -> Result<T> {
    let limit = MAX_JSON_BYTES >> 20;
    ensure!(
        bytes.len() <= MAX_JSON_BYTES,
        "it is larger than the limit of {limit} MiB"
    );
    room.take(4 * bytes.len())?;
    Ok(serde_json::from_str(&decode(bytes))?)
}

/// Reads a JSON file, if it was collected in full.
fn whole<T: DeserializeOwned>(
    bundle: &mut Bundle,
    files: &Files,
    path: &'static str,
    room: &Room,
) -> Option<T> {
    let mut items = bundle.manifest.items.iter();
    items.find(|item| item.path.as_deref() == Some(path) && item.status == Outcome::Ok)?;
    let result = json(files.get(path)?, room).map_err(|error| error.to_string());
    let note = |error| bundle.losses.push(Loss::Unreadable { path, error });
    result.map_err(note).ok()
}

fn add_ring(bundle: &mut Bundle, files: &Files, room: &Room) -> Result<()> {
    let text = |path| {
        files
            .get(path)
            .map(|bytes| decode(bytes))
            .unwrap_or_default()
    };
    let (ring, stats) = (text(RING), ring::stats(&text(RING_STATS)));
    let ring = clean(&ring);
    let mut reader = Entries::new(&ring, stats.origin_ns).without_data_path();
    let entries = Vec::from_iter(reader.by_ref().map(|(_, entry)| entry));
    if stats.origin_ns == 0 && !entries.is_empty() {
        bundle.losses.push(Loss::RingWithoutOrigin);
        return Ok(());
    }
    if reader.damaged() != 0 {
        bundle.losses.push(Loss::DamagedRingLines(reader.damaged()));
    }
    if stats.lost != 0 {
        bundle.losses.push(Loss::RingOverwritten(stats.lost));
    }
    bundle.entries = entries;
    room.take(reader.shared_bytes() + size_of_val(&bundle.entries[..]))
}

fn add_history(bundle: &mut Bundle, files: &Files, room: &Room) -> Result<()> {
    if let Some(bytes) = files.get(HISTORY) {
        room.take(4 * bytes.len())?;
        let (history, result) = history::parse(&decode(bytes));
        bundle.history = history;
        bundle
            .losses
            .extend(result.err().map(|error| Loss::Partial {
                path: HISTORY.into(),
                error: format!("{error:#}"),
            }));
    }
    let mut sampled: Vec<Rise> = whole(bundle, files, RISES, room).unwrap_or_default();
    let kept = &mut bundle.history.rises;
    sampled
        .retain(|new| !(kept.iter()).any(|old| old.counter == new.counter && old.runs_into(new)));
    kept.append(&mut sampled);
    Ok(())
}

fn add_panics(bundle: &mut Bundle, path: &str, bytes: &[u8], room: &Room) -> Result<()> {
    room.take(16 * bytes.len())?;
    let (mut panics, result) = panic::parse(&decode(bytes));
    bundle.panics.append(&mut panics);
    (bundle.losses).extend(result.err().map(|error| Loss::Partial {
        path: path.into(),
        error: format!("{error:#}"),
    }));
    Ok(())
}

pub fn load(file: String, files: &Files, room: &Room) -> Result<Bundle> {
    let mut bundle = Bundle {
        file,
        manifest: json(&files[MANIFEST], room).context("its manifest is damaged")?,
        records: Vec::new(),
        saved: Vec::new(),
        panics: Vec::new(),
        held: HashSet::default(),
        all_live: false,
        listed: None,
        entries: Vec::new(),
        ports: Vec::new(),
        interfaces: Vec::new(),
        namespaces: Vec::new(),
        history: Default::default(),
        losses: Vec::new(),
    };
    let paths = bundle.manifest.items.iter().flat_map(|item| &item.path);
    let removed = paths.filter(|path| is_wanted(path) && !files.contains_key(*path));
    (bundle.losses).extend(removed.cloned().map(|path| Loss::Removed { path }));

    bundle.ports = ports(&whole(&mut bundle, files, DEVICES, room).unwrap_or_default());
    bundle.interfaces = whole(&mut bundle, files, ADDRESSES, room).unwrap_or_default();
    bundle.listed = whole(&mut bundle, files, QPS, room);
    for (path, bytes) in files {
        match path.as_str() {
            SNAPSHOTS | LIVE | RING if bytes.is_empty() => {
                bundle.losses.push(Loss::Empty { path: path.clone() });
            }
            SNAPSHOTS | LIVE => records::add_text(&mut bundle, path, &decode(bytes), room)?,
            _ if path.starts_with(SAVED) => {
                records::add_saved(&mut bundle, path, &decode(bytes), room)?;
            }
            _ if path.starts_with(PANICS) => add_panics(&mut bundle, path, bytes, room)?,
            _ => {}
        }
    }
    add_ring(&mut bundle, files, room)?;
    bundle.namespaces = whole(&mut bundle, files, NETWORK, room).unwrap_or_default();
    add_history(&mut bundle, files, room)?;
    room.check().map(|()| bundle)
}
