// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag selftest`: checks the recorder against libibverbs on one device.

use super::args::number;
use crate::{
    analysis::selftest::{self, Report, Verdict},
    fabric::selftest::{run as run_cases, Loopback},
    model::selftest::Case,
    render,
    source::{
        selftest::{kernel_release, require_no_pending_freeze},
        snapshot::Module,
    },
};
use anyhow::{anyhow, Result};
use std::{io, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// Use this port [default: the first that is active]
    #[arg(long, value_name = "N", value_parser = number::<u8, 1, 255>)]
    port: Option<u8>,

    /// Use this GID [default: on RoCE, one of version 2 and IPv4 if there is one; on InfiniBand,
    /// none]
    #[arg(long, value_name = "N", value_parser = number::<u8, 0, 255>)]
    gid_index: Option<u8>,

    /// An InfiniBand or RoCE device
    #[arg(value_name = "DEV")]
    device: String,
}

fn exit_code(report: &Report) -> ExitCode {
    match report.count(Verdict::Mismatch) {
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let (mut module, cases) = (Module::open()?, Case::all());
    let loopback = Loopback::open(&args.device, args.port, args.gid_index)?;
    let status = module.status()?;
    let recorder = selftest::admit(&args.device, &status, &cases)
        .map_err(|obstacle| anyhow!(render::selftest::obstacle(&args.device, &obstacle)))?;
    require_no_pending_freeze()?;

    let trials = run_cases(&loopback, &cases)?;
    let last = module.read_after(status.last_id)?;
    last.damage()?;

    let missed = last.statuses.last().map_or(0, |last| last.missed_probes);
    let report = Report {
        adapter: &loopback.adapter,
        kernel: kernel_release(),
        recorder,
        missed_probes: missed.saturating_sub(status.missed_probes),
        rows: selftest::judge(&trials, &args.device, &last.records),
    };
    render::selftest::write(&mut io::stdout().lock(), &report, json)?;
    Ok(exit_code(&report))
}
