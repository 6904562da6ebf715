// SPDX-License-Identifier: GPL-2.0

//! The snapshots in a bundle. A damaged one costs only itself.

use super::room::Room;
use crate::{
    model::{
        bundle::{
            contents::{Bundle, Loss},
            format,
        },
        snapshot::{Facts, Hang, RunState, StuckQueue},
    },
    source::{
        snapshot::{self, Listing, RECORD_FORMAT, RECORD_START},
        text::is_blank,
    },
};
use anyhow::{ensure, Context, Result};
use memchr::memmem;
use std::net::IpAddr;

/// The kernel's records have at most 24 KiB, and their JSON twice that.
const MAX_RECORD_BYTES: usize = 128 << 10;
const MAX_DAMAGED: u64 = 1000;

/// Returns the records that `read` makes of the pieces of a file, and the loss if any is damaged.
fn read_each<'a>(
    path: &str,
    pieces: impl Iterator<Item = &'a str>,
    read: impl Fn(&str) -> Result<Option<Facts>>,
    room: &Room,
) -> Result<(Vec<Facts>, Option<Loss>)> {
    let (mut records, mut count, mut first_error) = (Vec::new(), 0, None);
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
                count += 1;
                first_error.get_or_insert_with(|| error.to_string());
                ensure!(count < MAX_DAMAGED, "its {path:.200} is damaged throughout");
            }
        }
    }
    let loss = first_error.map(|first_error| Loss::DamagedRecords {
        path: path.into(),
        count,
        first_error,
    });
    Ok((records, loss))
}

/// Adds the kernel's text of its records, or of the live QPs.
pub fn add_text(bundle: &mut Bundle, path: &str, text: &str, room: &Room) -> Result<()> {
    let mut starts: Vec<_> = memmem::find_iter(text.as_bytes(), RECORD_START)
        .filter(|&at| at == 0 || text.as_bytes()[at - 1] == b'\n')
        .collect();
    starts.push(text.len());

    let (head, mut listing) = (&text[..starts[0]], Listing::default());
    if head.len() <= MAX_RECORD_BYTES {
        snapshot::add_text(&mut listing, head, path, None).with_context(|| path.to_owned())?;
    }
    (bundle.losses).extend(listing.statuses.into_iter().map(Loss::Records));

    let pieces = starts.windows(2).map(|at| &text[at[0]..at[1]]);
    let read = |piece: &str| snapshot::facts_of_text(piece).map(Some);
    let (records, damage) = read_each(path, pieces, read, room)?;
    let stored = records.iter().filter(|facts| facts.id != 0);
    (bundle.held).extend(stored.map(|facts| (facts.id, facts.time_ns)));
    bundle.records.extend(records);

    let whole = damage.is_none();
    bundle.losses.extend(damage);
    if path == format::LIVE {
        let last = text.trim_end().rsplit('\n').next().unwrap_or_default();
        match last.strip_prefix("peeked omitted=") {
            Some("0") => bundle.all_live = whole,
            Some(count) => bundle.losses.push(Loss::LiveOmitted {
                count: count.into(),
            }),
            None => {}
        }
    }
    Ok(())
}

/// Adds a file that `snap watch` wrote.
pub fn add_saved(bundle: &mut Bundle, path: &str, text: &str, room: &Room) -> Result<()> {
    let lines = text.lines().map(|line| line.trim_matches(is_blank));
    let lines = lines.filter(|line| line.starts_with('{') || line.contains(RECORD_FORMAT));
    let (records, damage) = read_each(path, lines, snapshot::facts_of_line, room)?;
    // A saved record does not tell whether its hang ended, and an owner that was busy most often did.
    let is_busy =
        |hang: &Hang| hang.queue == StuckQueue::Completion && hang.owner == RunState::Running;
    let telling = |facts: &Facts| !facts.hang.as_ref().is_some_and(is_busy);
    bundle.saved.extend(records.into_iter().filter(telling));
    bundle.losses.extend(damage);
    Ok(())
}
