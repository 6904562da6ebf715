// SPDX-License-Identifier: GPL-2.0

//! Choosing records by device, process, queue pair and time.

use crate::{model::snapshot::Facts, source::text};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(clap::Args)]
pub struct Filter {
    /// Only records of this device
    #[arg(short, long, value_name = "DEV")]
    device: Option<String>,
    /// Only records of this process
    #[arg(short, long)]
    pid: Option<u32>,
    /// Only records of this QP number
    #[arg(short, long, visible_alias = "qpn", value_name = "QPN", value_parser = parse_qpn)]
    qp: Option<u32>,
    /// Only records from then on: an age (90s, 10m, 2h), a UTC time (2026-12-25T06:00:00) or @SECONDS
    #[arg(short, long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Only saved records whose boot_id starts with this, as in "journalctl --list-boots"
    #[arg(short, long, value_name = "ID", value_parser = parse_boot)]
    boot: Option<String>,
}

impl Filter {
    pub fn admits(&self, facts: &Facts) -> bool {
        let time = UNIX_EPOCH + Duration::from_nanos(facts.wall_ns);
        self.device
            .as_ref()
            .is_none_or(|device| *device == facts.device)
            && self.pid.is_none_or(|pid| Some(pid) == facts.pid)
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

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let time = if let Some(seconds) = text.strip_prefix('@') {
        let seconds = seconds
            .parse()
            .ok()
            .and_then(|s| Duration::try_from_secs_f64(s).ok());
        seconds.and_then(|seconds| UNIX_EPOCH.checked_add(seconds))
    } else if let Ok(age) = humantime::parse_duration(text) {
        Some(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH))
    } else {
        let midnight = format!("{text}T00:00:00");
        let parse = humantime::parse_rfc3339_weak;
        parse(text).or_else(|_| parse(&midnight)).ok()
    };
    time.ok_or("give an age such as 10m, a UTC time such as 2026-12-25T06:00:00, or @SECONDS")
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

    #[test]
    fn times_are_ages_dates_or_epochs() {
        let day = Ok(UNIX_EPOCH + Duration::from_secs(86_400));
        for text in [
            "@86400",
            "1970-01-02",
            "1970-01-02 00:00:00",
            "1970-01-02T00:00:00Z",
        ] {
            assert_eq!(parse_time(text), day, "{text}");
        }
        assert!(parse_time("10m").unwrap().elapsed().unwrap() >= Duration::from_secs(600));
        assert!(["10", "@-1", "@inf", "01/02/2026"]
            .iter()
            .all(|bad| parse_time(bad).is_err()));
    }
}
