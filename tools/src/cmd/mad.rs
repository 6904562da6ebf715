// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag mad`: the counts of ib_madstat.

use super::args;
use crate::{
    analysis::mad::{gaps, rows, writers, Rated},
    model::mad::{class, Sample},
    render::{
        self,
        terminal::{self, warn},
        words,
    },
    source::{self, text},
};
use anyhow::{ensure, Result};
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
    #[arg(long, value_parser = parse_class)]
    class: Option<u8>,
    /// Show rates again and again, every second or at this interval
    #[arg(short, long, value_name = "INTERVAL", num_args = 0..=1, default_missing_value = "1",
        value_parser = args::interval)]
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

fn parse_class(text: &str) -> Result<u8, String> {
    let text = text.to_ascii_lowercase();
    let number = text::number(&text).and_then(|number| number.try_into().ok());
    number.or(class::named(&text)).ok_or_else(|| {
        let names = class::NAMED.map(|named| named.1).join(", ");
        format!("a class is a number from 0 to 255 (0xff), or one of: {names}")
    })
}

impl Args {
    fn admits(&self, device: &str, port: u32) -> bool {
        self.device.as_ref().is_none_or(|wanted| wanted == device)
            && self.port.is_none_or(|wanted| wanted == port)
    }

    fn json(&self, out: &mut impl Write, value: &impl Serialize) -> Result<()> {
        match self.watch {
            Some(_) => terminal::json_line(out, value),
            None => terminal::json(out, value),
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
            let mut writers = writers(now, before, self.by_name);
            writers.truncate(most);
            return match json {
                true => self.json(out, &writers),
                false => Ok(render::mad::writer_table(out, &writers)?),
            };
        }
        let mut rows = rows(now, before);
        rows.retain(|Rated { totals, .. }| {
            self.admits(&totals.device, totals.port)
                && self.class.is_none_or(|class| class == totals.class)
        });
        match (json, self.ibumad) {
            (true, _) => self.json(out, &rows),
            (_, true) => Ok(render::mad::ibumad(out, &rows)?),
            _ => Ok(render::mad::row_table(out, &rows)?),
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
            let now = source::mad::read()?;
            if !json && !self.ibumad {
                let wall = SystemTime::now().duration_since(UNIX_EPOCH)?;
                writeln!(out, "\n{}", words::time(wall.as_nanos() as u64))?;
            }
            self.show(out, &now, Some(&before), json)?;
            out.flush()?;
            let gaps = gaps(&now);
            let new = gaps.iter().filter(|gap| !told.contains(*gap));
            new.map(render::mad::gap).for_each(warn);
            (before, told) = (now, gaps);
        }
        Ok(())
    }
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout().lock());
    if args.reset {
        source::mad::reset()?;
    }
    let sample = source::mad::read()?;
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
        (true, _, true) => terminal::json(out, &json!({ "reset": true }))?,
        (true, _, false) => writeln!(out, "{}", render::mad::RESET)?,
        (_, true, true) => terminal::json(out, &render::mad::status_json(&sample))?,
        (_, true, false) => render::mad::status(out, &sample)?,
        _ => args.show(out, &sample, None, json)?,
    }
    out.flush()?;
    // These go to standard error, so that JSON stays whole.
    gaps(&sample).iter().map(render::mad::gap).for_each(warn);
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_a_name_or_a_number() {
        assert_eq!(["CM", "7", "0X07"].map(parse_class), [Ok(7), Ok(7), Ok(7)]);
        for bad in ["256", "-1", "", "vendor"] {
            assert!(parse_class(bad).is_err(), "{bad}");
        }
    }
}
