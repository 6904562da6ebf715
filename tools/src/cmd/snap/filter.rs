// SPDX-License-Identifier: GPL-2.0

//! Choosing records by device, process, job, queue pair and time.

use crate::{
    cmd::args,
    model::{job::Job, snapshot::Facts},
    source::text,
};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(clap::Args)]
pub struct Filter {
    /// Only records of this device
    #[arg(short, long, value_name = "DEV")]
    device: Option<String>,
    /// Only records of this process
    #[arg(short, long)]
    pid: Option<u32>,
    /// Only records of this Slurm job, or of the pod with this UID
    #[arg(long, value_name = "ID", value_parser = args::job)]
    job: Option<String>,
    /// Only records of this QP number
    #[arg(short, long, visible_alias = "qpn", value_name = "QPN", value_parser = parse_qpn)]
    qp: Option<u32>,
    /// Only records from then on: an age (90s, 10m, 2h), a UTC time (2026-12-25T06:00:00) or @SECONDS
    #[arg(short, long, value_name = "WHEN", value_parser = args::time)]
    since: Option<SystemTime>,
    /// Only saved records whose boot_id starts with this, as in "journalctl --list-boots"
    #[arg(short, long, value_name = "ID", value_parser = parse_boot)]
    boot: Option<String>,
}

impl Filter {
    pub fn admits(&self, facts: &Facts) -> bool {
        let time = UNIX_EPOCH + Duration::from_nanos(facts.time());
        self.device
            .as_ref()
            .is_none_or(|device| *device == facts.device)
            && self.pid.is_none_or(|pid| Some(pid) == facts.pid)
            && (self.job.as_ref()).is_none_or(|id| Job::includes(id, facts.owner.cgroup.as_deref()))
            && self.qp.is_none_or(|qpn| qpn == facts.qpn)
            && self.since.is_none_or(|since| since <= time)
            && self.boot.as_ref().is_none_or(|start| {
                let id = facts.boot_id.as_deref().unwrap_or_default();
                id.replace('-', "").starts_with(start)
            })
    }

    /// Whether only saved records can pass.
    pub fn needs_saved(&self) -> bool {
        self.boot.is_some()
    }

    /// Whether it asks for the past.
    pub fn looks_back(&self) -> bool {
        self.since.is_some()
    }
}

pub fn parse_qpn(text: &str) -> Result<u32, &'static str> {
    let number = text::number(text).filter(|&number| number < 1 << 24);
    number.ok_or("a QP number is from 0 to 16777215, or 0x0 to 0xffffff")
}

fn parse_boot(text: &str) -> Result<String, &'static str> {
    let digits = text.replace('-', "").to_ascii_lowercase();
    let fits = (4..=32).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_hexdigit());
    fits.then_some(digits)
        .ok_or("give 4 to 32 hex digits of a boot's ID")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qp_numbers_are_decimal_or_hex_and_fit_24_bits() {
        assert_eq!(parse_qpn("17"), Ok(17));
        assert_eq!(parse_qpn("0xffffff"), Ok(0xff_ffff));
        assert!(["0x1000000", "-1", "", "qp"]
            .iter()
            .all(|bad| parse_qpn(bad).is_err()));
    }
}
