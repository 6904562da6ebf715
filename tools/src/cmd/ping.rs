// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag ping`: checks the paths to hosts that run ib_pingd.

use super::args::{self, number};
use crate::{
    analysis::ping::{judge, Report},
    fabric::{ping, Plan, Selector, Stop},
    model::ping::{Flow, Outcome},
    render::{
        self,
        terminal::{json_line, warn},
    },
    source::{snapshot::Module, targets, text},
};
use anyhow::{bail, ensure, Context, Result};
use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

#[derive(clap::Args)]
pub struct Args {
    /// Requests to send, from 1 to 1000000 [default: until interrupted; 5 with --json, several
    /// targets, a sweep or --like]
    #[arg(short, long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    count: Option<u64>,

    /// Time between requests, from 0.001 to 3600 [default: 0.2; 1 if there is no count]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    interval: Option<Duration>,

    /// Time to wait for each reply, from 0.001 to 3600
    // The host may need a second to find its neighbour before its first reply.
    #[arg(short = 'W', long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    #[arg(visible_alias = "timeout")]
    wait: Duration,

    /// Stop sending after this long, from 0.001 to 3600
    #[arg(short = 'w', long, value_name = "SECONDS", value_parser = seconds)]
    deadline: Option<Duration>,

    /// Send each request as soon as the last is answered, and at least every 10 ms
    #[arg(short, long, conflicts_with = "interval")]
    flood: bool,

    /// Print only the summary
    #[arg(short, long)]
    quiet: bool,

    /// Use only this RDMA device
    #[arg(short, long)]
    device: Option<String>,

    /// Use only this port
    #[arg(short = 'P', long, value_name = "N", value_parser = number::<u8, 1, 255>)]
    port: Option<u8>,

    /// Send from this address or GID, and not from the route's
    #[arg(short = 'I', long)]
    source: Option<String>,

    /// Use only IPv4
    #[arg(short = '4', conflicts_with = "ipv6")]
    ipv4: bool,

    /// Use only IPv6
    #[arg(short = '6')]
    ipv6: bool,

    /// Traffic class, from 0 to 255: four times the DSCP, plus the ECN bits
    #[arg(short = 'Q', long, value_name = "N", value_parser = number::<u8, 0, 255>)]
    tclass: Option<u8>,

    /// Flow label, from 0 to 0xfffff
    #[arg(short = 'F', long, value_name = "N", value_parser = number::<u32, 0, 0xf_ffff>)]
    flow_label: Option<u32>,

    /// Service level, from 0 to 15
    #[arg(long, value_name = "N", value_parser = number::<u8, 0, 15>)]
    sl: Option<u8>,

    /// Send in the partition of this P_Key [default: the path record's, or the port's first]
    #[arg(long, value_name = "P_KEY", value_parser = pkey)]
    pkey: Option<u16>,

    /// The vendor OUI that the responder serves
    #[arg(short, long, default_value = "0x001405", value_parser = args::oui)]
    oui: u32,

    /// Find the largest payload that gets there and back, up to the port's MTU
    #[arg(long)]
    sweep_size: bool,

    /// Find which of the usual traffic classes get there and back, on RoCE
    #[arg(long, conflicts_with_all = ["file", "sweep_size"])]
    sweep_class: bool,

    /// Probe the path of this snapshot's QP, with its addresses, partition, class, flow label and MTU
    #[arg(long, value_name = "SNAPSHOT_ID", conflicts_with_all = [
        "targets", "file", "device", "port", "source", "ipv4", "ipv6", "tclass", "flow_label",
        "sl", "pkey", "sweep_size", "sweep_class",
    ])]
    like: Option<u64>,

    /// Read targets from this file, one a line; "-" is standard input
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,

    /// An IP address (a link-local one with %INTERFACE), a host name, a GID or a LID
    #[arg(value_name = "TARGET", required_unless_present_any = ["file", "like"])]
    targets: Vec<String>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|s| (0.001..=3600.0).contains(s));
    let duration = seconds.map(Duration::from_secs_f64);
    duration.ok_or("give a number of seconds from 0.001 to 3600")
}

fn pkey(text: &str) -> Result<u16, &'static str> {
    let pkey = text::number(text).and_then(|number| u16::try_from(number).ok());
    pkey.filter(|pkey| pkey & 0x7fff != 0)
        .ok_or("give a P_Key from 0x0001 to 0xffff, other than 0x8000")
}

impl Args {
    fn is_table(&self) -> bool {
        self.targets.len() > 1 || !self.file.is_empty()
    }

    fn plan(&self, json: bool) -> Plan {
        let brief =
            json || self.is_table() || self.sweep_size || self.sweep_class || self.like.is_some();
        let count = self
            .count
            .or((brief && self.deadline.is_none()).then_some(5));
        let usual = match count {
            _ if self.flood => 10,
            Some(_) => 200,
            None => 1000,
        };
        Plan {
            count,
            interval: self.interval.unwrap_or(Duration::from_millis(usual)),
            wait: self.wait,
            deadline: self.deadline,
            flood: self.flood,
            oui: self.oui,
            sweep: self.sweep_size,
        }
    }

    fn selector(&self) -> Selector {
        Selector {
            device: self.device.clone(),
            port: self.port,
            source: self.source.clone(),
            ipv4: self.ipv4,
            ipv6: self.ipv6,
            pkey: self.pkey,
            flow: Flow {
                traffic_class: self.tclass.unwrap_or(0),
                flow_label: self.flow_label.unwrap_or(0),
                service_level: self.sl.unwrap_or(0),
            },
        }
    }
}

/// Returns the targets of the arguments and the files, and warns of each line that is passed over.
pub fn gather(arguments: &[String], files: &[PathBuf]) -> Result<Vec<String>> {
    targets::gather(arguments, files, |file, line| {
        warn(render::ping::title(file, line))
    })
}

fn run_table(
    out: &mut impl Write,
    args: &Args,
    targets: &[String],
    stop: &Stop,
    json: bool,
) -> Result<Vec<Report>> {
    let probes = ping::targets(targets, &args.selector(), &args.plan(json), stop);
    let reports = Vec::from_iter(probes.into_iter().map(judge));
    if json {
        let objects = reports
            .iter()
            .map(|report| render::ping::json(report, args.sweep_size));
        json_line(out, &Vec::from_iter(objects))?;
    } else {
        render::ping::table(out, &reports, args.sweep_size)?;
    }
    if reports.len() < targets.len() {
        warn(render::ping::interrupted(reports.len(), targets.len()));
    }
    Ok(reports)
}

fn run_one(out: &mut impl Write, args: &Args, stop: &Stop, json: bool) -> Result<Report> {
    let plan = args.plan(json);
    let show = &mut |host, event| match json || args.quiet {
        true => Ok(()),
        false => render::ping::event(out, host, &event, args.flood),
    };
    let report = judge(match args.like {
        Some(id) => {
            let listing = Module::open()?.read_after(id.saturating_sub(1))?;
            let record = listing.records.iter().find(|record| record.facts.id == id);
            let record = record.with_context(|| {
                format!("there is no record {id}: \"rdmadiag snap list\" shows those there are")
            })?;
            ping::like(&record.facts, &plan, stop, show)?
        }
        None => {
            let (name, selector) = (&args.targets[0], args.selector());
            let mut probe = ping::target(name, &selector, &plan, stop, show)?;
            if args.sweep_class && probe.cut_short.is_none() {
                let roce = probe.path.as_ref().is_some_and(|path| path.lid.is_none());
                ensure!(
                    roce,
                    "--sweep-class is for RoCE; on InfiniBand, try each --sl"
                );
                probe.classes = ping::classes(name, &selector, &plan, stop);
            }
            probe
        }
    });
    match json {
        true => json_line(out, &render::ping::json(&report, args.sweep_size))?,
        false => render::ping::summary(out, &report, args.flood && !args.quiet)?,
    }
    Ok(report)
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    ensure!(
        !(args.sweep_class && args.is_table()),
        "--sweep-class takes one target"
    );
    let targets = gather(&args.targets, &args.file)?;
    let (stop, out) = (Stop::on_signals()?, &mut io::stdout().lock());
    let reports = match args.is_table() {
        true => run_table(out, args, &targets, &stop, json)?,
        false => vec![run_one(out, args, &stop, json)?],
    };

    let mut errors = reports.iter().filter_map(Report::error);
    if let Some(first) = errors.next() {
        let (count, total) = (errors.count() + 1, reports.len());
        bail!("{count} of {total} targets could not be tried: {first}");
    }
    let well = reports.iter().all(|r| r.outcome == Outcome::Replied);
    Ok(match well && reports.len() >= targets.len() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_are_bounded() {
        assert_eq!(seconds("0.001"), Ok(Duration::from_millis(1)));
        assert_eq!(seconds("3600"), Ok(Duration::from_secs(3600)));
        for bad in ["0", "-1", "3601", "nan", "inf", "", "1s"] {
            assert!(seconds(bad).is_err(), "{bad}");
        }
    }
}
