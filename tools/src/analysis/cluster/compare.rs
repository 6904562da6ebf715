// SPDX-License-Identifier: GPL-2.0

//! Where the two ends of a connection disagree.

use crate::model::{
    cluster::Closure,
    snapshot::{Facts, Request},
    verbs::{GidType, Opcode, QpState, QpType},
};

const PSNS: i64 = 1 << 24;
/// No sender has more packets than this in flight.
const PSN_WINDOW: i64 = 1 << 16;

/// One of a connection's ends. Ours is the one that its finding is about.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Side {
    Ours,
    Theirs,
}

/// A pair of values has ours first. Scripts depend on the names.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Disagreement<'a> {
    /// The peer had been closed while ours still used it.
    Gone(Closure),
    /// The peer is in a state in which it receives nothing.
    State(&'a QpState),
    /// The peer is connected to another address.
    Address([&'a Facts; 2]),
    /// The peer is connected to another QP.
    Qpn([&'a Facts; 2]),
    Mtu([u32; 2]),
    InterfaceMtu([u32; 2]),
    GidType([&'a GidType; 2]),
    Type([&'a QpType; 2]),
    ReadDepth {
        reader: Side,
        depth: u8,
        room: u8,
    },
    Psn {
        sender: Side,
        sent: u32,
        expected: u32,
    },
}

impl Disagreement<'_> {
    /// Whether no packet gets through with it, so that nothing is left to guess.
    pub(super) fn is_decisive(&self) -> bool {
        use Disagreement::*;
        match self {
            Gone(_) | State(_) | Address(_) | Qpn(_) | GidType(_) | Psn { .. } => true,
            Mtu(_) | InterfaceMtu(_) | Type(_) | ReadDepth { .. } => false,
        }
    }
}

/// Returns how far `to` is past `from`, round the circle of PSNs.
pub fn past(from: u32, to: u32) -> i64 {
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

pub fn oldest_request(facts: &Facts) -> Option<&Request> {
    let failed = facts.first_error.as_ref().map(|error| &error.request);
    failed.or(facts.oldest_send())
}

/// Returns the PSN that waits to be acknowledged, where the driver shows that.
pub fn unacknowledged(facts: &Facts) -> Option<u32> {
    let of_queue = facts.sq.as_ref().and_then(|sq| sq.unacked_psn);
    of_queue.or(oldest_request(facts)?.psn)
}

/// Returns the record of one side, and then that of the other.
fn from_side([ours, theirs]: [&Facts; 2], side: Side) -> [&Facts; 2] {
    match side {
        Side::Ours => [ours, theirs],
        Side::Theirs => [theirs, ours],
    }
}

/// Compares the PSNs of a sender that has stopped with those of its receiver.
pub fn psn(both: [&Facts; 2], sender: Side) -> Option<Disagreement> {
    let [from, to] = from_side(both, sender);
    let queried = from.attributes.queried;
    let expected = (to.attributes.rq_psn).filter(|_| queried == to.attributes.queried)?;
    let (sent, allowed) = match unacknowledged(from).filter(|_| queried) {
        Some(oldest) => (oldest, 0..PSN_WINDOW),
        None => (from.attributes.sq_psn?, -PSN_WINDOW..PSN_WINDOW),
    };
    (!allowed.contains(&past(sent, expected))).then_some(Disagreement::Psn {
        sender,
        sent,
        expected,
    })
}

fn read_depth(both: [&Facts; 2], reader: Side) -> Option<Disagreement> {
    let [from, to] = from_side(both, reader);
    let reads = (oldest_request(from)?.opcode.as_ref()).is_some_and(Opcode::is_read_or_atomic);
    let (depth, room) = (
        from.attributes.max_rd_atomic?,
        to.attributes.max_dest_rd_atomic?,
    );
    (reads && depth > room).then_some(Disagreement::ReadDepth {
        reader,
        depth,
        room,
    })
}

/// Returns two values, if both are known and they differ.
fn differing<T: PartialEq>([ours, theirs]: [Option<T>; 2]) -> Option<[T; 2]> {
    Some([ours?, theirs?]).filter(|[ours, theirs]| ours != theirs)
}

/// Compares the settings that must be the same, or fit each other.
pub fn settings(both: [&Facts; 2], interface_mtus: [Option<u32>; 2]) -> Vec<Disagreement> {
    let mtus = both.map(|facts| facts.attributes.mtu.filter(|_| !facts.iwarp));
    let found = [
        differing(mtus).map(Disagreement::Mtu),
        differing(interface_mtus).map(Disagreement::InterfaceMtu),
        differing(both.map(|facts| facts.path.gid_type.as_ref())).map(Disagreement::GidType),
        differing(both.map(|facts| Some(&facts.kind))).map(Disagreement::Type),
        read_depth(both, Side::Ours),
        read_depth(both, Side::Theirs),
    ];
    found.into_iter().flatten().collect()
}

/// Says how a peer that is connected elsewhere differs.
pub fn elsewhere(both @ [ours, theirs]: [&Facts; 2]) -> Disagreement {
    match theirs.dest_qpn == Some(ours.qpn) {
        true => Disagreement::Address(both),
        false => Disagreement::Qpn(both),
    }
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
