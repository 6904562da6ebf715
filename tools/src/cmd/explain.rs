// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag explain`: what failed first, from the bundles of one or more hosts.

use crate::{
    analysis::cluster,
    render::{
        self,
        terminal::{printable, warn},
    },
    source::bundle,
};
use anyhow::{bail, Result};
use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

#[derive(clap::Args)]
pub struct Args {
    /// Show every finding in full, and not only the first twenty
    #[arg(short, long)]
    all: bool,

    /// Files from "rdmadiag report"; "-" is standard input
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let (mut bundles, mut refusals) = (Vec::new(), Vec::new());
    for result in bundle::load_all(&args.bundles)? {
        match result {
            Ok(bundle) => bundles.push(bundle),
            // The message may quote the bundle.
            Err(error) => refusals.push(printable(&format!("{error:#}"))),
        }
    }

    let mut status = ExitCode::SUCCESS;
    if !bundles.is_empty() {
        let (hosts, repeats) = cluster::gather(bundles);
        repeats.iter().map(render::cluster::repeat).for_each(warn);
        let explanation = cluster::explain(&hosts);
        let out = &mut BufWriter::new(io::stdout().lock());
        match json {
            true => render::cluster::json(out, &explanation, &refusals)?,
            false => render::cluster::text(out, &explanation, args.all)?,
        }
        out.flush()?;
        if !explanation.findings.is_empty() {
            status = ExitCode::FAILURE;
        }
    }
    match refusals.as_slice() {
        [] => Ok(status),
        [only] => bail!("{only}"),
        all => {
            all.iter().for_each(warn);
            bail!(
                "{} of {} bundles were refused",
                all.len(),
                args.bundles.len()
            )
        }
    }
}
