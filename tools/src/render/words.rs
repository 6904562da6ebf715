// SPDX-License-Identifier: GPL-2.0

//! Numbers, times and names as they stand in sentences.

use crate::model::job::{Job, Scheduler};
use std::time::{Duration, UNIX_EPOCH};

fn decimals(value: f64) -> usize {
    [100.0, 10.0].iter().filter(|&&limit| value < limit).count()
}

/// Gives three significant digits.
pub fn duration(ns: u64) -> String {
    let (value, unit) = match ns as f64 {
        ns if ns < 1e6 => (ns / 1e3, "us"),
        ns if ns < 1e9 => (ns / 1e6, "ms"),
        ns if ns < 1e12 => (ns / 1e9, "s"),
        ns if ns < 6e12 => (ns / 6e10, "min"),
        ns => (ns / 3.6e12, "h"),
    };
    let decimals = decimals(value);
    format!("{value:.decimals$} {unit}")
}

/// Gives three significant digits, in powers of 1024.
pub fn bytes(count: u64) -> String {
    let power = count.max(1).ilog(1024).min(4);
    let Some(unit) = ["KiB", "MiB", "GiB", "TiB"].get((power as usize).wrapping_sub(1)) else {
        return format!("{count} bytes");
    };
    let value = count as f64 / 1024f64.powi(power as i32);
    let decimals = if value.fract() == 0.0 {
        0
    } else {
        decimals(value)
    };
    format!("{value:.decimals$} {unit}")
}

/// "the clock has been stepped forward by 2.00 h".
pub fn clock_step(ns: i64) -> String {
    let way = if ns < 0 { "back" } else { "forward" };
    format!(
        "the clock has been stepped {way} by {}",
        duration(ns.unsigned_abs())
    )
}

pub fn job(job: &Job) -> String {
    match job.scheduler {
        Scheduler::Slurm => format!("Slurm job {}", job.id),
        Scheduler::Kubernetes => format!("pod {}", job.id),
    }
}

pub fn time(wall_ns: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(wall_ns)).to_string()
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Formats a value that may be unknown, with what goes before and after it.
pub fn optional<T: std::fmt::Display>(before: &str, value: Option<T>, after: &str) -> String {
    value.map_or_else(String::new, |value| format!("{before}{value}{after}"))
}

/// Quotes a name, if need be, for a command that someone may paste into a shell.
pub fn shell_word(name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-.:%".contains(c);
    match name.chars().all(plain) {
        true => name.into(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_three_digits() {
        let texts = [
            10_000,
            1_280_000,
            655_360_000,
            17_179_869_184,
            7_200_000_000_000,
        ]
        .map(duration);
        assert_eq!(texts, ["10.0 us", "1.28 ms", "655 ms", "17.2 s", "2.00 h"]);
    }
}
