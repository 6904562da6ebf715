// SPDX-License-Identifier: GPL-2.0

//! The requests and replies. `Documentation/ping-wire.rst` has the formats.

use std::{net::Ipv6Addr, ops::Range};

/// The queue pair that takes MADs, and its Q_Key.
pub const GSI_QPN: u32 = 1;
pub const GSI_QKEY: u32 = 0x8001_0000;

/// The status with which the MAD core answers a request that no agent takes.
pub const UNSUPPORTED: u16 = 0x000c;
pub const OPENIB: u32 = 0x00_1405;

pub type Mad = [u8; 256];

/// The room for the network header at the start of a received datagram.
const GRH_SIZE: usize = 40;
/// A GRH or an IPv6 header fills that room; an IPv4 header takes its last 20 bytes.
const GRH_SOURCE: Range<usize> = 8..24;
const IPV4_SOURCE: Range<usize> = 32..36;

/// The base version, the class, its version and the method.
const KIND: Range<usize> = 0..4;
const GET: u8 = 0x01;
const GET_RESPONSE: u8 = 0x81;
const STATUS: usize = 4;
const TID: usize = 8;
const ATTRIBUTE: Range<usize> = 16..18;
const OUI: Range<usize> = 37..40;
const DATA: usize = 40;

/// Starts the data of ib_pingd's own attributes. `ibping -S` answers those too, but with its name.
const SIGNATURE: &[u8] = b"\0RD\x01";
pub const ECHO_HEADER: usize = 16;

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
    mad.iter_mut().skip(TID).take(4).for_each(|byte| *byte = 0);
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Returns the text before the first NUL.
pub fn text(data: &[u8]) -> String {
    let text = data.split(|&byte| byte == 0).next();
    String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
}

/// A transaction ID, and the data or the status that the host refused with.
pub type Reply = (u64, Result<Vec<u8>, u16>);

/// A class, its version, and an attribute.
type Subject = (u8, u8, u16);

fn get((class, version, attribute): Subject, tid: u64) -> Mad {
    let mut mad = [0; size_of::<Mad>()];
    mad[KIND].copy_from_slice(&[1, class, version, GET]);
    mad[TID..][..8].copy_from_slice(&tid.to_be_bytes());
    mad[ATTRIBUTE].copy_from_slice(&attribute.to_be_bytes());
    mad
}

fn response((class, version, attribute): Subject, mad: &Mad) -> Option<Reply> {
    if mad[KIND] != [1, class, version, GET_RESPONSE] || mad[ATTRIBUTE] != attribute.to_be_bytes() {
        return None;
    }
    let answer = match u16::from_be_bytes(field(mad, STATUS)?) {
        0 => Ok(mad[DATA..].into()),
        status => Err(status),
    };
    Some((u64::from_be_bytes(field(mad, TID)?), answer))
}

/// A Get of `ibping`'s class.
pub struct Request {
    subject: Subject,
    oui: [u8; 3],
}

impl Request {
    fn new(attribute: u16, oui: u32) -> Self {
        let ([_, oui @ ..], subject) = (oui.to_be_bytes(), (0x32, 1, attribute));
        Self { subject, oui }
    }

    pub fn ping(oui: u32) -> Self {
        Self::new(0, oui)
    }

    pub fn echo_qp(oui: u32) -> Self {
        Self::new(0x20, oui)
    }

    pub fn qp(oui: u32) -> Self {
        Self::new(0x21, oui)
    }

    pub fn mad(&self, tid: u64, words: &[u32]) -> Mad {
        let mut mad = get(self.subject, tid);
        mad[OUI].copy_from_slice(&self.oui);
        for (place, word) in mad[DATA..].chunks_mut(4).zip(words) {
            place.copy_from_slice(&word.to_be_bytes());
        }
        mad
    }

    /// Decodes a MAD, if it is a reply to such a request.
    pub fn reply(&self, mad: &Mad) -> Option<Reply> {
        response(self.subject, mad).filter(|_| mad[OUI] == self.oui)
    }
}

#[derive(Debug, PartialEq)]
pub struct EchoQp {
    pub qpn: u32,
    pub qkey: u32,
    pub mtu: usize,
}

impl EchoQp {
    /// Takes only an ordinary QP, so that a false answer cannot turn our probes into MADs.
    pub fn parse(data: &[u8]) -> Option<Self> {
        let data = data.strip_prefix(SIGNATURE)?;
        let word = |index: usize| field(data, 4 * index).map(u32::from_be_bytes);
        let (qpn, qkey, mtu) = (word(0)?, word(1)?, word(2)? as usize);
        let is_mtu = mtu.is_power_of_two() && (256..=4096).contains(&mtu);
        ((2..0xff_ffff).contains(&qpn) && qkey >> 31 == 0 && is_mtu).then_some(Self {
            qpn,
            qkey,
            mtu,
        })
    }
}

/// Returns an echo request of `size` bytes that asks for `back` of them, and the reply to expect.
pub fn echo(tid: u64, size: usize, back: usize) -> (Vec<u8>, Vec<u8>) {
    let header = [
        &b"RDEC\x01\x01"[..],
        &(back as u16).to_be_bytes(),
        &tid.to_be_bytes(),
    ];
    let mut request = header.concat();
    request.extend((ECHO_HEADER..size).map(|index| index as u8));
    let mut reply = request[..back].to_vec();
    reply[5] = 2;
    (request, reply)
}

/// A queue pair that exists.
#[derive(Debug, PartialEq)]
pub struct LiveQp {
    pub state: &'static str,
    pub mtu: u16,
    pub dest_qpn: u32,
}

/// What a peer says of its end of a connection.
#[derive(Debug, PartialEq)]
pub struct QpInfo {
    /// Whether it takes such questions, and whether it has records to look into.
    pub enabled: bool,
    pub recording: bool,
    pub live: Option<LiveQp>,
    /// `key=value` words from its record; none if it has no record.
    pub facts: String,
}

impl QpInfo {
    pub fn parse(data: &[u8]) -> Option<Self> {
        const STATES: [&str; 7] = ["RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"];
        let data = data.strip_prefix(SIGNATURE)?;
        let [looked, state] = field(data, 0)?;
        let mtu = u16::from_be_bytes(field(data, 2)?);
        let dest_qpn = u32::from_be_bytes(field(data, 4)?);
        let state = STATES.get(usize::from(state));
        Some(Self {
            enabled: looked >= 1,
            recording: looked >= 2,
            live: state.map(|&state| LiveQp {
                state,
                mtu,
                dest_qpn,
            }),
            facts: text(&data[8..]),
        })
    }
}

/// The subnet administrator's PathRecord.
const PATH_RECORD: Subject = (0x03, 2, 0x35);
const SA_MASK: usize = 48;
const SA_DATA: usize = 56;

pub struct PathRecord {
    pub lid: u16,
    pub hop_limit: u8,
    pub service_level: u8,
}

/// Asks for one reversible path between two GIDs.
pub fn path_query(tid: u64, from: Ipv6Addr, to: Ipv6Addr) -> Mad {
    // The two GIDs, reversibility and the number of paths.
    const GIVEN: u64 = (1 << 2) | (1 << 3) | (1 << 11) | (1 << 12);
    let mut mad = get(PATH_RECORD, tid);
    mad[SA_MASK..SA_DATA].copy_from_slice(&GIVEN.to_be_bytes());
    let record = &mut mad[SA_DATA..];
    record[8..24].copy_from_slice(&to.octets());
    record[24..40].copy_from_slice(&from.octets());
    record[49] = 0x81;
    mad
}

pub fn path_record(mad: &Mad) -> Option<(u64, Result<PathRecord, u16>)> {
    let ((tid, answer), record) = (response(PATH_RECORD, mad)?, &mad[SA_DATA..]);
    let path = PathRecord {
        lid: u16::from_be_bytes(field(record, 40)?),
        hop_limit: record[47],
        service_level: record[53] & 0xf,
    };
    Some((tid, answer.map(|_| path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pong(name: &[u8]) -> Mad {
        let mut mad = Request::ping(OPENIB).mad(7, &[]);
        mad[3] = 0x81;
        mad[40..][..name.len()].copy_from_slice(name);
        mad
    }

    fn answer(mad: &Mad) -> Option<(u64, Result<String, u16>)> {
        let (tid, answer) = Request::ping(OPENIB).reply(mad)?;
        Some((tid, answer.map(|data| text(&data))))
    }

    #[test]
    fn request_is_that_of_ibping() {
        let mut expected = b"\x01\x32\x01\x01\0\0\0\0\x01\x02\x03\x04\x05\x06\x07\x08".to_vec();
        expected.resize(37, 0);
        expected.extend([0x00, 0x14, 0x05]);
        expected.resize(256, 0);
        let request = Request::ping(OPENIB).mad(0x0102_0304_0506_0708, &[]);
        assert_eq!(request[..], expected);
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
        mad[5] = 0x0c;
        assert_eq!(answer(&mad), Some((7, Err(UNSUPPORTED))));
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
            EchoQp::parse(&[SIGNATURE, words.map(u32::to_be_bytes).as_flattened()].concat())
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
        assert_eq!(EchoQp::parse(b"a host name from ibping -S"), None);
    }
}
