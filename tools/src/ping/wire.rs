// SPDX-License-Identifier: GPL-2.0

//! The MADs of `ibping`.

use std::{net::IpAddr, ops::Range};

/// The queue pair that takes MADs, and its Q_Key.
pub const GSI_QPN: u32 = 1;
pub const GSI_QKEY: u32 = 0x8001_0000;

/// The status with which the MAD core answers a request that no agent takes.
pub const UNSUPPORTED: u16 = 0x000c;

const MAD_SIZE: usize = 256;
/// The room for the network header at the start of a received datagram.
const GRH_SIZE: usize = 40;
/// An IPv6 header fills that room; an IPv4 header takes its last 20 bytes.
const IPV6_SOURCE: Range<usize> = 8..24;
const IPV4_SOURCE: Range<usize> = 32..36;

/// The base version, the class, its version and the method.
const GET: [u8; 4] = [1, 0x32, 1, 0x01];
const GET_RESPONSE: [u8; 4] = [1, 0x32, 1, 0x81];
const OPENIB: [u8; 3] = [0x00, 0x14, 0x05];

const KIND: Range<usize> = 0..4;
const STATUS: Range<usize> = 4..6;
const TID: Range<usize> = 8..16;
const ATTRIBUTE: Range<usize> = 16..18;
const OUI: Range<usize> = 37..40;
const DATA: Range<usize> = 40..MAD_SIZE;

pub fn request(tid: u64) -> [u8; MAD_SIZE] {
    let mut mad = [0; MAD_SIZE];
    mad[KIND].copy_from_slice(&GET);
    mad[TID].copy_from_slice(&tid.to_be_bytes());
    mad[OUI].copy_from_slice(&OPENIB);
    mad
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub tid: u64,
    /// The host's name, or the status that it refused with.
    pub answer: Result<String, u16>,
}

impl Reply {
    /// Decodes a datagram, unless it is anything but a whole ping reply from `host`'s GSI QP.
    pub fn parse(datagram: &[u8], source_qpn: u32, host: IpAddr) -> Option<Self> {
        let (header, mad) = datagram.split_first_chunk::<GRH_SIZE>()?;
        let mad: &[u8; MAD_SIZE] = mad.try_into().ok()?;
        let from_host = match host {
            IpAddr::V4(host) => header[IPV4_SOURCE] == host.octets(),
            IpAddr::V6(host) => header[IPV6_SOURCE] == host.octets(),
        };
        let is_pong = mad[KIND] == GET_RESPONSE && mad[ATTRIBUTE] == [0; 2] && mad[OUI] == OPENIB;
        if !from_host || source_qpn != GSI_QPN || !is_pong {
            return None;
        }
        let name = mad[DATA].split(|&byte| byte == 0).next()?;
        Some(Self {
            tid: u64::from_be_bytes(mad[TID].try_into().ok()?),
            answer: match u16::from_be_bytes(mad[STATUS].try_into().ok()?) {
                0 => Ok(String::from_utf8_lossy(name).into_owned()),
                status => Err(status),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{Ipv4Addr, Ipv6Addr};

    const HOST: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));

    fn pong(name: &[u8]) -> Vec<u8> {
        let mut datagram = [&[0; 32][..], &[192, 0, 2, 2, 192, 0, 2, 1], &request(7)].concat();
        datagram[43] = 0x81;
        datagram[80..][..name.len()].copy_from_slice(name);
        datagram
    }

    fn answer(datagram: &[u8]) -> Option<Result<String, u16>> {
        Reply::parse(datagram, 1, HOST).map(|reply| reply.answer)
    }

    #[test]
    fn request_is_that_of_ibping() {
        let mut expected = b"\x01\x32\x01\x01\0\0\0\0\x01\x02\x03\x04\x05\x06\x07\x08".to_vec();
        expected.resize(37, 0);
        expected.extend([0x00, 0x14, 0x05]);
        expected.resize(256, 0);
        assert_eq!(request(0x0102_0304_0506_0708)[..], expected);
    }

    #[test]
    fn reply_gives_its_id_and_name() {
        let answer = Ok("node".into());
        let reply = Reply::parse(&pong(b"node\0rest"), 1, HOST);
        assert_eq!(reply, Some(Reply { tid: 7, answer }));
    }

    #[test]
    fn name_may_be_unterminated_or_not_utf8() {
        assert_eq!(answer(&pong(&[b'x'; 216])), Some(Ok("x".repeat(216))));
        assert_eq!(answer(&pong(b"a\xffb")), Some(Ok("a\u{fffd}b".into())));
    }

    #[test]
    fn status_replaces_the_name() {
        let mut datagram = pong(b"node");
        datagram[45] = 0x0c;
        assert_eq!(answer(&datagram), Some(Err(UNSUPPORTED)));
    }

    #[test]
    fn only_a_whole_mad_counts() {
        let mut datagram = pong(b"node");
        assert!((0..datagram.len()).all(|length| answer(&datagram[..length]).is_none()));
        datagram.push(0);
        assert_eq!(answer(&datagram), None);
    }

    #[test]
    fn other_senders_and_other_mads_are_ignored() {
        assert_eq!(Reply::parse(&pong(b""), 2, HOST), None);
        for offset in [32, 35, 40, 41, 42, 43, 56, 57, 77, 78, 79] {
            let mut datagram = pong(b"node");
            datagram[offset] ^= 0x80;
            assert_eq!(answer(&datagram), None, "byte {offset}");
        }
    }

    #[test]
    fn ipv6_source_is_checked() {
        let host = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 2);
        let mut datagram = pong(b"node");
        assert_eq!(Reply::parse(&datagram, 1, host.into()), None);
        datagram[8..24].copy_from_slice(&host.octets());
        assert!(Reply::parse(&datagram, 1, host.into()).is_some());
    }
}
