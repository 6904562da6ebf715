// SPDX-License-Identifier: GPL-2.0

//! The first inputs of each target, cut small from the samples, since small inputs run faster.

use crate::targets::{gzip, pack, MEMBER};
use flate2::read::GzDecoder;
use rdmadiag::{
    fabric::packet::{echo_qp_query, path_query, ping, qp_query, OPENIB},
    model::bundle::format::{
        ADDRESSES, DEVICES, HISTORY, LIVE, MANIFEST, PANICS, QPS, RING, RING_STATS, SNAPSHOTS,
    },
    model::ping::Address,
    render::metrics::http::MAX_REQUEST,
};
use serde_json::Value;
use std::{collections::BTreeMap, io, net::Ipv6Addr};

const RING_LOG: &str = include_str!("../tests/samples/ring-v1.txt");
const TEXT: &str = include_str!("../tests/samples/snapshots-v1.txt");
const PANIC: &str = include_str!("../tests/samples/panic-v1.txt");
const NOTES: &str = include_str!("../tests/samples/history-v1.txt");
pub const LINES: &str = include_str!("../tests/samples/snapshots-v1.jsonl");
pub const MADSTAT: &str = include_str!("../tests/samples/madstat-v1.txt");
const TRUTH: &str = include_str!("../tests/samples/bundle-v1/truth.json");
pub const ALPHA: &[u8] = include_bytes!("../tests/samples/bundle-v1/alpha.tar.gz");
const BRAVO: &[u8] = include_bytes!("../tests/samples/bundle-v1/bravo.tar.gz");

type Seeds = Vec<Vec<u8>>;
type Files = BTreeMap<String, String>;

fn seeds<T: Into<Vec<u8>>>(all: impl IntoIterator<Item = T>) -> Seeds {
    all.into_iter().map(Into::into).collect()
}

fn unpack(bundle: &[u8]) -> Files {
    let mut archive = tar::Archive::new(GzDecoder::new(bundle));
    let files = archive.entries().unwrap().map(|entry| {
        let entry = entry.unwrap();
        let path = String::from_utf8(entry.path_bytes().into()).unwrap();
        let text = io::read_to_string(entry).unwrap();
        (path.split_once('/').unwrap().1.into(), text)
    });
    files.collect()
}

fn utf16(text: &str) -> Vec<u8> {
    let units = [0xfeff].into_iter().chain(text.encode_utf16());
    units.flat_map(u16::to_le_bytes).collect()
}

pub fn ring() -> Seeds {
    let sdp = "0 : [ 0.000000] Created - [7{1} 50:60] skb: c0ffee00 send:9\n\
               1 : [ 0.000010] post_send mid = SDP_MID_DATA - [7 50:60] skb: c0ffee00 post:3\n\
               2 : [ 0.000030] tx completion - [7 50:60] skb: c0ffee00 poll:5\n";
    let wrapped = RING_LOG[..600].replace(" - [", "\r\n> \x1b[0m- [");
    let lines = Vec::from_iter(RING_LOG.split_inclusive('\n'));
    let mut all = seeds(lines.chunks(10).map(<[_]>::concat));
    all.extend([RING_LOG.into(), sdp.into(), utf16(sdp), wrapped.into()]);
    all
}

pub fn snapshots() -> Seeds {
    let live = &unpack(ALPHA)[LIVE];
    let blocks = [TEXT, live].map(|text| text.split_inclusive("\n\n"));
    let blocks = Vec::from_iter(blocks.into_iter().flatten());
    let indented = format!(
        "[\n{:#}]",
        LINES.lines().next().unwrap().parse::<Value>().unwrap()
    );
    // Neighbours are often the two ends of one connection.
    let mut all = seeds(blocks.windows(2).map(<[_]>::concat));
    all.extend(seeds(LINES.split_inclusive('\n')));
    let behind = blocks[1].lines().map(|line| format!("n1: {line}\n"));
    let reasoned = "  failure site=device fatal=true reason=REQ_TX_PCI_ERROR reason_code=24\nend";
    let vague = blocks[1]
        .replace("rdma_rxe", "bnxt_re")
        .replace("backend=rxe", "backend=none");
    all.extend([
        blocks[1].replace("\nend", &format!("\n{reasoned}")).into(),
        vague.into(),
        utf16(blocks[1]),
        indented.into(),
        String::from_iter(behind).into(),
    ]);
    all
}

/// Returns the members of a bundle, with the records and events of only one QP.
fn members(files: &Files, qpn: &Value) -> String {
    let only = |path: &str, end: &'static str, wanted: &dyn Fn(&str) -> bool| {
        String::from_iter(files[path].split_inclusive(end).filter(|part| wanted(part)))
    };
    let record = |block: &str| block.contains(&format!(" qpn={qpn} ")) || !block.contains(" qpn=");
    let event = |line: &str| line.contains(&format!(" qp {qpn} ")) || line.contains(" port ");
    let json = |path: &str| files[path].parse::<Value>().unwrap();
    let (mut manifest, mut devices) = (json(MANIFEST), json(DEVICES));
    let is_read = |item: &Value| [DEVICES, QPS, ADDRESSES].iter().any(|p| item["path"] == *p);
    manifest["items"].as_array_mut().unwrap().retain(is_read);
    for attributes in devices.as_object_mut().unwrap().values_mut() {
        let words = ["gids/", "/lid", "/state", "_err"];
        (attributes.as_object_mut().unwrap())
            .retain(|key, _| words.iter().any(|w| key.contains(w)));
    }
    let mut listed = json(QPS);
    (listed.as_array_mut().unwrap()).retain(|qp| qp["lqpn"] == *qpn);
    let addresses = r#"[{"ifname":"eth0","mtu":1500,"addr_info":[{"local":"192.0.2.9"}]}]"#;
    let members = [
        (MANIFEST, manifest.to_string()),
        (DEVICES, devices.to_string()),
        (QPS, listed.to_string()),
        (ADDRESSES, addresses.into()),
        (SNAPSHOTS, only(SNAPSHOTS, "\n\n", &record)),
        (LIVE, only(LIVE, "\n\n", &record)),
        (RING, only(RING, "\n", &event)),
        (RING_STATS, files[RING_STATS].clone()),
    ];
    String::from_iter(members.map(|(path, text)| format!("{MEMBER}{path}\n{text}")))
}

pub fn bundle() -> Seeds {
    let ([alpha, bravo], mut all) = ([ALPHA, BRAVO].map(unpack), Vec::new());
    for case in TRUTH
        .parse::<Value>()
        .unwrap()
        .as_object()
        .unwrap()
        .values()
    {
        let ours = members(&alpha, &case["alpha"]);
        all.push(ours.clone() + &members(&bravo, &case["bravo"]));
        all.push(ours);
    }
    let bare = members(&alpha, &Value::Null);
    let saved = |line| format!("{bare}{MEMBER}var/lib/rdmadiag/snapshots.jsonl\n{line}\n");
    all.extend(LINES.lines().map(saved));
    all.push(format!("{bare}{MEMBER}{PANICS}pstore\n{PANIC}"));
    all.push(format!("{bare}{MEMBER}{HISTORY}\n{NOTES}"));
    seeds(all)
}

pub fn archive() -> Seeds {
    let mut manifest: Value = unpack(ALPHA)[MANIFEST].parse().unwrap();
    manifest["items"] = Value::Array(Vec::new());
    let (manifest, long) = (manifest.to_string(), "folder/".repeat(20));
    let tar = pack(&[
        (MANIFEST.as_bytes(), manifest.as_bytes()),
        (format!("{long}name").as_bytes(), b"text"),
    ]);
    // The header of a long name becomes one of extended attributes.
    let mut extended = tar.clone();
    let name = memchr::memmem::find(&tar, b"././@LongLink").unwrap();
    let records = format!("10 size=4\n{0} path={long:.1$}\n", 135, 125);
    extended[name + 156] = b'x';
    extended[name + 512..][..records.len()].copy_from_slice(records.as_bytes());
    let nested = pack(&[
        (
            b"sosreport-a/sos_commands/rdmadiag/bundle.tar.gz",
            &gzip(&tar),
        ),
        (b"job.log", &log()[1]),
    ]);
    let joined = [gzip(&tar), gzip(&tar)].concat();
    let mut all = vec![gzip(&tar), tar, extended, nested, joined];
    all.extend(seeds([
        &include_bytes!("../tests/samples/inputs/dumps.log.xz")[..],
        include_bytes!("../tests/samples/inputs/dumps.log.zst"),
        include_bytes!("../tests/samples/inputs/dumps.zip"),
    ]));
    all
}

pub fn log() -> Seeds {
    let samples = [
        include_str!("../tests/samples/logs/nccl.log"),
        include_str!("../tests/samples/logs/ucx.log"),
        include_str!("../tests/samples/logs/dumps.log"),
    ];
    let lines = Vec::from_iter(samples.iter().flat_map(|text| text.split_inclusive('\n')));
    let mut all = seeds(lines.chunks(5).map(<[_]>::concat));
    let ours = samples[1]
        .replace("cn04", "alpha")
        .replace("198.51.100.44", "192.0.2.2");
    all.extend(seeds([
        PANIC.into(),
        format!("Dec 25 09:07:14 n1 job[7]: [1,0]<stderr>:{}", lines[3]),
        format!(
            "gpu13:1:1 [0] NCCL INFO Bootstrap: Using eth0:192.0.2.13<0>\n{}",
            lines[3]
        ),
        ours.replace("0x144", "0x12")
            .replace("0x244", "0x12")
            .replace("mlx5_0", "rxe0"),
    ]));
    all
}

pub fn replies() -> Seeds {
    let reply = |mut mad: [u8; 256], data: &[u8]| {
        mad[3] = 0x81;
        mad[40..][..data.len()].copy_from_slice(data);
        [&[0; 40], &mad[..]].concat()
    };
    let mut all = vec![
        reply(ping(OPENIB, 1), b"node.example"),
        reply(
            echo_qp_query(OPENIB, 1),
            b"\0RD\x01\0\0\0\x11\0\0\0\x05\0\0\x04\0",
        ),
        reply(
            path_query(1, Ipv6Addr::LOCALHOST, Address::Lid(2), Some(0x8001)),
            b"",
        ),
    ];
    for facts in [
        "site=responder check=mtu_mismatch event=QP_REQ_ERR mtu=256 length=9 payload=8 posted=7",
        "check=key role=rkey fault=unknown deregistered=true age_ms=18446744073709551",
        "site=requester error=RETRY_EXC_ERR queue=cq abandoned=rnr asked=true",
    ] {
        let data = format!("\0RD\x01\x02\x06\x04\0\0\0\0\x11class=failure {facts}");
        all.push(reply(qp_query(OPENIB, 1, 0, 0), data.as_bytes()));
    }
    let unqueried =
        b"\0RD\x01\x02\xfe\0\0\0\0\0\0 connected_to=17 class=failure site=device reason_code=24";
    all.push(reply(qp_query(OPENIB, 1, 0, 0), unqueried));
    all
}

pub fn counters() -> Seeds {
    let files = unpack(ALPHA);
    seeds([MADSTAT, &files["proc/driver/ib_pingd"], &files[RING_STATS]])
}

pub fn journal() -> Seeds {
    let lines = Vec::from_iter(LINES.split_inclusive('\n'));
    let short = r#"{"id":1,"time_ns":2,"wall_ns":3,"boot_id":"BOOT"}"#.to_owned() + "\n";
    let mut all = seeds(lines.chunks(4).map(|parts| parts.join("\x0c")));
    all.push([&*short; 4].join("\x0c").into());
    all
}

pub fn http() -> Seeds {
    seeds([
        "GET /metrics?a=1 HTTP/1.1\r\nHost: node\r\n\r\n",
        "HEAD /metrics HTTP/1.0\n\n",
        "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nab",
        &format!("GET /metrics?{}", "a".repeat(MAX_REQUEST)),
        &format!("GET /metrics HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(65)),
    ])
}

pub fn hosts() -> Seeds {
    let list = "Host\n192.0.2.2 a # why\r\nnode-7.example slots=4\n\"fe80::1%eth0\";\n0x12\n";
    vec![
        list.into(),
        utf16(list),
        "n[08-10,3]x[1-2],a\nme@b:4\nrank 0=c slot=1\n".into(),
    ]
}

pub fn mask() -> Seeds {
    seeds([
        "dev rxe0 mrn 2 rkey 0x2ab lkey 0x2ab pkey 0xffff\n",
        "siw: write stag: 0000ab00 != deadbeef\ndump: 00000000 0000ab12 10000204 ffffffff\n",
        r#"comm="context=" context="00ab" {"context": "ff","lkey":"0xbeef"}"#,
    ])
}
