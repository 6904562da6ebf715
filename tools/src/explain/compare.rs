// SPDX-License-Identifier: GPL-2.0

//! Where two ends disagree, and what a silent path suggests.

use super::finding::Remark;
use crate::snap::{
    facts::{Facts, Request},
    units::{self, optional},
};

const PSNS: i64 = 1 << 24;
/// No sender has more packets than this in flight.
const PSN_WINDOW: i64 = 1 << 16;
/// The largest path MTU whose packets fit into 1500 bytes.
const SAFE_PAYLOAD: u64 = 1024;
/// IPv4, UDP, the base transport header and the CRC.
const LEAST_HEADERS: u32 = 44;

/// An end's record, and its name in a sentence.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub facts: &'a Facts,
    pub name: &'a str,
    /// That of its interface when the bundle was made.
    pub interface_mtu: Option<u32>,
}

/// Returns how far `to` is past `from`, round the circle of PSNs.
fn past(from: u32, to: u32) -> i64 {
    (i64::from(to) - i64::from(from) + PSNS / 2).rem_euclid(PSNS) - PSNS / 2
}

/// Counts the directions in which the receiver expects about what the sender is sending.
pub fn psns_close(ours: &Facts, theirs: &Facts) -> u32 {
    let close = |sender: &Facts, receiver: &Facts| {
        let both = sender.attributes.sq_psn.zip(receiver.attributes.rq_psn);
        u32::from(both.is_some_and(|(sent, expected)| past(sent, expected).abs() < PSN_WINDOW))
    };
    close(ours, theirs) + close(theirs, ours)
}

fn oldest_request(facts: &Facts) -> Option<&Request> {
    let failed = facts.first_error.as_ref().map(|error| &error.request);
    failed.or(facts.oldest_send())
}

/// Returns the PSN that waits to be acknowledged, where the driver shows that.
fn unacknowledged(facts: &Facts) -> Option<u32> {
    let of_queue = facts.sq.as_ref().and_then(|sq| sq.unacked_psn);
    of_queue.or(oldest_request(facts)?.psn)
}

/// Compares the PSNs of a sender that has stopped with those of its receiver.
pub fn psn(sender: Side, receiver: Side) -> Option<Remark> {
    let (ours, theirs) = (&sender.facts.attributes, &receiver.facts.attributes);
    let expected = theirs.rq_psn.filter(|_| ours.queried == theirs.queried)?;
    let (sent, allowed) = match unacknowledged(sender.facts).filter(|_| ours.queried) {
        Some(oldest) => (oldest, 0..PSN_WINDOW),
        None => (ours.sq_psn?, -PSN_WINDOW..PSN_WINDOW),
    };
    let text = format!(
        "{} sends PSN {sent:#x}, and {} expects {expected:#x}.",
        sender.name, receiver.name
    );
    (!allowed.contains(&past(sent, expected))).then(|| Remark::new("psn", text))
}

/// Compares the settings that must be the same, or fit each other.
pub fn settings(ours: Side, theirs: Side) -> Vec<Remark> {
    let mut found = Vec::new();
    let mut compare = |what, label: &str, of: &dyn Fn(Side) -> Option<String>| {
        if let Some((one, other)) = of(ours).zip(of(theirs)).filter(|both| both.0 != both.1) {
            let (us, them) = (ours.name, theirs.name);
            found.push(Remark::new(
                what,
                format!("{label} is {one} at {us}, and {other} at {them}."),
            ));
        }
    };
    let number = |value: Option<u32>| value.map(|value| value.to_string());
    compare("mtu", "The path MTU", &|side| {
        number(side.facts.attributes.mtu.filter(|_| !side.facts.iwarp))
    });
    compare("interface_mtu", "The interface's MTU", &|side| {
        number(side.interface_mtu)
    });
    compare("gid_type", "The GID's type", &|side| {
        side.facts.path.gid_type.clone()
    });
    compare("type", "The QP's type", &|side| {
        Some(side.facts.kind.clone())
    });

    for (reader, target) in [(ours, theirs), (theirs, ours)] {
        let reads = oldest_request(reader.facts).and_then(|request| request.opcode.as_deref());
        let reads =
            reads.is_some_and(|opcode| opcode.contains("READ") || opcode.contains("ATOMIC"));
        let depth = reader.facts.attributes.max_rd_atomic.filter(|_| reads);
        let depths = depth.zip(target.facts.attributes.max_dest_rd_atomic);
        if let Some((depth, room)) = depths.filter(|(depth, room)| depth > room) {
            let (us, them) = (reader.name, target.name);
            let text =
                format!("{us} may have {depth} reads under way, and {them} has room for {room}.");
            found.push(Remark::new("read_depth", text));
        }
    }
    found
}

/// Says how a peer that is connected elsewhere differs.
pub fn addresses(ours: Side, theirs: Side) -> Remark {
    let route = |side: Side| {
        let from = optional(" from ", side.facts.path.source.as_ref(), "");
        format!("{} sends{from} to {}", side.name, units::peer(side.facts))
    };
    let what = match theirs.facts.dest_qpn == Some(ours.facts.qpn) {
        true => "address",
        false => "qpn",
    };
    Remark::new(what, format!("{}, but {}.", route(ours), route(theirs)))
}

/// Says in which direction the packets were lost, from how far the receiver got.
pub fn direction(sender: Side, receiver: Side) -> Option<Remark> {
    let theirs = &receiver.facts.attributes;
    let expected = theirs.rq_psn.filter(|_| theirs.queried)?;
    let (us, them) = (sender.name, receiver.name);
    Some(match past(unacknowledged(sender.facts)?, expected) {
        0 => Remark::new(
            "requests_lost",
            format!("{them} still expects that packet: it was lost on the way there."),
        ),
        _ => Remark::new(
            "answers_lost",
            format!(
                "{them} has received that packet: its answer was lost on the way back to {us}."
            ),
        ),
    })
}

/// What may make a path drop this QP's packets and pass others, with the ping that would show it.
pub fn path(side: Side, host: &str, has_id: bool) -> Vec<Remark> {
    let (facts, mut found) = (side.facts, Vec::new());
    let roce = facts.path.dlid.is_none() && !facts.iwarp;
    let Some(address) = facts.destination().filter(|_| roce) else {
        return found;
    };
    let class = facts.path.traffic_class.filter(|&class| class != 0);

    let mtu = facts.attributes.mtu.unwrap_or(0);
    // Hardware does not show the request, which may then have had any size.
    let length = oldest_request(facts).and_then(|request| request.length);
    let payload = length.unwrap_or(u64::MAX).min(mtu.into());
    let own = side
        .interface_mtu
        .filter(|&own| payload + u64::from(LEAST_HEADERS) > own.into());
    if let Some(own) = own {
        let text = format!(
            "Packets of {payload} bytes do not fit this end's interface, whose MTU is now {own}."
        );
        found.push(Remark::new("interface_mtu", text));
    } else if payload > SAFE_PAYLOAD {
        let done = facts.send_cq.iter().flat_map(|cq| &cq.latest);
        let done = done.filter(|done| done.own && done.status.as_deref() == Some("SUCCESS"));
        let largest = done.filter_map(|done| done.length).max();
        let smaller = largest.filter(|&largest| largest < payload).map(|_| "");
        let text = format!(
            "Its packets carry up to {payload} bytes{}: a hop with a smaller MTU may drop them.",
            optional(", and only smaller requests have got through", smaller, ""),
        );
        let command = format!(
            "rdmadiag ping --sweep-size{} {address}",
            optional(" --tclass ", class, "")
        );
        if largest.is_none_or(|largest| largest < payload) {
            found.push(Remark::new("hop_mtu", text).run(host, command));
        }
    }

    if let Some(class) = class {
        let text = format!(
            "It uses traffic class {class} (DSCP {}), which the path may drop. If this ping fails \
             and \"rdmadiag ping {address}\" passes, it does.",
            class >> 2
        );
        let command = match has_id {
            true => format!("rdmadiag ping --like {}", facts.id),
            false => format!("rdmadiag ping --tclass {class} {address}"),
        };
        found.push(Remark::new("traffic_class", text).run(host, command));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::past;

    #[test]
    fn psns_wrap() {
        assert_eq!(
            [past(0xff_fffe, 1), past(1, 0xff_fffe), past(7, 7)],
            [3, -3, 0]
        );
    }
}
