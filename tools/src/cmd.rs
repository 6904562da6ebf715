// SPDX-License-Identifier: GPL-2.0

//! The commands: their arguments, and which layers each one joins.
//!
//! A command returns success, or failure if the thing that it looked at is unwell. An error stands
//! for a wrong call or missing set-up, and its message names the fix. It may quote anything, since
//! it is escaped here.

mod args;
mod doctor;
mod explain;
mod generate;
mod mad;
mod metrics;
mod ping;
mod prf;
mod report;
mod selftest;
mod snap;

use crate::render::terminal;
use clap::{CommandFactory, Parser, Subcommand};
use std::{
    io::{self, ErrorKind},
    process::ExitCode,
};

/// The exit status for an error, which clap uses too.
const WRONG_CALL: u8 = 2;

/// A flight recorder for RDMA on Linux
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// Print JSON in place of text
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check the path to a host that runs ib_pingd
    Ping(ping::Args),
    /// List and explain the snapshots of queue pairs that ib_qpsnap took
    Snap(snap::Args),
    /// Analyse or export the events of /proc/net/sdpprf
    Prf(prf::Args),
    /// Count MADs by device, port and class, from ib_madstat
    Mad(mad::Args),
    /// Collect a support bundle
    Report(report::Args),
    /// Say what went wrong first and why, on this host or in the bundles of others
    Explain(explain::Args),
    /// Check this host for what would stop or slow a job
    Doctor(doctor::Args),
    /// Give Prometheus metrics, as a file or over HTTP
    Metrics(metrics::Args),
    /// Break loopback connections on a device, and check their snapshots against libibverbs
    Selftest(selftest::Args),
    /// Write the manual pages or a shell's completions
    #[command(hide = true)]
    Generate(generate::Args),
}

/// Whether the reader of our output has gone, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let direct = cause.downcast_ref().map(io::Error::kind);
        let in_json = || cause.downcast_ref::<serde_json::Error>()?.io_error_kind();
        direct.or_else(in_json) == Some(ErrorKind::BrokenPipe)
    })
}

impl Cli {
    /// Runs the command, and tells of any error on standard error.
    pub fn run(&self) -> ExitCode {
        let json = self.json;
        let result = match &self.command {
            Command::Ping(args) => ping::run(args, json),
            Command::Snap(args) => snap::run(args, json),
            Command::Prf(args) => prf::run(args, json),
            Command::Mad(args) => mad::run(args, json),
            Command::Report(args) => report::run(args, json),
            Command::Explain(args) => explain::run(args, json),
            Command::Doctor(args) => doctor::run(args, json),
            Command::Metrics(args) => metrics::run(args, json),
            Command::Selftest(args) => selftest::run(args, json),
            Command::Generate(args) => generate::run(args, &Self::command(), json),
        };
        match result {
            Ok(status) => status,
            Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
            Err(error) => {
                terminal::warn(format!("{error:#}"));
                ExitCode::from(WRONG_CALL)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn closed_pipe_is_found_under_context_and_in_json() {
        let closed = || io::Error::from(ErrorKind::BrokenPipe);
        assert!(is_closed_pipe(&anyhow::Error::new(closed()).context("x")));
        assert!(is_closed_pipe(&serde_json::Error::io(closed()).into()));
        assert!(!is_closed_pipe(&io::Error::other("x").into()));
    }
}
