// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap list`.

use super::filter::Filter;
use crate::{
    analysis::snapshot::{gaps, Peers},
    model::snapshot::{Facts, Record},
    render::{
        snapshot::{gap, Report, Table},
        terminal::{self, warn},
        words::optional,
    },
    source::snapshot::{add_saved, read_saved, Listing, Merged, Module},
};
use anyhow::Result;
use serde::{Serialize, Serializer};
use std::{io::Write, path::PathBuf};

/// Which records to look at.
#[derive(clap::Args)]
pub struct Selection {
    /// Read saved records in place of the kernel's; "-" is standard input
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,
    #[command(flatten)]
    pub filter: Filter,
}

impl Selection {
    /// Whether the records are the kernel's.
    pub fn is_live(&self) -> bool {
        self.file.is_empty()
    }

    /// Reads all the records, since one that the filter leaves out may be another's peer.
    pub fn read(&self) -> Result<Listing> {
        let listing = match self.is_live() {
            true => Module::open()?.read()?,
            false => read_saved(&self.file)?,
        };
        listing.warnings.iter().for_each(warn);
        Ok(listing)
    }
}

pub fn run(out: &mut impl Write, selection: &Selection, json: bool) -> Result<()> {
    let wanted = |facts: &Facts| selection.filter.admits(facts);
    match selection.is_live() {
        true => write(out, &selection.read()?, wanted, json),
        false => write_saved(out, &selection.file, wanted, json),
    }
}

/// A saved record, with those that may be of its other end.
struct Row<'a> {
    record: Record,
    origin: &'a str,
    near: Vec<Record>,
}

impl Row<'_> {
    fn report(&self) -> Report {
        Report::new(&self.record, &Peers::new(&self.near))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.report().serialize(serializer)
    }
}

/// Files may be large, so only one row is unpacked at a time.
fn write_saved(
    out: &mut impl Write,
    files: &[PathBuf],
    wanted: impl Fn(&Facts) -> bool,
    json: bool,
) -> Result<()> {
    let mut merged = Merged::new(Peers::key);
    add_saved(files, &mut merged)?;
    merged.rest.warnings.iter().for_each(warn);
    let row = |index| -> Result<_> {
        let (record, origin) = merged.get(index)?;
        if !wanted(&record.facts) {
            return Ok(None);
        }
        let key = Peers::other_key(&record.facts);
        let near = key.map_or(Ok(Vec::new()), |key| merged.around(index, key))?;
        Ok(Some(Row {
            record,
            origin,
            near,
        }))
    };
    let rows = (0..merged.count()).filter_map(|index| row(index).transpose());
    if json {
        terminal::json_list(out, rows)?;
    } else {
        let mut table = Table::new(merged.origins());
        for row in rows {
            let row = row?;
            table.add(out, row.origin, &row.report())?;
        }
        table.end(out)?;
    }
    finish(out, &merged.rest, merged.has_several_origins())
}

/// Lists the wanted records. What is missing goes to standard error, so that JSON stays whole.
pub fn write(
    out: &mut impl Write,
    listing: &Listing,
    wanted: impl Fn(&Facts) -> bool,
    json: bool,
) -> Result<()> {
    let peers = Peers::new(&listing.records);
    let records = listing
        .records
        .iter()
        .filter(|record| wanted(&record.facts));
    let reports = Vec::from_iter(records.map(|record| Report::new(record, &peers)));
    if json {
        terminal::json(out, &reports)?;
    } else {
        let mut table = Table::new(&[]);
        (reports.iter()).try_for_each(|report| table.add(out, "", report))?;
        table.end(out)?;
    }
    finish(out, listing, false)
}

fn finish(out: &mut impl Write, listing: &Listing, with_hosts: bool) -> Result<()> {
    out.flush()?;
    for status in &listing.statuses {
        let host = optional("", status.host.as_ref().filter(|_| with_hosts), ": ");
        (gaps(status).iter()).for_each(|each| warn(format!("{host}{}", gap(each))));
    }
    listing.damage()
}
