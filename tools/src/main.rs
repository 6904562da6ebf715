// SPDX-License-Identifier: GPL-2.0

//! The command-line tool of rdmadiag.

use clap::Parser;
use std::process::ExitCode;

fn main() -> ExitCode {
    rdmadiag::cmd::Cli::parse().run()
}
