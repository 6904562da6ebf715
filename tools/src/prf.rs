// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag prf`: measures and traces from the text of `/proc/net/sdpprf`.

mod analysis;
pub mod entry;
mod export;
mod input;
mod line;
mod log;
mod message;
mod output;
mod paste;
mod stats;
mod tracks;

use crate::file;
use anyhow::Result;
use clap::{builder::NonEmptyStringValueParser, Subcommand};
use input::Input;
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure the times between events
    #[command(alias = "analyse")]
    Analyze(Analyze),
    /// Write a trace that Perfetto opens, with a track for each QP
    Export(Export),
}

#[derive(clap::Args)]
struct Source {
    /// A saved or pasted log, or - for standard input
    #[arg(default_value = entry::RING, value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
}

#[derive(clap::Args)]
struct Analyze {
    #[command(flatten)]
    source: Source,

    /// Also print each send and post interval, as SDP's perf.pl did
    #[arg(long)]
    per_event: bool,

    /// Also measure from each event whose message contains TEXT
    #[arg(long, value_name = "TEXT", requires = "to", allow_hyphen_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    from: Option<String>,

    /// End that measure at the next event of the same buffer whose message contains TEXT
    #[arg(
        long,
        value_name = "TEXT",
        requires = "from",
        allow_hyphen_values = true
    )]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    to: Option<String>,
}

#[derive(clap::Args)]
struct Export {
    #[command(flatten)]
    source: Source,

    /// Write the trace to FILE in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    match &args.command {
        Command::Analyze(args) => {
            let pair = args.from.as_deref().zip(args.to.as_deref());
            output::analyze(Input::open(&args.source.file)?, pair, args.per_event, json)?;
        }
        Command::Export(args) => {
            let output = args
                .output
                .as_deref()
                .filter(|path| !file::is_standard(path));
            export::export(Input::open(&args.source.file)?, output, json)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
