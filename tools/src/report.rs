// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag report`.

use anyhow::{bail, Result};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, _json: bool) -> Result<ExitCode> {
    bail!("report is not implemented")
}
