// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag prf`.

use anyhow::{bail, Result};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, _json: bool) -> Result<ExitCode> {
    bail!("prf is not implemented")
}
