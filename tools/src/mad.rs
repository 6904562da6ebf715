// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag mad`: the counts of ib_madstat.

pub mod class;
pub mod kernel;
pub mod view;

use crate::{
    print::{self, warn},
    snap::units,
};
use anyhow::{ensure, Result};
use kernel::Sample;
use serde::Serialize;
use serde_json::json;
use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

const FILTERS: [&str; 3] = ["device", "port", "class"];

#[derive(clap::Args)]
pub struct Args {
    /// Only this device
    #[arg(short, long, value_name = "DEV")]
    device: Option<String>,
    /// Only ports of this number
    #[arg(short, long)]
    port: Option<u32>,
    /// Only this class: a number, or a name such as cm, sa or perf
    #[arg(long, value_parser = class::parse)]
    class: Option<u8>,
    /// Show rates again and again, every second or at this interval
    #[arg(short, long, value_name = "INTERVAL", num_args = 0..=1, default_missing_value = "1",
        value_parser = parse_interval)]
    watch: Option<Duration>,
    /// Stop after this many intervals
    #[arg(short, long, value_name = "N", requires = "watch",
        value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Show the 10 or N processes that write the most MADs
    #[arg(short, long, value_name = "N", num_args = 0..=1, default_missing_value = "10",
        group = "view", conflicts_with_all = FILTERS)]
    top: Option<usize>,
    /// Add up the processes of one name, to find a script that starts many
    #[arg(long, requires = "top")]
    by_name: bool,
    /// Show umad's reads and writes as the kernel's samples/bpf/ibumad does
    #[arg(long, group = "view")]
    ibumad: bool,
    /// Show the ports that are counted, and what has been missed
    #[arg(long, group = "view", conflicts_with = "watch", conflicts_with_all = FILTERS)]
    status: bool,
    /// Set every count to zero
    #[arg(long, group = "view", conflicts_with = "watch", conflicts_with_all = FILTERS)]
    reset: bool,
}

/// Reads seconds, or a time with its unit.
pub fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|s| Duration::try_from_secs_f64(s).ok());
    let range = Duration::from_millis(100)..=Duration::from_secs(86_400);
    let interval = seconds.or_else(|| humantime::parse_duration(text).ok());
    interval
        .filter(|interval| range.contains(interval))
        .ok_or("give seconds, or a time such as 500ms or 5m, from 0.1 s to a day")
}

impl Args {
    fn admits(&self, device: &str, port: u32) -> bool {
        self.device.as_ref().is_none_or(|wanted| wanted == device)
            && self.port.is_none_or(|wanted| wanted == port)
    }

    fn json(&self, out: &mut impl Write, value: &impl Serialize) -> Result<()> {
        match self.watch {
            Some(_) => print::json_line(out, value),
            None => print::json(out, value),
        }
    }

    fn show(
        &self,
        out: &mut impl Write,
        now: &Sample,
        before: Option<&Sample>,
        json: bool,
    ) -> Result<()> {
        if let Some(most) = self.top {
            let mut writers = view::writers(now, before, self.by_name);
            writers.truncate(most);
            return match json {
                true => self.json(out, &writers),
                false => Ok(view::writer_table(out, &writers)?),
            };
        }
        let mut rows = view::rows(now, before);
        rows.retain(|view::Rated { totals, .. }| {
            self.admits(&totals.device, totals.port)
                && self.class.is_none_or(|class| class == totals.class)
        });
        match (json, self.ibumad) {
            (true, _) => self.json(out, &rows),
            (_, true) => Ok(view::ibumad(out, &rows)?),
            _ => Ok(view::row_table(out, &rows)?),
        }
    }

    fn follow(
        &self,
        out: &mut impl Write,
        mut before: Sample,
        interval: Duration,
        json: bool,
    ) -> Result<()> {
        let mut told = Vec::new();
        for _ in 0..self.count.unwrap_or(u64::MAX) {
            thread::sleep(interval);
            let now = Sample::read()?;
            if !json && !self.ibumad {
                let wall = SystemTime::now().duration_since(UNIX_EPOCH)?;
                writeln!(out, "\n{}", units::time(wall.as_nanos() as u64))?;
            }
            self.show(out, &now, Some(&before), json)?;
            out.flush()?;
            let gaps = now.status.gaps();
            gaps.iter()
                .filter(|gap| !told.contains(*gap))
                .for_each(warn);
            (before, told) = (now, gaps);
        }
        Ok(())
    }
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout().lock());
    if args.reset {
        kernel::reset()?;
    }
    let sample = Sample::read()?;
    ensure!(
        (args.device.is_none() && args.port.is_none())
            || sample
                .ports
                .iter()
                .any(|port| args.admits(&port.device, port.port)),
        "no such port is counted: rdmadiag mad --status lists those that are (iWARP has no MADs)"
    );
    if let Some(interval) = args.watch {
        return args
            .follow(out, sample, interval, json)
            .map(|()| ExitCode::SUCCESS);
    }
    match (args.reset, args.status, json) {
        (true, _, true) => print::json(out, &json!({ "reset": true }))?,
        (true, _, false) => writeln!(out, "The counts are reset.")?,
        (_, true, true) => {
            let mut status = json!(sample.status);
            status["ports"] = json!(sample.ports);
            print::json(out, &status)?;
        }
        (_, true, false) => view::status(out, &sample)?,
        _ => args.show(out, &sample, None, json)?,
    }
    out.flush()?;
    // These go to standard error, so that JSON stays whole.
    sample.status.gaps().into_iter().for_each(warn);
    Ok(ExitCode::SUCCESS)
}
