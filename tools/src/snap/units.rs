// SPDX-License-Identifier: GPL-2.0

//! Timers, flags and numbers in words.

use super::facts::{Act, Attributes, Facts, Request};
use std::time::{Duration, UNIX_EPOCH};

/// Returns the pause that a 5-bit RNR timer code stands for.
pub fn rnr_pause_ns(code: u8) -> u64 {
    // From 10 µs, the codes alternate between powers of two and one and a half times those.
    let code = match code & 0x1f {
        0 => 32,
        1 => return 10_000,
        code => code,
    };
    (10_000 + 5_000 * u64::from(code & 1)) << (code / 2)
}

/// Returns how long the sender waits for an acknowledgement; `None` for ever.
pub fn ack_timeout_ns(code: u8) -> Option<u64> {
    (code != 0).then(|| 4096 << (code & 0x1f))
}

/// Returns how long the sender tries in all before it gives up.
pub fn retry_budget_ns(attributes: &Attributes) -> Option<u64> {
    Some(ack_timeout_ns(attributes.timeout?)? * (u64::from(attributes.retry_cnt?) + 1))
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
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$} {unit}")
}

pub fn time(wall_ns: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(wall_ns)).to_string()
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names `ib_access_flags`.
pub fn access(flags: u32) -> String {
    const NAMES: [(u32, &str); 7] = [
        (1, "LOCAL_WRITE"),
        (2, "REMOTE_WRITE"),
        (4, "REMOTE_READ"),
        (8, "REMOTE_ATOMIC"),
        (16, "MW_BIND"),
        (256, "FLUSH_GLOBAL"),
        (512, "FLUSH_PERSISTENT"),
    ];
    let names: Vec<_> = NAMES
        .iter()
        .filter(|(bit, _)| flags & bit != 0)
        .map(|n| n.1)
        .collect();
    if names.is_empty() {
        "no access".into()
    } else {
        names.join("|")
    }
}

/// Formats a value that may be unknown, with what goes before and after it.
pub fn optional<T: std::fmt::Display>(before: &str, value: Option<T>, after: &str) -> String {
    value.map_or_else(String::new, |value| format!("{before}{value}{after}"))
}

/// Quotes a name, if need be, for a command that someone may paste into a shell.
pub fn shell_word(name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
    match name.chars().all(plain) {
        true => name.into(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}

/// "RDMA_WRITE of 256 bytes (wr_id 0x1)".
pub fn request(request: Option<&Request>) -> String {
    let Some(request) = request else {
        return "request".into();
    };
    format!(
        "{}{}{}",
        request.opcode.as_deref().unwrap_or("request"),
        optional(
            " of ",
            request.length.filter(|&length| length != 0),
            " bytes"
        ),
        optional(" (wr_id ", request.wr_id.map(|id| format!("{id:#x}")), ")"),
    )
}

/// "an RDMA_WRITE of 256 bytes (wr_id 0x1)".
pub fn a_request(of: Option<&Request>) -> String {
    let text = request(of);
    let vowel = text.starts_with("RDMA") || text.starts_with('A');
    format!("{} {text}", if vowel { "an" } else { "a" })
}

pub fn process(act: &Act) -> String {
    format!("{} (pid {})", act.comm, act.pid)
}

pub fn owner(facts: &Facts) -> String {
    match facts.pid {
        Some(pid) => format!("{} (pid {pid})", facts.comm),
        None => format!("module {}", facts.comm),
    }
}

/// "192.0.2.2 (QP 18)", or as much of that as is known.
pub fn peer(facts: &Facts) -> String {
    format!(
        "{}{}{}",
        facts.destination().as_deref().unwrap_or("the peer"),
        optional(" port ", facts.path.destination_port, ""),
        optional(" (QP ", facts.dest_qpn, ")"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rnr_codes_follow_the_specification() {
        let micros = [0, 1, 2, 3, 4, 5, 12, 14, 25, 31].map(|code| rnr_pause_ns(code) / 1000);
        assert_eq!(
            micros,
            [655_360, 10, 20, 30, 40, 60, 640, 1280, 61_440, 491_520]
        );
    }

    #[test]
    fn the_budget_is_one_try_more_than_the_retries() {
        let with = |timeout| Attributes {
            timeout: Some(timeout),
            retry_cnt: Some(2),
            ..Attributes::default()
        };
        assert_eq!(
            retry_budget_ns(&with(14)).map(duration).as_deref(),
            Some("201 ms")
        );
        assert_eq!(retry_budget_ns(&with(0)), None);
    }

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
