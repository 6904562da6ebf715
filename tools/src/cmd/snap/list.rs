// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap list`.

use super::filter::Filter;
use crate::{
    analysis::snapshot::{gaps, Peers},
    model::snapshot::Facts,
    render::{
        snapshot::{gap, table, Report},
        terminal::{self, warn},
    },
    source::snapshot::{read_saved, Listing, Module},
};
use anyhow::Result;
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
    write(
        out,
        &selection.read()?,
        |facts| selection.filter.admits(facts),
        json,
    )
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
    match json {
        true => terminal::json(out, &reports)?,
        false => table(out, &reports)?,
    }
    out.flush()?;
    for each in listing.statuses.iter().flat_map(gaps) {
        warn(gap(&each));
    }
    listing.damage()
}
