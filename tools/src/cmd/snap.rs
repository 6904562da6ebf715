// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap`: the records of ib_qpsnap, and what they mean.

mod filter;
mod list;
mod ring;
mod show;
mod take;
mod watch;

use crate::{
    render::{history, snapshot as render},
    source::{self, snapshot::Module},
};
use anyhow::Result;
use clap::Subcommand;
use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the records, oldest first, each with its cause
    List(list::Selection),
    /// Explain one record: the verdict, the evidence and what to check next
    Show(show::Args),
    /// Take a snapshot of live queue pairs, to see why they hang
    Take(take::Args),
    /// Print new records as they come, until interrupted
    Watch(watch::Args),
    /// List what broke no queue pair: refused verbs, exits, rising counters, silent peers and links
    History,
    /// Show which processes hold how many queue pairs, and how much pinned memory
    Owners,
    /// Forget every record, the history, and the counts of lost ones
    Clear,
    /// Show the level, what can be seen on each device, and what has been lost
    Status,
    /// Set what is recorded: 0 nothing, 1 failures, 2 also every QP at destroy
    Level {
        #[arg(value_parser = clap::value_parser!(u8).range(0..=2))]
        level: u8,
    },
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout().lock());
    match &args.command {
        Command::List(selection) => list::run(out, selection, json)?,
        Command::Show(args) => return show::run(out, args, json),
        Command::Take(args) => take::run(out, args, json)?,
        Command::Watch(args) => watch::run(out, args, json)?,
        Command::History => history::list(out, &source::history::read()?, json)?,
        Command::Owners => history::owners(out, &source::history::read()?, json)?,
        Command::Clear => {
            let mut module = Module::open()?;
            let devices = module.status()?.devices;
            module.clear()?;
            render::cleared(out, devices.iter().map(|d| d.records).sum(), json)?;
        }
        Command::Status => render::status(out, &Module::open()?.status()?, json)?,
        Command::Level { level } => {
            let mut module = Module::open()?;
            module.set_level(*level)?;
            render::status(out, &module.status()?, json)?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
