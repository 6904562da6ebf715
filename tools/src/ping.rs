// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag ping`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// An IP address or a host name
    target: String,
}

pub fn run(args: &Args, _json: bool) -> anyhow::Result<ExitCode> {
    let target = crate::text::printable(&args.target);
    anyhow::bail!("cannot ping {target}: this build has no transport")
}
