// SPDX-License-Identifier: GPL-2.0

//! Parsers of the values that several commands take.

use crate::source::text;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Parses a number in decimal, or in hexadecimal after `0x`.
pub fn number<T: TryFrom<u32>, const MIN: u32, const MAX: u32>(text: &str) -> Result<T, String> {
    let number = text::number(text).filter(|number| (MIN..=MAX).contains(number));
    let number = number.and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("give a number in {MIN}..={MAX}"))
}

pub fn oui(text: &str) -> Result<u32, String> {
    number::<_, 1, 0xff_ffff>(text)
}

/// Reads seconds, or a time with its unit.
pub fn interval(text: &str) -> Result<Duration, &'static str> {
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

/// Takes Slurm's job ID, or a pod's UID.
pub fn job(text: &str) -> Result<String, &'static str> {
    let fits = |c: char| c.is_ascii_hexdigit() || c == '-';
    let possible = (1..=36).contains(&text.len()) && text.chars().all(fits);
    (possible.then(|| text.into()))
        .ok_or("give a Slurm job's number, as in SLURM_JOB_ID, or a pod's UID")
}

pub fn time(text: &str) -> Result<SystemTime, &'static str> {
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
    fn numbers_are_decimal_or_hex() {
        assert_eq!((oui("0x1405"), oui("5125")), (Ok(0x1405), Ok(0x1405)));
        for bad in ["0", "0x1000000", "-1", "0x", "14:05"] {
            assert!(oui(bad).is_err(), "{bad}");
        }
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
            assert_eq!(time(text), day, "{text}");
        }
        assert!(time("10m").unwrap().elapsed().unwrap() >= Duration::from_secs(600));
        assert!(["10", "@-1", "@inf", "01/02/2026"]
            .iter()
            .all(|bad| time(bad).is_err()));
    }
}
