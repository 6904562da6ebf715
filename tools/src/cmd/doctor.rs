// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag doctor`: what on this host would stop or slow a job.

use crate::{
    analysis::doctor::{examine, Status},
    render::doctor as render,
    source::survey::survey,
};
use anyhow::Result;
use std::{io, path::Path, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// Also show the checks that passed, with the GID index to choose
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let survey = survey(Path::new("/"));
    let (outcomes, out) = (examine(&survey), &mut io::stdout().lock());
    match json {
        true => render::json(out, &outcomes)?,
        false => render::text(out, &outcomes, args.all)?,
    }
    let unwell = outcomes.iter().any(|one| one.class().1 <= Status::Warn);
    Ok(ExitCode::from(u8::from(unwell)))
}
