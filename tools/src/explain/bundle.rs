// SPDX-License-Identifier: GPL-2.0

//! What is kept of one bundle.

use super::{
    ring::{self, Event},
    unpack::{self, Files},
};
use crate::{
    file::decode,
    model::bundle::format::{self, Devices, Manifest, Outcome},
    prf::entry::{statistic, tidy},
    snap::{facts::Facts, listing::Listing, parse, saved, units::count},
};
use anyhow::{ensure, Context, Result};
use foldhash::HashSet;
use memchr::memmem;
use serde::{de::DeserializeOwned, Deserialize};
use std::{
    net::IpAddr,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// The kernel's records have at most 24 KiB, and their JSON twice that.
const MAX_RECORD_BYTES: usize = 128 << 10;
/// Of a JSON file that is read whole, which takes many times its size.
const MAX_JSON_BYTES: usize = 16 << 20;
const MAX_KEPT_BYTES: usize = 4 << 30;

/// The memory that all bundles take together.
#[derive(Default)]
pub struct Room(AtomicUsize);

impl Room {
    fn take(&self, bytes: usize) -> Result<()> {
        let taken = self.0.fetch_add(bytes, Relaxed) + bytes;
        ensure!(
            taken <= MAX_KEPT_BYTES,
            "the bundles need more than {} GiB of memory: give fewer at once",
            MAX_KEPT_BYTES >> 30
        );
        Ok(())
    }
}

/// A line of `rdma -j resource show qp`.
#[derive(Deserialize)]
pub struct ListedQp {
    pub ifname: String,
    pub lqpn: u32,
    pub rqpn: Option<u32>,
    pub state: Option<String>,
}

/// A line of `ip -j address show`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub ifname: String,
    pub mtu: Option<u32>,
    pub addr_info: Vec<Address>,
}

#[derive(Deserialize)]
pub struct Address {
    pub local: Option<IpAddr>,
}

pub struct Bundle {
    pub file: String,
    pub manifest: Manifest,
    /// The kernel's records, and those of the live QPs, which have the ID 0.
    pub records: Vec<Facts>,
    /// The records from disk, which may be of earlier boots.
    pub saved: Vec<Facts>,
    /// The ID and the time of each record that the kernel still held.
    pub held: HashSet<(u64, u64)>,
    /// Whether every live QP has a record.
    pub all_live: bool,
    pub listed: Option<Vec<ListedQp>>,
    pub events: Vec<Event>,
    pub devices: Devices,
    pub interfaces: Vec<Interface>,
    /// What the modules lost, and what could not be read here.
    pub losses: Vec<String>,
}

fn is_wanted(path: &str) -> bool {
    use format::{ADDRESSES, DEVICES, LIVE, QPS, RING, RING_STATS, SAVED, SNAPSHOTS};
    [ADDRESSES, DEVICES, LIVE, QPS, RING, RING_STATS, SNAPSHOTS].contains(&path)
        || path.starts_with(SAVED)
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

impl Bundle {
    pub fn load(path: &Path, room: &Room) -> Result<Self> {
        room.take(0)?;
        let files = unpack::read(path, is_wanted)?;
        let mut bundle = Self {
            file: path.to_string_lossy().into(),
            manifest: json(&files[format::MANIFEST], room).context("its manifest is damaged")?,
            records: Vec::new(),
            saved: Vec::new(),
            held: HashSet::default(),
            all_live: false,
            listed: None,
            events: Vec::new(),
            devices: Devices::new(),
            interfaces: Vec::new(),
            losses: Vec::new(),
        };
        let paths = bundle.manifest.items.iter().flat_map(|item| &item.path);
        let removed = paths.filter(|path| is_wanted(path) && !files.contains_key(*path));
        (bundle.losses).extend(removed.map(|path| format!("{path} was taken out of the bundle")));

        bundle.devices = bundle
            .whole(&files, format::DEVICES, room)
            .unwrap_or_default();
        bundle.interfaces = bundle
            .whole(&files, format::ADDRESSES, room)
            .unwrap_or_default();
        bundle.listed = bundle.whole(&files, format::QPS, room);
        for (path, bytes) in &files {
            match path.as_str() {
                format::SNAPSHOTS | format::LIVE | format::RING if bytes.is_empty() => {
                    bundle.losses.push(format!("{path} is empty"))
                }
                format::SNAPSHOTS | format::LIVE => bundle.add_text(path, &decode(bytes), room)?,
                _ if path.starts_with(format::SAVED) => {
                    bundle.add_saved(path, &decode(bytes), room)?
                }
                _ => {}
            }
        }
        bundle.add_ring(&files, room)?;
        room.take(0).map(|()| bundle)
    }

    /// Reads a JSON file, if it was collected in full.
    fn whole<T: DeserializeOwned>(&mut self, files: &Files, path: &str, room: &Room) -> Option<T> {
        let mut items = self.manifest.items.iter();
        items.find(|item| item.path.as_deref() == Some(path) && item.status == Outcome::Ok)?;
        let result = json(files.get(path)?, room);
        let complain = |error| {
            self.losses
                .push(format!("{path} is left out: {error:.200}"))
        };
        result
            .map_err(|error| error.to_string())
            .map_err(complain)
            .ok()
    }

    /// Returns the records that `read` makes of the pieces. A damaged one costs only itself.
    fn records_of<'a>(
        &mut self,
        path: &str,
        pieces: impl Iterator<Item = &'a str>,
        read: impl Fn(&str) -> Result<Option<Facts>>,
        room: &Room,
    ) -> Result<Vec<Facts>> {
        const MAX_DAMAGED: u64 = 1000;
        let (mut records, mut damaged, mut first) = (Vec::new(), 0, None);
        let checked = |piece: &str| {
            ensure!(piece.len() <= MAX_RECORD_BYTES, "it is too long");
            let facts = read(piece)?;
            // These go into commands for people to run.
            let paths = facts.iter().map(|facts| &facts.path);
            for address in paths.flat_map(|path| path.source.iter().chain(&path.destination)) {
                address.parse::<IpAddr>()?;
            }
            Ok(facts)
        };
        for piece in pieces {
            match checked(piece) {
                Ok(None) => {}
                Ok(Some(facts)) => {
                    room.take(size_of::<Facts>() + 2 * piece.len())?;
                    records.push(facts);
                }
                Err(error) => {
                    damaged += 1;
                    first.get_or_insert_with(|| error.to_string());
                    ensure!(
                        damaged < MAX_DAMAGED,
                        "its {path:.200} is damaged throughout"
                    );
                }
            }
        }
        let what = count(damaged, "damaged record");
        let complain = |why| format!("{path}: {what} left out, the first since {why:.200}");
        self.losses.extend(first.map(complain));
        Ok(records)
    }

    fn add_text(&mut self, path: &str, text: &str, room: &Room) -> Result<()> {
        let mut starts: Vec<_> = memmem::find_iter(text.as_bytes(), parse::RECORD)
            .filter(|&at| at == 0 || text.as_bytes()[at - 1] == b'\n')
            .collect();
        starts.push(text.len());

        let (head, mut listing) = (&text[..starts[0]], Listing::default());
        if head.len() <= MAX_RECORD_BYTES {
            parse::add_text(&mut listing, head, path, None).with_context(|| path.to_owned())?;
        }
        for status in &listing.statuses {
            self.losses.extend(status.gaps());
        }

        let (pieces, before) = (
            starts.windows(2).map(|at| &text[at[0]..at[1]]),
            self.losses.len(),
        );
        let records = self.records_of(path, pieces, |piece| parse::facts(piece).map(Some), room)?;
        let stored = records.iter().filter(|facts| facts.id != 0);
        self.held
            .extend(stored.map(|facts| (facts.id, facts.time_ns)));
        self.records.extend(records);
        if path == format::LIVE {
            let last = text.trim_end().rsplit('\n').next().unwrap_or_default();
            let omitted = last.strip_prefix("peeked omitted=");
            self.all_live = omitted == Some("0") && self.losses.len() == before;
            let omitted = omitted.filter(|&count| count != "0");
            (self.losses)
                .extend(omitted.map(|count| format!("{count:.20} live QPs are not shown")));
        }
        Ok(())
    }

    fn add_saved(&mut self, path: &str, text: &str, room: &Room) -> Result<()> {
        #[derive(Deserialize)]
        struct Head {
            format: String,
            version: u64,
        }
        let read = |line: &str| {
            let Head { format, version } = serde_json::from_str(line)?;
            if format != saved::RECORD {
                return Ok(None);
            }
            ensure!(
                version == saved::VERSION,
                "its version, {version}, needs a newer rdmadiag"
            );
            Ok(Some(serde_json::from_str(line)?))
        };
        // A crash leaves zeros.
        let lines = text
            .lines()
            .map(|line| line.trim_matches(['\0', ' ', '\u{feff}']));
        let lines = lines.filter(|line| line.starts_with('{') || line.contains(saved::RECORD));
        let records = self.records_of(path, lines, read, room)?;
        self.saved.extend(records);
        Ok(())
    }

    fn add_ring(&mut self, files: &Files, room: &Room) -> Result<()> {
        let [ring, stats] = [format::RING, format::RING_STATS].map(|path| {
            files
                .get(path)
                .map(|bytes| decode(bytes))
                .unwrap_or_default()
        });
        let mut damaged = 0;
        let Some((events, bytes)) = ring::parse(&tidy(&ring), &stats, &mut damaged) else {
            self.losses
                .push("the ring is left out, since its times have no origin".into());
            return Ok(());
        };
        self.events = events;
        if damaged != 0 {
            let lines = count(damaged, "damaged line");
            self.losses
                .push(format!("{}: {lines} left out", format::RING));
        }
        if let lost @ 1.. = statistic(&stats, "lost") {
            self.losses
                .push(format!("the ring lost {}", count(lost, "older event")));
        }
        room.take(bytes)
    }
}
