// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag metrics`.

use anyhow::{bail, Result};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, _json: bool) -> Result<ExitCode> {
    bail!("metrics is not implemented")
}
