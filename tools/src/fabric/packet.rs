// SPDX-License-Identifier: GPL-2.0

//! Requests, and their replies as the model's types. The ping's own layout is in `wire`.

use super::roce::gid_of;
use super::wire::{self, field, Looked, Presence, Subject};
use crate::model::{
    ping::{Address, LiveQp, QpInfo, Refusal},
    verbs::QpState,
};
use std::{net::Ipv6Addr, ops::Range};

/// The queue pair that takes MADs, and its Q_Key.
pub const GSI_QPN: u32 = 1;
pub const GSI_QKEY: u32 = 0x8001_0000;
/// The OUI that `ibping` uses unless it is given another.
pub const OPENIB: u32 = 0x00_1405;

pub type Mad = wire::Mad;

/// A transaction ID, and the answer.
pub type Reply<T> = (u64, Result<T, Refusal>);

/// The room for the network header at the start of a received datagram.
pub const GRH_SIZE: usize = 40;
/// A GRH or an IPv6 header fills that room; an IPv4 header takes its last 20 bytes.
const GRH_SOURCE: Range<usize> = 8..24;
const IPV4_SOURCE: Range<usize> = 32..36;

/// Splits a received datagram into its network header and its payload.
pub fn split(datagram: &[u8]) -> (&[u8], &[u8]) {
    datagram.split_at_checked(GRH_SIZE).unwrap_or_default()
}

/// Whether a network header has this source. RoCE v1 puts even an IPv4 address into a GRH.
pub fn is_from(header: &[u8], gid: Ipv6Addr) -> bool {
    let as_ipv4 = |ip: std::net::Ipv4Addr| header.get(IPV4_SOURCE) == Some(&ip.octets());
    header.get(GRH_SOURCE) == Some(&gid.octets()) || gid.to_ipv4_mapped().is_some_and(as_ipv4)
}

/// Clears the half of the transaction ID in which the MAD core names the agent.
pub fn clear_agent(mad: &mut [u8]) {
    mad.iter_mut()
        .skip(wire::TID)
        .take(4)
        .for_each(|byte| *byte = 0);
}

/// Returns the text before the first NUL.
fn text(data: &[u8]) -> String {
    let text = data.split(|&byte| byte == 0).next();
    String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
}

fn answer<T>(status: u16, read: impl FnOnce() -> T) -> Result<T, Refusal> {
    let no_agent = status == wire::BAD_ATTRIBUTE;
    (status == 0).then(read).ok_or(Refusal { status, no_agent })
}

fn oui_bytes(oui: u32) -> [u8; 3] {
    let [_, bytes @ ..] = oui.to_be_bytes();
    bytes
}

fn reply<T>(attribute: u16, oui: u32, mad: &Mad, read: fn(&[u8]) -> T) -> Option<Reply<T>> {
    let (tid, status, data) = wire::parse_reply(attribute, oui_bytes(oui), mad)?;
    Some((tid, answer(status, || read(data))))
}

pub fn ping(oui: u32, tid: u64) -> Mad {
    wire::request(wire::PING_NAME, oui_bytes(oui), tid)
}

/// Decodes a reply to [`ping`].
pub fn name(oui: u32, mad: &Mad) -> Option<Reply<String>> {
    reply(wire::PING_NAME, oui, mad, text)
}

#[derive(Debug, PartialEq)]
pub struct EchoQp {
    pub qpn: u32,
    pub qkey: u32,
    pub mtu: usize,
}

pub fn echo_qp_query(oui: u32, tid: u64) -> Mad {
    wire::request(wire::PING_ECHO_QP, oui_bytes(oui), tid)
}

/// Decodes a reply to [`echo_qp_query`]. Its answer is `None` if it names no QP that may be used.
pub fn echo_qp(oui: u32, mad: &Mad) -> Option<Reply<Option<EchoQp>>> {
    reply(wire::PING_ECHO_QP, oui, mad, |data| {
        let (qpn, qkey, mtu) = wire::parse_echo_qp(data)?;
        let mtu = mtu as usize;
        Some(EchoQp { qpn, qkey, mtu })
    })
}

/// Returns an echo request of `size` bytes that asks for `back` of them, and the reply to expect.
pub fn echo(tid: u64, size: usize, back: usize) -> (Vec<u8>, Vec<u8>) {
    const ANY_ORDINARY_QPN: u32 = 2;
    let mut request = Vec::from(wire::echo_header(tid, back as u16));
    request.extend((wire::ECHO_HEADER..size).map(|index| index as u8));
    let mut reply = request.clone();
    let length = wire::echo(&mut reply, ANY_ORDINARY_QPN);
    reply.truncate(length.expect("this is an echo request"));
    (request, reply)
}

pub fn qp_query(oui: u32, tid: u64, theirs: u32, ours: u32) -> Mad {
    wire::qp_request(oui_bytes(oui), tid, theirs, ours)
}

/// Decodes a reply to [`qp_query`]. Its answer is `None` if it is not from ib_pingd.
pub fn qp_info(oui: u32, mad: &Mad) -> Option<Reply<Option<QpInfo>>> {
    fn live(qp: wire::LiveQp) -> Option<LiveQp> {
        use QpState::*;
        let mut states = [Reset, Init, Rtr, Rts, Sqd, Sqe, Error].into_iter();
        Some(LiveQp {
            state: Some(states.nth(qp.state.into())?),
            mtu: qp.mtu.into(),
            dest_qpn: qp.dest_qpn,
        })
    }
    /// What ib_qpsnap says of it comes before the facts of its record.
    fn connected(facts: &str) -> Option<(Option<LiveQp>, &str)> {
        let facts = facts.strip_prefix(" connected_to=")?;
        let (number, rest) = facts.split_at(facts.find(' ').unwrap_or(facts.len()));
        let qp = LiveQp {
            state: None,
            mtu: 0,
            dest_qpn: number.parse().ok()?,
        };
        Some((Some(qp).filter(|qp| qp.dest_qpn != 0), rest))
    }
    reply(wire::PING_QP, oui, mad, |data| {
        let (looked, presence, facts) = wire::parse_qp(data)?;
        let facts = text(facts);
        let (recorded, rest) = connected(&facts).unzip();
        Some(QpInfo {
            enabled: looked != Looked::Nowhere,
            recording: looked == Looked::AtRecordsToo,
            live: match presence {
                Presence::Live(qp) => Some(live(qp)),
                Presence::Absent => Some(None),
                Presence::Unknown => recorded,
            },
            facts: rest.unwrap_or(&facts).into(),
        })
    })
}

/// The subnet administrator's PathRecord.
const PATH_RECORD: Subject = (0x03, 2, 0x35);
const SA_MASK: usize = 48;
const SA_DATA: usize = 56;

pub struct PathRecord {
    pub gid: Ipv6Addr,
    pub lid: u16,
    pub hop_limit: u8,
    pub pkey: u16,
    pub service_level: u8,
}

/// Asks for one reversible path from a GID, in any partition if there is no `pkey`.
pub fn path_query(tid: u64, from: Ipv6Addr, to: Address, pkey: Option<u16>) -> Mad {
    let mut mad = wire::get(PATH_RECORD, tid);
    let mut given = 0u64;
    // A component's bit in the mask, and its place in the record.
    let mut give = |bits: u64, offset: usize, bytes: &[u8]| {
        given |= bits;
        mad[SA_DATA + offset..][..bytes.len()].copy_from_slice(bytes);
    };
    match to {
        Address::Ip(gid) => give(1 << 2, 8, &gid_of(gid).octets()),
        Address::Lid(lid) => give(1 << 4, 40, &lid.to_be_bytes()),
    }
    give(1 << 3, 24, &from.octets());
    // Reversibility, and the number of paths.
    give((1 << 11) | (1 << 12), 49, &[0x81]);
    if let Some(pkey) = pkey {
        give(1 << 13, 50, &pkey.to_be_bytes());
    }
    mad[SA_MASK..SA_DATA].copy_from_slice(&given.to_be_bytes());
    mad
}

/// Decodes a reply to [`path_query`].
pub fn path_record(mad: &Mad) -> Option<Reply<PathRecord>> {
    let ((tid, status), record) = (wire::parse_response(PATH_RECORD, mad)?, &mad[SA_DATA..]);
    let path = PathRecord {
        gid: field::<16>(record, 8)?.into(),
        lid: u16::from_be_bytes(field(record, 40)?),
        hop_limit: record[47],
        pkey: u16::from_be_bytes(field(record, 50)?),
        service_level: record[53] & 0xf,
    };
    Some((tid, answer(status, || path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pong(name: &[u8]) -> Mad {
        let mut mad = ping(OPENIB, 7);
        mad[3] = 0x81;
        mad[40..][..name.len()].copy_from_slice(name);
        mad
    }

    fn answer(mad: &Mad) -> Option<Reply<String>> {
        name(OPENIB, mad)
    }

    #[test]
    fn request_is_that_of_ibping() {
        let mut expected = b"\x01\x32\x01\x01\0\0\0\0\x01\x02\x03\x04\x05\x06\x07\x08".to_vec();
        expected.resize(37, 0);
        expected.extend([0x00, 0x14, 0x05]);
        expected.resize(256, 0);
        let request = ping(OPENIB, 0x0102_0304_0506_0708);
        assert_eq!(request[..], expected);
    }

    /// Returns a MAD of the ping class with the transaction ID 7.
    fn literal(method: u8, attribute: u8, data: &[u8]) -> Mad {
        let mut mad = [0; 256];
        mad[..4].copy_from_slice(&[1, 0x32, 1, method]);
        (mad[15], mad[17], mad[38], mad[39]) = (7, attribute, 0x14, 0x05);
        mad[40..][..data.len()].copy_from_slice(data);
        mad
    }

    fn echo_qp_of(data: &[u8]) -> Option<EchoQp> {
        echo_qp(OPENIB, &literal(0x81, 0x20, data))
            .unwrap()
            .1
            .unwrap()
    }

    #[test]
    fn the_echo_qp_is_asked_for_and_told_in_these_bytes() {
        let (request, data) = (
            echo_qp_query(OPENIB, 7),
            b"\0RD\x01\0\0\0\x11ping\0\0\x04\0",
        );
        assert_eq!(request, literal(1, 0x20, b""));
        assert_eq!(wire::parse(&request), Some(wire::Question::EchoQp));
        assert_eq!(wire::echo_qp(&request, 17, 1024), literal(0x81, 0x20, data));
        let (qpn, qkey, mtu) = (17, 0x7069_6e67, 1024);
        assert_eq!(echo_qp_of(data), Some(EchoQp { qpn, qkey, mtu }));
    }

    #[test]
    fn a_qp_is_asked_about_and_told_of_in_these_bytes() {
        let request = qp_query(OPENIB, 7, 17, 18);
        assert_eq!(request, literal(1, 0x21, b"\0\0\0\x11\0\0\0\x12"));
        assert_eq!(wire::parse(&request), Some(wire::Question::Qp(17, 18)));

        let live = wire::LiveQp {
            state: 6,
            mtu: 1024,
            dest_qpn: 18,
        };
        let reply = wire::qp(
            &request,
            Looked::AtRecordsToo,
            Presence::Live(live),
            b" a=b",
        );
        assert_eq!(
            reply,
            literal(0x81, 0x21, b"\0RD\x01\x02\x06\x04\0\0\0\0\x12 a=b")
        );
        let expected = QpInfo {
            enabled: true,
            recording: true,
            live: Some(Some(LiveQp {
                state: Some(QpState::Error),
                mtu: 1024,
                dest_qpn: 18,
            })),
            facts: " a=b".into(),
        };
        assert_eq!(qp_info(OPENIB, &reply), Some((7, Ok(Some(expected)))));

        for (looked, byte) in [(Looked::Nowhere, 0), (Looked::AtLiveQps, 1)] {
            let reply = wire::qp(&request, looked, Presence::Absent, b"");
            assert_eq!(reply, literal(0x81, 0x21, &[0, b'R', b'D', 1, byte, 0xff]));
            let info = qp_info(OPENIB, &reply).unwrap().1.unwrap().unwrap();
            assert_eq!(
                (info.enabled, info.recording, info.live),
                (byte == 1, false, Some(None))
            );
        }
    }

    #[test]
    fn where_the_driver_cannot_tell_the_recorder_may() {
        let told = |facts: &[u8]| {
            let request = qp_query(OPENIB, 7, 17, 18);
            let reply = wire::qp(&request, Looked::AtRecordsToo, Presence::Unknown, facts);
            assert_eq!(reply[45], 0xfe);
            let info = qp_info(OPENIB, &reply).unwrap().1.unwrap().unwrap();
            (info.live.map(|live| live.map(|qp| qp.dest_qpn)), info.facts)
        };
        assert_eq!(told(b" a=b"), (None, " a=b".into()));
        assert_eq!(told(b" connected_to=0"), (Some(None), "".into()));
        assert_eq!(
            told(b" connected_to=18 a=b"),
            (Some(Some(18)), " a=b".into())
        );
    }

    #[test]
    fn an_echo_has_these_bytes() {
        let (request, reply) = echo(7, 20, 18);
        assert_eq!(
            request,
            b"RDEC\x01\x01\0\x12\0\0\0\0\0\0\0\x07\x10\x11\x12\x13"
        );
        assert_eq!(reply, b"RDEC\x01\x02\0\x12\0\0\0\0\0\0\0\x07\x10\x11");
    }

    #[test]
    fn name_may_be_unterminated_or_not_utf8() {
        assert_eq!(answer(&pong(b"node\0rest")), Some((7, Ok("node".into()))));
        assert_eq!(answer(&pong(&[b'x'; 216])), Some((7, Ok("x".repeat(216)))));
        assert_eq!(answer(&pong(b"a\xffb")), Some((7, Ok("a\u{fffd}b".into()))));
    }

    #[test]
    fn status_replaces_the_name() {
        let mut mad = pong(b"node");
        for (status, no_agent) in [(0x0c, true), (0x01, false)] {
            mad[5] = status as u8;
            assert_eq!(answer(&mad), Some((7, Err(Refusal { status, no_agent }))));
        }
    }

    #[test]
    fn other_mads_are_ignored() {
        for offset in [0, 1, 2, 3, 16, 17, 37, 38, 39] {
            let mut mad = pong(b"node");
            mad[offset] ^= 0x80;
            assert_eq!(answer(&mad), None, "byte {offset}");
        }
    }

    #[test]
    fn source_is_found_in_either_header() {
        let [ipv4, ipv6] = ["::ffff:192.0.2.2", "2001:db8::2"].map(|ip| ip.parse().unwrap());
        let mut header = [0; 40];
        header[32..36].copy_from_slice(&[192, 0, 2, 2]);
        assert!(is_from(&header, ipv4) && !is_from(&header, ipv6) && !is_from(&[], ipv4));
        header = [0; 40];
        header[8..24].copy_from_slice(&ipv6.octets());
        assert!(is_from(&header, ipv6) && !is_from(&header, ipv4));
    }

    #[test]
    fn only_an_ordinary_echo_qp_is_believed() {
        let parse = |words: [u32; 3]| {
            echo_qp_of(&[b"\0RD\x01", words.map(u32::to_be_bytes).as_flattened()].concat())
        };
        let (qpn, qkey, mtu) = (17, 5, 1024);
        assert_eq!(parse([17, 5, 1024]), Some(EchoQp { qpn, qkey, mtu }));
        for bad in [
            [0, 5, 1024],
            [1, 5, 1024],
            [17, GSI_QKEY, 1024],
            [17, 5, 8192],
            [17, 5, 0],
        ] {
            assert_eq!(parse(bad), None, "{bad:?}");
        }
        assert_eq!(echo_qp_of(b"a host name from ibping -S"), None);
    }
}
