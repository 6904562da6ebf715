// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap show`.

use super::{filter::Filter, list::Selection, ring};
use crate::{
    analysis::snapshot::{Answer, Peers},
    cmd::args,
    fabric::ping::ask_peer,
    model::snapshot::Record,
    render::{
        snapshot::{account, Reply, Report},
        terminal::{self, warn},
    },
    source::snapshot::{parse_summary, Listing, Module},
};
use anyhow::{bail, Result};
use std::{io::Write, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// The record's ID, from "snap list"
    id: u64,
    /// Also ask the other end's ib_pingd what became of its QP
    #[arg(long)]
    ask_peer: bool,
    /// The vendor OUI that the peer's ib_pingd serves
    #[arg(long, default_value = "0x001405", value_parser = args::oui)]
    #[arg(requires = "ask_peer")]
    oui: u32,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(out: &mut impl Write, args: &Args, json: bool) -> Result<ExitCode> {
    let listing = match args.selection.is_live() {
        true => Module::open()?.read_connection(args.id)?,
        false => args.selection.read()?,
    };
    let record = find(&listing, args.id, &args.selection.filter)?;
    let mut report = Report::new(record, &Peers::new(&listing.records));
    if args.selection.is_live() {
        report = report.live(ring::timeline(&[record]).as_ref());
    }
    // The record is worth showing even if the peer cannot be asked.
    let (reply, error) = match args.ask_peer.then(|| ask(record, args.oui)).transpose() {
        Ok(reply) => (reply, None),
        Err(error) => (Some(Reply::Failed(format!("{error:#}"))), Some(error)),
    };
    write(out, report.with_reply(reply.as_ref()), json)?;
    listing.damage()?;
    match (error, reply) {
        (Some(error), _) => Err(error),
        (None, None | Some(Reply::Answered(_))) => Ok(ExitCode::SUCCESS),
        (None, Some(_)) => Ok(ExitCode::FAILURE),
    }
}

pub fn write(out: &mut impl Write, report: Report, json: bool) -> Result<()> {
    match json {
        true => terminal::json(out, &report.in_full())?,
        false => account(out, &report)?,
    }
    Ok(out.flush()?)
}

fn find<'a>(listing: &'a Listing, id: u64, filter: &Filter) -> Result<&'a Record> {
    let records = listing.records.iter();
    let mut matches = records.filter(|r| r.facts.id == id && filter.admits(&r.facts));
    let Some(record) = matches.next_back() else {
        listing.damage()?;
        bail!("there is no record {id}: \"rdmadiag snap list\" shows those there are");
    };
    // IDs start again when the module is loaded again, and on each host.
    if matches.next().is_some() {
        warn(format!(
            "several records have the ID {id}; this is the last: choose with --boot, --device, \
             --qp or --pid"
        ));
    }
    Ok(record)
}

fn ask(record: &Record, oui: u32) -> Result<Reply> {
    let info = match ask_peer(&record.facts, oui)? {
        Ok(info) if info.enabled => info,
        Ok(_) => return Ok(Reply::Disabled),
        Err(finding) => return Ok(Reply::Unreachable(finding)),
    };
    let summary = parse_summary(&info.facts);
    let answer = Answer::new(&record.facts, info.live, info.recording, summary);
    Ok(Reply::Answered(answer.into()))
}
