// SPDX-License-Identifier: GPL-2.0

//! What a bundle gives reason to suspect, but cannot show.

use super::compare::{oldest_request, past, unacknowledged};
use crate::{
    analysis::snapshot::Guess,
    model::{
        cluster::{End, Host, Ns, SECOND},
        snapshot::Facts,
        verbs::WcStatus,
    },
};

/// The largest path MTU whose packets fit into 1500 bytes.
const SAFE_PAYLOAD: u64 = 1024;
/// IPv4, UDP, the base transport header and the CRC.
const LEAST_HEADERS: u64 = 44;
/// rxe, whose PSNs can be seen, sends so many packets without asking for an answer.
const UNASKED_PACKETS: i64 = 64;

/// Scripts depend on the names.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Suggestion<'a> {
    /// One end's address left its GID table.
    GidChange {
        host: &'a Host,
        address: &'a str,
        when: Removal,
    },
    /// The peer still expects a packet that we have sent.
    RequestsLost,
    /// The peer has received it.
    AnswersLost,
    /// Packets no longer fit our own interface.
    InterfaceMtu { payload: u64, mtu: u32 },
    /// A hop may drop packets of this size.
    HopMtu {
        payload: u64,
        smaller_passed: bool,
        class: Option<u8>,
    },
    /// The path may drop this class. `record` is our record's ID, while the kernel has it.
    TrafficClass { class: u8, record: Option<u64> },
    /// Our record's own cause suggests it.
    Guess(Guess),
}

impl Suggestion<'_> {
    /// Whether it names a fault of the path that a ping can test.
    pub(super) fn is_testable(&self) -> bool {
        matches!(self, Self::HopMtu { .. } | Self::TrafficClass { .. })
    }

    /// Whether nothing is left to guess after it.
    pub(super) fn is_decisive(&self) -> bool {
        matches!(self, Self::GidChange { .. })
    }
}

/// When an address was removed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Removal {
    BeforeFailure(Ns),
    AtFailure,
    /// The record tells of it, and the ring does not.
    WhileInUse,
}

/// Tells of an end's address having left its GID table in the QP's life, up to a time of its host.
pub fn gid_change<'a>(end: End<'a>, address: &'a str, failure: Ns) -> Option<Suggestion<'a>> {
    let host = end.host;
    let removals = address
        .parse()
        .ok()
        .and_then(|address| host.removals.get(&address));
    let removals = removals.map_or(&[][..], Vec::as_slice);
    // The ring may hear of it a moment after the driver.
    let before = &removals[..removals.partition_point(|&time| time <= failure + SECOND)];
    let removed = before
        .last()
        .filter(|&&time| Some(time) > end.life.created());
    let when = match removed.map(|removed| failure - removed) {
        Some(ago) if ago > 0 => Removal::BeforeFailure(ago),
        Some(_) => Removal::AtFailure,
        None if end.life.trouble()?.path.source_gone => Removal::WhileInUse,
        None => return None,
    };
    Some(Suggestion::GidChange {
        host,
        address,
        when,
    })
}

/// Says in which direction our packets were lost, from how far the peer got.
///
/// A responder is asked to answer only a request's last packet, and one of many within a long one.
pub fn direction([ours, theirs]: [&Facts; 2]) -> Option<Suggestion> {
    let expected = (theirs.attributes.rq_psn).filter(|_| theirs.attributes.queried)?;
    let oldest = unacknowledged(ours)?;
    let received = past(oldest, expected);
    if received == 0 {
        return Some(Suggestion::RequestsLost);
    }
    let request = oldest_request(ours)?;
    let packets = match request.opcode.as_ref()?.is_read_or_atomic() {
        true => return Some(Suggestion::AnswersLost),
        false => (request.length?).div_ceil(ours.attributes.mtu.filter(|&mtu| mtu != 0)?.into()),
    };
    let packets = i64::try_from(packets.max(1)).ok()?;
    let left = request.psn.map(|first| packets - past(first, oldest));
    match left {
        _ if received >= left.unwrap_or(packets) => Some(Suggestion::AnswersLost),
        _ if received >= 2 * UNASKED_PACKETS => Some(Suggestion::AnswersLost),
        Some(_) if received <= UNASKED_PACKETS => Some(Suggestion::RequestsLost),
        _ => None,
    }
}

/// Returns the length of the largest request that is known to have got through.
fn largest_passed(facts: &Facts) -> Option<u64> {
    let done = facts.send_cq.iter().flat_map(|cq| &cq.latest);
    let done = done.filter(|done| done.own && done.status == Some(WcStatus::Success));
    done.filter_map(|done| done.length).max()
}

/// What may make a RoCE path drop this QP's packets and pass others.
pub fn path<'a>(end: End, facts: &'a Facts) -> Vec<Suggestion<'a>> {
    let roce = facts.path.dlid.is_none() && !facts.iwarp;
    if !roce || facts.path.destination.is_none() {
        return Vec::new();
    }
    let class = facts.path.traffic_class.filter(|&class| class != 0);
    // Hardware does not show the request, which may then have had any size.
    let length = oldest_request(facts).and_then(|request| request.length);
    let payload = length
        .unwrap_or(u64::MAX)
        .min(facts.attributes.mtu.unwrap_or(0).into());
    let passed = largest_passed(facts);

    let size = match end.interface_mtu() {
        Some(mtu) if payload + LEAST_HEADERS > mtu.into() => {
            Some(Suggestion::InterfaceMtu { payload, mtu })
        }
        _ if payload > SAFE_PAYLOAD && passed < Some(payload) => Some(Suggestion::HopMtu {
            payload,
            smaller_passed: passed.is_some(),
            class,
        }),
        _ => None,
    };
    let record = end.host.holds(facts).then_some(facts.id);
    let class = class.map(|class| Suggestion::TrafficClass { class, record });
    size.into_iter().chain(class).collect()
}
