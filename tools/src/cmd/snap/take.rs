// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap take`.

use super::{filter::parse_qpn, list, ring, show};
use crate::{
    analysis::snapshot::Peers,
    model::snapshot::{Class, Facts},
    render::{snapshot::Report, terminal::warn},
    source::snapshot::Module,
};
use anyhow::{Context, Result};
use std::io::Write;

#[derive(clap::Args)]
pub struct Args {
    /// Take every queue pair, of DEV or of all devices
    #[arg(long, conflicts_with = "qpn")]
    all: bool,
    #[arg(value_name = "DEV", required_unless_present = "all")]
    device: Option<String>,
    #[arg(required_unless_present = "all", value_parser = parse_qpn)]
    qpn: Option<u32>,
}

pub fn run(out: &mut impl Write, args: &Args, json: bool) -> Result<()> {
    let (device, qpn) = (args.device.as_deref(), args.qpn);
    let listing = Module::open()?.take(device, qpn)?;
    listing.warnings.iter().for_each(warn);
    // Failures, and what others took, can have come in between.
    let is_ours = |facts: &Facts| {
        facts.class == Class::Manual
            && device.is_none_or(|device| facts.device == device)
            && qpn.is_none_or(|qpn| facts.qpn == qpn)
    };
    if qpn.is_none() {
        return list::write(out, &listing, is_ours, json);
    }
    let mut taken = listing
        .records
        .iter()
        .filter(|record| is_ours(&record.facts));
    let record = (taken.next()).context("the snapshot was cleared before it could be read")?;
    // Each port has a QP 1 of its own.
    for id in taken.map(|other| other.facts.id) {
        warn(format!("record {id} is of a QP with that number too"));
    }
    let report = Report::new(record, &Peers::new(&listing.records));
    show::write(out, report.live(ring::timeline(&[record]).as_ref()), json)
}
