// SPDX-License-Identifier: GPL-2.0

//! Regular expressions, and the values in their groups.

use regex::{Captures, Regex};
use std::{net::IpAddr, str::FromStr};

/// Defines a regular expression, which is compiled when it is first used.
macro_rules! pattern {
    ($name:ident, $($format:tt)+) => {
        static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&format!($($format)+)).expect("the pattern is valid")
        });
    };
}
pub(super) use pattern;

/// The name of an RDMA device.
pub const DEVICE: &str = "[[:alnum:]][[:alnum:]_.+-]{0,62}";
pub const ADDRESS: &str = "[[:xdigit:]:.]+";

pub fn part<T: FromStr>(found: &Captures, name: &str) -> Option<T> {
    found.name(name)?.as_str().parse().ok()
}

pub fn hex(found: &Captures, name: &str) -> Option<u32> {
    u32::from_str_radix(found.name(name)?.as_str(), 16).ok()
}

/// Returns the first group of the first match.
pub fn field<T: FromStr>(pattern: &Regex, text: &str) -> Option<T> {
    pattern.captures(text)?[1].parse().ok()
}

/// Spells a GID as records do. One that is not known is printed as zeros.
pub fn address(pattern: &Regex, text: &str) -> Option<IpAddr> {
    let address = field::<IpAddr>(pattern, text)?.to_canonical();
    (!address.is_unspecified()).then_some(address)
}
