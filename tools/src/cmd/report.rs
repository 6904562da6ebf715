// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag report`: one host's RDMA state in one file.

use super::args;
use crate::{
    model::bundle::collected::{Collected, Options},
    render::bundle::{self, Destination},
    source::host,
};
use anyhow::Result;
use std::{io, path::PathBuf, process::ExitCode, time::Duration};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the bundle; "-" is standard output [default: rdmadiag-HOST-TIME.tar.gz]
    #[arg(short, long, value_name = "FILE.tar.gz")]
    output: Option<PathBuf>,

    /// Keep memory keys and the drivers' raw contexts, which give access to memory
    #[arg(long)]
    keys: bool,

    /// Time for each command or file, from 1 to 3600; the whole report gets ten times that
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,

    /// Mark the bundle as that of this Slurm job or pod, so that explain looks only at that
    #[arg(long, value_name = "ID", value_parser = args::job)]
    job: Option<String>,

    /// Be the child that reads files
    #[arg(long, hide = true)]
    reader: bool,
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    if args.reader {
        return Ok(host::serve_reads().map(|()| ExitCode::SUCCESS)?);
    }
    let options = Options {
        keep_keys: args.keys,
        timeout: Duration::from_secs(args.timeout),
        brief: false,
    };
    let origin = host::origin();
    let name = bundle::name(&origin);
    let path = (args.output.clone()).unwrap_or_else(|| format!("{name}.tar.gz").into());
    let destination = Destination::check(&path)?;

    let Collected { attempts, files } = host::collect(options, bundle::gid_table)?;
    let mut manifest = bundle::manifest(origin, options, attempts);
    manifest.job.clone_from(&args.job);
    destination.write(&name, &manifest, &files)?;

    let shown = path.to_string_lossy();
    match destination {
        Destination::Stdout => bundle::summary(&mut io::stderr(), &shown, &manifest, json)?,
        Destination::File(_) => bundle::summary(&mut io::stdout(), &shown, &manifest, json)?,
    }
    Ok(ExitCode::SUCCESS)
}
