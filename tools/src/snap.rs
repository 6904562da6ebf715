// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap`: the records of ib_qpsnap, and what they mean.

pub mod diagnosis;
pub mod evidence;
pub mod facts;
mod filter;
pub mod kernel;
pub mod listing;
pub mod output;
pub mod parse;
pub mod peer;
pub mod saved;
pub mod timeline;
pub mod units;
mod watch;

use crate::print::{self, warn};
use anyhow::{bail, Result};
use clap::Subcommand;
use facts::{Class, Record};
use filter::Filter;
use kernel::Module;
use listing::Listing;
use output::Report;
use peer::Answer;
use serde_json::json;
use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};
use timeline::Timeline;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the records, oldest first, each with its cause
    List(Selection),
    /// Explain one record: the verdict, the evidence and what to check next
    Show {
        /// The record's ID, from "snap list"
        id: u64,
        /// Also ask the other end's ib_pingd what became of its QP
        #[arg(long)]
        ask_peer: bool,
        /// The vendor OUI that the peer's ib_pingd serves
        #[arg(long, default_value = "0x001405", value_parser = crate::ping::parse_oui)]
        #[arg(requires = "ask_peer")]
        oui: u32,
        #[command(flatten)]
        selection: Selection,
    },
    /// Take a snapshot of live queue pairs, to see why they hang
    Take {
        /// Take every queue pair, of DEV or of all devices
        #[arg(long, conflicts_with = "qpn")]
        all: bool,
        #[arg(value_name = "DEV", required_unless_present = "all")]
        device: Option<String>,
        #[arg(required_unless_present = "all", value_parser = filter::parse_qpn)]
        qpn: Option<u32>,
    },
    /// Print new records as they come, until interrupted
    Watch(watch::Args),
    /// Forget every record, and the counts of lost ones
    Clear,
    /// Show the level, what can be seen on each device, and what has been lost
    Status,
    /// Set what is recorded: 0 nothing, 1 failures, 2 also every QP at destroy
    Level {
        #[arg(value_parser = clap::value_parser!(u8).range(0..=2))]
        level: u8,
    },
}

/// Which records to look at.
#[derive(clap::Args)]
struct Selection {
    /// Read saved records in place of the kernel's; "-" is standard input
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

impl Selection {
    fn read(&self) -> Result<Listing> {
        match self.file.as_slice() {
            [] => Module::open()?.read(),
            files => saved::read(files),
        }
    }
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout().lock());
    match &args.command {
        Command::List(selection) => {
            let listing = selection.read()?;
            let wanted = listing
                .records
                .iter()
                .filter(|r| selection.filter.admits(&r.facts));
            list(out, &listing, wanted, json)?;
            finish(out, &listing)?;
        }
        Command::Show {
            id,
            ask_peer,
            oui,
            selection,
        } => {
            let listing = selection.read()?;
            let record = find(&listing, *id, &selection.filter)?;
            let timeline = selection.file.is_empty().then(Timeline::read);
            let (answer, asked) = ask_peer.then(|| Answer::get(record, *oui)).unzip();
            let report = Report::new(record, &listing.peers()).in_full(timeline.as_ref());
            show(out, &report.with_answer(answer.as_ref()), json)?;
            out.flush()?;
            listing.damage()?;
            asked.transpose()?;
            if answer.is_some_and(|answer| !answer.is_answered()) {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Take { device, qpn, .. } => take(out, device.as_deref(), *qpn, json)?,
        Command::Watch(args) => watch::run(out, args, json)?,
        Command::Clear => {
            let mut module = Module::open()?;
            let cleared = module
                .status()?
                .devices
                .iter()
                .map(|d| d.records)
                .sum::<u64>();
            module.clear()?;
            match json {
                true => print::json(out, &json!({ "cleared": cleared }))?,
                false => writeln!(out, "Cleared {}.", units::count(cleared, "record"))?,
            }
        }
        Command::Status => output::status(out, &Module::open()?.status()?, json)?,
        Command::Level { level } => {
            let mut module = Module::open()?;
            module.set_level(*level)?;
            output::status(out, &module.status()?, json)?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn list<'a>(
    out: &mut impl Write,
    listing: &'a Listing,
    records: impl Iterator<Item = &'a Record>,
    json: bool,
) -> Result<()> {
    let peers = listing.peers();
    let reports: Vec<_> = records.map(|record| Report::new(record, &peers)).collect();
    match json {
        true => print::json(out, &reports),
        false => Ok(output::table(out, &reports)?),
    }
}

fn show(out: &mut impl Write, report: &Report, json: bool) -> Result<()> {
    match json {
        true => print::json(out, report),
        false => Ok(output::account(out, report)?),
    }
}

/// Ends a list with what is missing from it. That goes to standard error, so JSON stays whole.
fn finish(out: &mut impl Write, listing: &Listing) -> Result<()> {
    out.flush()?;
    listing
        .statuses
        .iter()
        .flat_map(|status| status.gaps())
        .for_each(warn);
    listing.damage()
}

fn find<'a>(listing: &'a Listing, id: u64, filter: &Filter) -> Result<&'a Record> {
    let mut matches = listing
        .records
        .iter()
        .filter(|r| r.facts.id == id && filter.admits(&r.facts));
    let Some(record) = matches.next_back() else {
        listing.damage()?;
        bail!("there is no record {id}: \"rdmadiag snap list\" shows those there are");
    };
    // IDs start again when the module is loaded again, and on each host.
    if matches.next().is_some() {
        warn(format!(
            "several records have the ID {id}; this is the last: choose with --boot, --device, --qp or --pid"
        ));
    }
    Ok(record)
}

fn take(out: &mut impl Write, device: Option<&str>, qpn: Option<u32>, json: bool) -> Result<()> {
    let listing = Module::open()?.take(device, qpn)?;
    // Failures, and what others took, can have come in between.
    let mut taken = listing.records.iter().filter(|record| {
        let facts = &record.facts;
        facts.class == Class::Manual
            && device.is_none_or(|device| facts.device == device)
            && qpn.is_none_or(|qpn| facts.qpn == qpn)
    });
    if qpn.is_none() {
        list(out, &listing, taken, json)?;
        return finish(out, &listing);
    }
    let Some(record) = taken.next() else {
        bail!("the snapshot was cleared before it could be read");
    };
    // Each port has a QP 1 of its own.
    for other in taken {
        warn(format!(
            "record {} is of a QP with that number too",
            other.facts.id
        ));
    }
    let report = Report::new(record, &listing.peers());
    show(out, &report.in_full(Some(&Timeline::read())), json)
}
