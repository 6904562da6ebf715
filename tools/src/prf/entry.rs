// SPDX-License-Identifier: GPL-2.0

//! The ring's lines about devices and QPs, on the clock that the snapshots use.

use super::{
    input::{is_plain, MAX_LINE},
    line::Event,
    log::EMPTY,
    paste,
};
use std::borrow::Cow;

pub const RING: &str = "/proc/net/sdpprf";
pub const STATS: &str = "/proc/net/sdpprf_stats";
/// sdpprf and ib_qpsnap see the same moment, one a little after the other.
pub const SLACK_NS: u64 = 1_000_000_000;
/// The ring keeps this many bytes of a device's name.
const NAME_BYTES: usize = 20;

/// Its texts still have the kernel's escapes.
pub struct Entry<'a> {
    pub line: &'a str,
    /// By `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// As far as the ring keeps the name; empty for a connection that has no device yet.
    pub device: &'a str,
    pub qpn: Option<u32>,
    /// The message after the device and the QP.
    pub text: &'a str,
    /// Local and remote.
    pub ports: Option<(u16, u16)>,
}

/// Returns as much of a device's name as the ring keeps.
pub fn ring_name(device: &str) -> String {
    String::from_utf8_lossy(&device.as_bytes()[..device.len().min(NAME_BYTES)]).into_owned()
}

/// Returns a number from the text of the ring's statistics, or else 0.
pub fn statistic(stats: &str, name: &str) -> u64 {
    let mut words = stats.split_whitespace();
    let value = words.find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value.and_then(|value| value.parse().ok()).unwrap_or(0)
}

/// Returns the device, the QP and the rest of a message.
fn split(message: &str) -> Option<(&str, Option<u32>, &str)> {
    if message.starts_with("cm ") && !message.starts_with("cm qp ") {
        return Some(("", None, message));
    }
    let (device, rest) = message.split_once(' ')?;
    match rest.split_once(' ')? {
        ("qp", after) => {
            let (qpn, text) = after.split_once(' ')?;
            Some((device, Some(qpn.parse().ok()?), text))
        }
        ("port" | "event" | "cm" | "queue", _) => Some((device, None, rest)),
        _ => None,
    }
}

/// Undoes what an editor has done to the characters. The kernel writes only printable ASCII.
pub fn tidy(ring: &str) -> Cow<'_, str> {
    if is_plain(ring.as_bytes()) {
        return ring.into();
    }
    let (mut tidy, mut clean) = (String::new(), Vec::new());
    for line in ring.lines() {
        paste::clean(line.as_bytes(), &mut clean);
        tidy.extend([&*String::from_utf8_lossy(&clean), "\n"]);
    }
    tidy.into()
}

/// Reads a ring whose time 0 was at `origin_ns`, and counts the lines that are no events.
pub fn entries<'a: 'b, 'b>(
    ring: &'a str,
    origin_ns: u64,
    damaged: &'b mut u64,
) -> impl Iterator<Item = Entry<'a>> + 'b {
    ring.lines().filter_map(move |line| {
        let bytes = line.trim().as_bytes();
        let event = (bytes.len() <= MAX_LINE)
            .then_some(bytes)
            .and_then(Event::parse);
        *damaged += u64::from(event.is_none() && !bytes.is_empty() && bytes != EMPTY);
        let event = event?;
        let (device, qpn, text) = split(std::str::from_utf8(event.message).ok()?)?;
        let (local, remote) = std::str::from_utf8(event.ports).ok()?.split_once(':')?;
        Some(Entry {
            line,
            time_ns: origin_ns.checked_add(event.time.checked_mul(1000)?)?,
            device,
            qpn,
            text,
            ports: local.parse().ok().zip(remote.parse().ok()),
        })
    })
}
