// SPDX-License-Identifier: GPL-2.0

//! The times that stand before lines.

use super::pattern::{part, pattern};
use crate::model::log::Dating;
use std::time::{Duration, UNIX_EPOCH};

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 86_400 * SECOND;
/// A library polls for an error, and prints it, within this time.
const NOTICE: u64 = SECOND / 10;
const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

pattern!(EPOCH, r"^(?<seconds>[0-9]+)(?:\.(?<fraction>[0-9]+))?$");
pattern!(
    CIVIL,
    "(?:(?<date>[0-9-]{{10}})|(?<month>[A-Z][a-z]{{2}}) +(?<day>[0-9]{{1,2}}))[T ]\
     (?<clock>[0-9:]{{8}})(?:[.,](?<fraction>[0-9]+))?(?: (?<year>[0-9]{{4}}))?\
     (?<zone>Z| UTC| GMT|(?<sign>[+-])(?<hours>[0-9]{{2}}):?(?<minutes>[0-9]{{2}}))?"
);

pub struct Stamp {
    /// The earliest and the latest that the event can have been.
    pub span: [u64; 2],
    pub dating: Dating,
}

fn civil_ns(date: &str, clock: &str) -> Option<u64> {
    let time = humantime::parse_rfc3339(&format!("{date}T{clock}Z")).ok()?;
    let since = time.duration_since(UNIX_EPOCH).ok()?;
    since.as_nanos().try_into().ok()
}

/// A date with no year, as syslog writes it, is the last such day up to `written_ns`.
pub fn parse(text: &str, written_ns: u64) -> Option<Stamp> {
    let found = EPOCH.captures(text).or_else(|| CIVIL.captures(text))?;
    let whole = if let Some(seconds) = part::<u64>(&found, "seconds") {
        seconds.checked_mul(SECOND)?
    } else if let Some(date) = found.name("date") {
        civil_ns(date.as_str(), &found["clock"])?
    } else {
        let name = found.name("month")?.as_str();
        let month = 1 + MONTHS.iter().position(|&month| month == name)?;
        let day: u32 = part(&found, "day")?;
        let of = |year: u32| civil_ns(&format!("{year}-{month:02}-{day:02}"), &found["clock"]);
        // Its zone may be ahead of UTC.
        let limit = written_ns.saturating_add(DAY);
        let last = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_nanos(limit));
        let last: u32 = last.to_string()[..4].parse().ok()?;
        match part(&found, "year") {
            Some(year) => of(year)?,
            None => [last, last - 1]
                .into_iter()
                .filter_map(of)
                .find(|&ns| ns <= limit)?,
        }
    };

    let number = |name| part::<i64>(&found, name).unwrap_or(0);
    let ahead = (number("hours") * 60 + number("minutes")) * 60 * SECOND as i64;
    let is_behind = found.name("sign").is_some_and(|sign| sign.as_str() == "-");
    let whole = whole.checked_add_signed(if is_behind { ahead } else { -ahead })?;

    let digits = found.name("fraction").map_or("", |digits| digits.as_str());
    let padded = |with: &str| format!("{digits}{with}").get(..9)?.parse().ok();
    let earliest = whole.checked_add(padded("000000000")?)?;
    let latest = whole.checked_add(padded("999999999")?)?;
    Some(Stamp {
        span: [earliest.saturating_sub(NOTICE), latest],
        dating: match found.name("seconds").or(found.name("zone")) {
            Some(_) => Dating::Exact,
            None => Dating::NoZone,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_fractions_and_missing_years() {
        let written = civil_ns("2027-01-02", "00:00:00").unwrap();
        let second = civil_ns("2026-12-25", "06:47:42").unwrap();
        for (text, micros, dating) in [
            ("1798181262.830152", 830_152, Dating::Exact),
            ("1798181262", 999_999, Dating::Exact),
            ("2026-12-25T08:17:42,5+01:30", 599_999, Dating::Exact),
            ("2026-12-25T01:47:42-0500", 999_999, Dating::Exact),
            ("Fri 2026-12-25 06:47:42 UTC", 999_999, Dating::Exact),
            ("2026-12-25 06:47:42", 999_999, Dating::NoZone),
            ("Fri Dec 25 06:47:42 2026", 999_999, Dating::NoZone),
            ("Dec 25 06:47:42.000007", 7, Dating::NoZone),
        ] {
            let stamp = parse(text, written).unwrap();
            let found = ((stamp.span[1] - second) / 1000, stamp.dating);
            assert_eq!(found, (micros, dating), "{text}");
        }
        assert!(parse("2026-13-25 06:47:42", written).is_none());
    }
}
