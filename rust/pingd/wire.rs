// SPDX-License-Identifier: GPL-2.0

//! The ping's requests and replies. `Documentation/ping-wire.rst` has the formats.
//!
//! Both ib_pingd and `rdmadiag` compile this file, so it uses nothing but `core`.

#![allow(
    dead_code,
    reason = "the responder and the requester each use their own half"
)]

use core::ops::{Range, RangeInclusive};

pub(crate) type Mad = [u8; 256];

/// The vendor classes of `ibping` and `ibsysstat`.
pub(crate) const PING: u8 = 0x32;
pub(crate) const SYSSTAT: u8 = 0x33;
pub(crate) const VERSION: u8 = 1;
const BASE_VERSION: u8 = 1;

/// The attributes of [`PING`].
pub(crate) const PING_NAME: u16 = 0x00;
pub(crate) const PING_ECHO_QP: u16 = 0x20;
pub(crate) const PING_QP: u16 = 0x21;
/// Those of [`SYSSTAT`].
const SYSSTAT_ALIVE: u16 = 0x10;
const SYSSTAT_NAME: u16 = 0x11;
const SYSSTAT_CPUS: u16 = 0x12;

const GET: u8 = 0x01;
const SET: u8 = 0x02;
const SEND: u8 = 0x03;
const TRAP: u8 = 0x05;
const TRAP_REPRESS: u8 = 0x07;
const RESPONSE: u8 = 0x80;

const BAD_METHOD: u16 = 0x0008;
/// The MAD core answers with this too, if no agent takes a request.
pub(crate) const BAD_ATTRIBUTE: u16 = 0x000c;

const CLASS: usize = 1;
const METHOD: usize = 3;
const STATUS: usize = 4;
pub(crate) const TID: usize = 8;
const ATTRIBUTE: usize = 16;
const RMPP: usize = 24;
const OUI: usize = 37;
const DATA: usize = 40;
/// The class, the transaction and attribute IDs, and the OUI.
const ECHOED: [Range<usize>; 3] = [CLASS..CLASS + 1, TID..ATTRIBUTE + 2, OUI..DATA];
pub(crate) const DATA_SIZE: usize = size_of::<Mad>() - DATA;

const RMPP_DATA: u8 = 1;
const RMPP_ACK: u8 = 2;
const RMPP_ACTIVE: u8 = 1;
const RMPP_FIRST: u8 = 2;
const RMPP_LAST: u8 = 4;
/// The most segments that one acknowledgement brings. It is the MAD core's usual window.
const RMPP_WINDOW: u32 = 64;

/// Starts the data of our own attributes. `ibping -S` answers those too, but with its name.
const SIGNATURE: [u8; 4] = *b"\0RD\x01";
/// Where a record's facts start in the answer to [`Question::Qp`], and the room for them.
const FACTS: usize = 12;
pub(crate) const FACTS_SIZE: usize = DATA_SIZE - FACTS;
/// The state in that answer if there is no queue pair to tell of.
const NO_QP: u8 = u8::MAX;
const UNKNOWN_QP: u8 = NO_QP - 1;

/// The Q_Key of the echo QP. It is not a controlled one, so no echo can pass for a MAD.
pub(crate) const ECHO_QKEY: u32 = u32::from_be_bytes(*b"ping");
const ECHO_REQUEST: [u8; 6] = *b"RDEC\x01\x01";
const ECHO_REPLY: [u8; 6] = *b"RDEC\x01\x02";
pub(crate) const ECHO_HEADER: usize = 16;
/// Neither the special queue pairs nor multicast.
const ORDINARY_QPNS: Range<u32> = 2..0xff_ffff;

#[derive(Debug, PartialEq)]
pub(crate) enum Question {
    Name,
    /// `ibsysstat`'s ping, which is answered with no data.
    Alive,
    /// These segments of the list of CPUs, counting from 1.
    Cpus(RangeInclusive<u32>),
    EchoQp,
    /// The numbers of our queue pair and of the asker's.
    Qp(u32, u32),
    /// One that gets this status.
    Unsupported(u16),
}

pub(crate) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn put<'a>(packet: &mut [u8], offset: usize, bytes: impl IntoIterator<Item = &'a u8>) {
    for (to, from) in packet.iter_mut().skip(offset).zip(bytes) {
        *to = *from;
    }
}

/// A class, its version, and an attribute.
pub(crate) type Subject = (u8, u8, u16);

/// Builds a Get of any class, with no data.
pub(crate) fn get((class, version, attribute): Subject, tid: u64) -> Mad {
    let mut mad = [0; size_of::<Mad>()];
    put(&mut mad, 0, &[BASE_VERSION, class, version, GET]);
    put(&mut mad, TID, &tid.to_be_bytes());
    put(&mut mad, ATTRIBUTE, &attribute.to_be_bytes());
    mad
}

/// Returns the transaction ID and the status, if `mad` is the response to such a [`get`].
pub(crate) fn parse_response(
    (class, version, attribute): Subject,
    mad: &Mad,
) -> Option<(u64, u16)> {
    let matches = field(mad, 0)? == [BASE_VERSION, class, version, GET | RESPONSE]
        && field(mad, ATTRIBUTE)? == attribute.to_be_bytes();
    matches.then_some((
        u64::from_be_bytes(field(mad, TID)?),
        u16::from_be_bytes(field(mad, STATUS)?),
    ))
}

/// Builds a request for an attribute of [`PING`].
pub(crate) fn request(attribute: u16, oui: [u8; 3], tid: u64) -> Mad {
    let mut mad = get((PING, VERSION, attribute), tid);
    put(&mut mad, OUI, &oui);
    mad
}

/// Builds the request that [`parse`] reads as `Question::Qp(responder, requester)`.
pub(crate) fn qp_request(oui: [u8; 3], tid: u64, responder: u32, requester: u32) -> Mad {
    let mut mad = request(PING_QP, oui, tid);
    put(&mut mad, DATA, &responder.to_be_bytes());
    put(&mut mad, DATA + 4, &requester.to_be_bytes());
    mad
}

/// Returns what a MAD asks, or `None` if it must get no answer.
pub(crate) fn parse(mad: &Mad) -> Option<Question> {
    let [BASE_VERSION, class @ (PING | SYSSTAT), VERSION, method] = field(mad, 0)? else {
        return None;
    };
    match method {
        GET => {}
        SEND | TRAP | TRAP_REPRESS | RESPONSE.. => return None,
        _ => return Some(Question::Unsupported(BAD_METHOD)),
    }
    let word = |offset| field(mad, offset).map(u32::from_be_bytes);
    let attribute = u16::from_be_bytes(field(mad, ATTRIBUTE)?);
    let [_, kind, flags] = field(mad, RMPP)?;
    if class == SYSSTAT && flags & RMPP_ACTIVE != 0 {
        // The acknowledgement says all that is needed to go on, so a transfer has no state here.
        let (acknowledged, window) = (word(RMPP + 4)?, word(RMPP + 8)?);
        let window = window.min(acknowledged.saturating_add(RMPP_WINDOW));
        let wanted = Question::Cpus(acknowledged.checked_add(1)?..=window);
        return (kind == RMPP_ACK && attribute == SYSSTAT_CPUS).then_some(wanted);
    }
    Some(match (class, attribute) {
        (PING, PING_NAME) | (SYSSTAT, SYSSTAT_NAME) => Question::Name,
        (PING, PING_ECHO_QP) => Question::EchoQp,
        (PING, PING_QP) => Question::Qp(word(DATA)?, word(DATA + 4)?),
        (SYSSTAT, SYSSTAT_ALIVE) => Question::Alive,
        (SYSSTAT, SYSSTAT_CPUS) => Question::Cpus(1..=1),
        _ => Question::Unsupported(BAD_ATTRIBUTE),
    })
}

/// Builds a reply from zeros.
pub(crate) fn reply(request: &Mad, status: u16, data: &[&[u8]]) -> Mad {
    let method = match field(request, METHOD) {
        Some([SET]) | None => GET,
        Some([method]) => method,
    };
    let mut mad = [0; size_of::<Mad>()];
    put(&mut mad, 0, &[BASE_VERSION, 0, VERSION, method | RESPONSE]);
    put(&mut mad, STATUS, &status.to_be_bytes());
    for range in ECHOED {
        put(
            &mut mad,
            range.start,
            request.get(range).unwrap_or_default(),
        );
    }
    put(&mut mad, DATA, data.iter().copied().flatten());
    mad
}

/// Returns the transaction ID, the status and the data, if `mad` answers such a [`request`].
pub(crate) fn parse_reply(attribute: u16, oui: [u8; 3], mad: &Mad) -> Option<(u64, u16, &[u8])> {
    let (tid, status) = parse_response((PING, VERSION, attribute), mad)?;
    (field(mad, OUI)? == oui).then_some((tid, status, mad.get(DATA..)?))
}

/// Answers with `host.domain`, or with `host` if there is no domain.
///
/// Two names of 64 bytes leave the data well terminated.
pub(crate) fn name(request: &Mad, host: &[u8], domain: &[u8]) -> Mad {
    match domain {
        // A domain that was never set reads "(none)".
        b"" | b"(none)" => reply(request, 0, &[host]),
        _ => reply(request, 0, &[host, b".", domain]),
    }
}

/// Answers with the number of the echo QP, 0 if there is none, and the port's MTU.
pub(crate) fn echo_qp(request: &Mad, qpn: u32, mtu: u32) -> Mad {
    let [qpn, qkey, mtu] = [qpn, ECHO_QKEY, mtu].map(u32::to_be_bytes);
    reply(request, 0, &[&SIGNATURE, &qpn, &qkey, &mtu])
}

/// Reads the data of [`echo_qp`]: the QP's number, its Q_Key, and the MTU.
///
/// It takes only an ordinary QP, so that a false answer cannot turn the probes into MADs.
pub(crate) fn parse_echo_qp(data: &[u8]) -> Option<(u32, u32, u32)> {
    const CONTROLLED: u32 = 1 << 31;
    let data = data.strip_prefix(&SIGNATURE)?;
    let word = |offset| field(data, offset).map(u32::from_be_bytes);
    let (qpn, qkey, mtu) = (word(0)?, word(4)?, word(8)?);
    let is_mtu = mtu.is_power_of_two() && (256..=4096).contains(&mtu);
    (ORDINARY_QPNS.contains(&qpn) && qkey & CONTROLLED == 0 && is_mtu).then_some((qpn, qkey, mtu))
}

/// How much of a [`Question::Qp`] could be looked into.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Looked {
    Nowhere = 0,
    AtLiveQps = 1,
    AtRecordsToo = 2,
}

/// A queue pair that exists.
#[derive(Clone, Copy)]
pub(crate) struct LiveQp {
    pub(crate) state: u8,
    pub(crate) mtu: u16,
    pub(crate) dest_qpn: u32,
}

/// Whether the queue pair that was asked about is there, and connected to the asker.
#[derive(Clone, Copy)]
pub(crate) enum Presence {
    Live(LiveQp),
    Absent,
    /// One has that number, but its driver does not tell more.
    Unknown,
}

pub(crate) fn qp(request: &Mad, looked: Looked, presence: Presence, facts: &[u8]) -> Mad {
    let only = |state| LiveQp {
        state,
        mtu: 0,
        dest_qpn: 0,
    };
    let live = match presence {
        Presence::Live(live) => live,
        Presence::Absent => only(NO_QP),
        Presence::Unknown => only(UNKNOWN_QP),
    };
    let (mtu, dest_qpn) = (live.mtu.to_be_bytes(), live.dest_qpn.to_be_bytes());
    let head = [looked as u8, live.state];
    reply(request, 0, &[&SIGNATURE, &head, &mtu, &dest_qpn, facts])
}

/// Reads the data of [`qp`]. The facts still have their padding.
pub(crate) fn parse_qp(data: &[u8]) -> Option<(Looked, Presence, &[u8])> {
    let (head, facts) = data.split_at_checked(FACTS)?;
    let head = head.strip_prefix(&SIGNATURE)?;
    let [looked, state] = field(head, 0)?;
    let looked = [Looked::Nowhere, Looked::AtLiveQps]
        .into_iter()
        .find(|level| *level as u8 == looked)
        .unwrap_or(Looked::AtRecordsToo);
    let live = LiveQp {
        state,
        mtu: u16::from_be_bytes(field(head, 2)?),
        dest_qpn: u32::from_be_bytes(field(head, 4)?),
    };
    let presence = match state {
        NO_QP => Presence::Absent,
        UNKNOWN_QP => Presence::Unknown,
        _ => Presence::Live(live),
    };
    Some((looked, presence, facts))
}

/// Answers with a segment of `text`, if it has that one. Text that fits one MAD needs no RMPP.
pub(crate) fn segment(request: &Mad, text: &[u8], number: u32) -> Option<Mad> {
    // RMPP counts the reserved byte and the OUI of each segment as payload.
    const OVERHEAD: usize = 4;
    let index = usize::try_from(number.checked_sub(1)?).ok()?;
    let (data, count) = (
        text.chunks(DATA_SIZE).nth(index)?,
        text.len().div_ceil(DATA_SIZE),
    );
    let mut mad = reply(request, 0, &[data]);
    let (flags, length) = match (index == 0, number as usize == count) {
        (true, true) => return Some(mad),
        (true, false) => (
            RMPP_FIRST,
            count.checked_mul(OVERHEAD)?.checked_add(text.len())?,
        ),
        (false, true) => (RMPP_LAST, data.len().checked_add(OVERHEAD)?),
        (false, false) => (0, 0),
    };
    put(&mut mad, RMPP, &[1, RMPP_DATA, RMPP_ACTIVE | flags]);
    put(&mut mad, RMPP + 4, &number.to_be_bytes());
    put(
        &mut mad,
        RMPP + 8,
        &u32::try_from(length).ok()?.to_be_bytes(),
    );
    Some(mad)
}

/// Builds the start of an echo request that asks for `wanted` bytes back.
pub(crate) fn echo_header(tid: u64, wanted: u16) -> [u8; ECHO_HEADER] {
    let mut header = [0; ECHO_HEADER];
    let parts: [&[u8]; 3] = [&ECHO_REQUEST, &wanted.to_be_bytes(), &tid.to_be_bytes()];
    put(&mut header, 0, parts.into_iter().flatten());
    header
}

/// Turns an echo request into its reply, and returns how much of it to send.
///
/// A reply is no request, so two echo QPs cannot keep a datagram going between them.
pub(crate) fn echo(payload: &mut [u8], source_qpn: u32) -> Option<usize> {
    if !ORDINARY_QPNS.contains(&source_qpn) || payload.len() < ECHO_HEADER {
        return None;
    }
    let wanted = u16::from_be_bytes(field(payload, ECHO_REQUEST.len())?);
    let length = usize::from(wanted).max(ECHO_HEADER).min(payload.len());
    let kind = payload.first_chunk_mut()?;
    (*kind == ECHO_REQUEST).then(|| {
        *kind = ECHO_REPLY;
        length
    })
}
