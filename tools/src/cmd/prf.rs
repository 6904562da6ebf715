// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag prf`: measures and traces from the text of `/proc/net/sdpprf`.

use crate::{
    analysis::ring::Analysis,
    render::{
        ring::{self as render, Trace, Written},
        terminal,
    },
    source::{
        file,
        ring::{self, Input},
    },
};
use anyhow::{ensure, Context, Result};
use clap::{builder::NonEmptyStringValueParser, Subcommand};
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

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
    #[arg(default_value = ring::RING, value_hint = clap::ValueHint::FilePath)]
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
        Command::Analyze(args) => analyze(args, json)?,
        Command::Export(args) => export(args, json)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn analyze(args: &Analyze, json: bool) -> Result<()> {
    let input = Input::open(&args.source.file)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut intervals = Vec::new();
    let pair = args.from.as_deref().zip(args.to.as_deref());
    let mut analysis = Analysis::new(pair, |interval| {
        if args.per_event && json {
            intervals.push(interval);
        } else if args.per_event {
            render::interval(&mut out, &interval)?;
        }
        Ok(())
    });
    let summary = ring::read(&input, &mut analysis)?;
    let report = analysis.finish(summary);

    if json {
        render::json(&mut out, &report, args.per_event.then_some(&intervals))?;
    } else {
        render::text(&mut out, &report)?;
    }
    // The warnings come last, where a terminal's user sees them.
    let flushed = out.flush();
    render::warn_of_log(&report.summary);
    render::warn_of_measures(&report);
    Ok(flushed?)
}

fn export(args: &Export, json: bool) -> Result<()> {
    let input = Input::open(&args.source.file)?;
    let mut out = io::stdout().lock();
    match &args.output {
        Some(path) if !file::is_standard(path) => {
            let written = save(&input, path)?;
            if json {
                terminal::json(&mut out, &written)?;
            }
        }
        _ => _ = write(&input, out)?,
    }
    Ok(())
}

fn write(input: &Input, out: impl Write) -> Result<Written> {
    let mut trace = Trace::new(out);
    let summary = ring::read(input, &mut trace)?;
    let written = trace.finish(summary)?;
    render::warn_of_log(&written.summary);
    Ok(written)
}

/// Writes to `path`. A file that is there is replaced only by a whole trace.
fn save(input: &Input, path: &Path) -> Result<Written> {
    let name = || file::name(path);
    let mut mode = 0o666;
    if let Ok(old) = fs::metadata(path) {
        ensure!(
            !input.is_same_file(&old),
            "{} is the log itself: choose another output",
            name()
        );
        if !old.is_file() {
            return write(input, File::create(path).with_context(name)?);
        }
        mode = old.permissions().mode() & 0o777;
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let file = tempfile::Builder::new()
        .prefix(".rdmadiag")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(file::folder_of(&path))
        .with_context(name)?;
    let written = write(input, file.as_file())?;
    file.persist(&path)
        .map_err(|failure| failure.error)
        .with_context(name)?;
    Ok(written)
}
