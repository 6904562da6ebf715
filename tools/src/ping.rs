// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag ping`: `ibping`'s exchange, and larger probes to ib_pingd's echo QP.
//!
//! A target becomes a [`route`], a [`link`] carries datagrams along that, and a [`session`] sends
//! the requests. [`probe`] puts those together for one target.

mod fabric;
mod like;
mod link;
pub mod output;
pub mod probe;
mod route;
mod session;
mod survey;
mod sweep;
pub mod tally;
mod targets;
mod umad;
mod verbs;
pub mod wire;

use crate::{
    print::{json_line, warn},
    text,
};
use anyhow::{bail, Result};
use route::{Flow, Wish};
use session::{Event, Plan, Stop};
use std::{io, path::PathBuf, process::ExitCode, time::Duration};

pub use like::ask_about;
pub use link::Unreachable;
pub use survey::{survey, Finding};
pub use tally::{Outcome, Times};
pub use targets::gather;
pub use wire::QpInfo;

#[derive(clap::Args)]
pub struct Args {
    /// Requests to send, from 1 to 1000000 [default: until interrupted; 5 with --json, several
    /// targets, --sweep-size or --like]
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

    /// The vendor OUI that the responder serves
    #[arg(short, long, default_value = "0x001405", value_parser = parse_oui)]
    oui: u32,

    /// Find the largest payload that gets there and back, up to the port's MTU
    #[arg(long)]
    sweep_size: bool,

    /// Probe the path of this snapshot's QP, with its addresses, class, flow label and MTU
    #[arg(long, value_name = "SNAPSHOT_ID", conflicts_with_all = [
        "targets", "file", "device", "port", "source", "ipv4", "ipv6", "tclass", "flow_label",
        "sl", "sweep_size",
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

/// Parses a number in decimal, or in hexadecimal after `0x`.
fn number<T: TryFrom<u32>, const MIN: u32, const MAX: u32>(text: &str) -> Result<T, String> {
    let number = text::number(text).filter(|number| (MIN..=MAX).contains(number));
    let number = number.and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("give a number in {MIN}..={MAX}"))
}

pub fn parse_oui(text: &str) -> Result<u32, String> {
    number::<_, 1, 0xff_ffff>(text)
}

impl Args {
    fn is_table(&self) -> bool {
        self.targets.len() > 1 || !self.file.is_empty()
    }

    fn plan(&self, json: bool) -> Plan {
        let brief = json || self.is_table() || self.sweep_size || self.like.is_some();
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

    fn wish(&self) -> Wish {
        Wish {
            device: self.device.clone(),
            port: self.port,
            source: self.source.clone(),
            ipv4: self.ipv4,
            ipv6: self.ipv6,
            flow: Flow {
                traffic_class: self.tclass.unwrap_or(0),
                flow_label: self.flow_label.unwrap_or(0),
                service_level: self.sl.unwrap_or(0),
            },
        }
    }
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let (plan, wish, out) = (args.plan(json), args.wish(), &mut io::stdout().lock());
    let targets = targets::gather(&args.targets, &args.file)?;
    let stop = Stop::on_signals()?;

    let reports = if args.is_table() {
        let reports = probe::all(&targets, &wish, &plan, &stop);
        match json {
            true => json_line(out, &reports)?,
            false => output::table(out, &reports, plan.sweep)?,
        }
        if reports.len() < targets.len() {
            warn(format!(
                "interrupted after {} of {} targets",
                reports.len(),
                targets.len()
            ));
        }
        reports
    } else {
        let show = &mut |host: &str, event: Event| match json || args.quiet {
            true => Ok(()),
            false => output::event(out, host, &event, plan.flood),
        };
        let report = match args.like {
            Some(id) => like::probe(id, &plan, &stop, show)?,
            None => probe::target(&targets[0], &wish, &plan, &stop, show)?,
        };
        match json {
            true => json_line(out, &report)?,
            false => output::summary(out, &report, plan.flood && !args.quiet)?,
        }
        vec![report]
    };

    let mut errors = reports
        .iter()
        .filter(|r| r.summary.outcome == Outcome::Error);
    if let Some(first) = errors.next() {
        let (count, why) = (
            errors.count() + 1,
            first.explanation.as_deref().unwrap_or_default(),
        );
        bail!(
            "{count} of {} targets could not be tried: {why}",
            reports.len()
        );
    }
    let well = reports
        .iter()
        .all(|r| r.summary.outcome == Outcome::Replied);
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

    #[test]
    fn numbers_are_decimal_or_hex() {
        assert_eq!(
            (parse_oui("0x1405"), parse_oui("5125")),
            (Ok(0x1405), Ok(0x1405))
        );
        for bad in ["0", "0x1000000", "-1", "0x", "14:05"] {
            assert!(parse_oui(bad).is_err(), "{bad}");
        }
    }
}
