// SPDX-License-Identifier: GPL-2.0

//! Each parser, the code that uses its result, and what must hold for any input.

use crate::{
    command::{harmless, input, rdmadiag},
    seeds,
};
use flate2::{write::GzEncoder, Compression};
use memchr::memmem;
use rdmadiag::{
    analysis::{
        mad::{rows, writers},
        metrics::{FailureTally, PeerTally},
        ping::judge,
        snapshot::{Answer, Peers, Timeline},
    },
    fabric::{
        packet::{self, Mad, OPENIB},
        tally::Tally,
    },
    model::{
        bundle::format::MANIFEST,
        mad::Sample,
        ping::{Address, Probe},
        snapshot::Record,
    },
    render::{
        self,
        metrics::{
            self,
            http::{Page, State, MAX_REQUEST},
        },
        snapshot::{account, status, Reply, Report},
        terminal,
    },
    source::{
        host::mask::{self, Rule},
        mad,
        modules::{parse_pingd, parse_ring, Modules},
        ring::Entries,
        snapshot::{older_parts, parse_summary, read_saved, Journal},
        targets,
    },
};
use serde_json::Value;
use std::{
    collections::HashSet,
    fs,
    io::Write,
    net::Ipv6Addr,
    path::PathBuf,
    str,
    sync::LazyLock,
    time::{Duration, Instant},
};

/// In the input of [`bundle`], this and a path make the line that begins a member.
pub const MEMBER: &str = "\n==> ";

/// That of QP 17 on rxe0, which the sample of the ring has too.
static RECORD: LazyLock<Record> = LazyLock::new(|| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(seeds::LINES.as_bytes()).unwrap();
    read_saved(&[file.path().into()]).unwrap().records.remove(0)
});

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Runs a command for text and for JSON, which must end alike. Returns the JSON.
fn both_ways(arguments: &str, files: &[PathBuf]) -> Value {
    let text = rdmadiag(arguments, files);
    let json = rdmadiag(&format!("--json {arguments}"), files);
    assert_eq!(text.status, json.status);
    json.json()
}

fn check_json(value: &impl serde::Serialize) {
    let mut out = Vec::new();
    terminal::json_line(&mut out, value).unwrap();
    harmless(&out).parse::<Value>().unwrap();
}

/// Each line must be a comment or a sample, and no series may come twice.
fn check_metrics(modules: &Modules) {
    let mut tally = FailureTally::default();
    if let Some(listing) = &modules.snapshots {
        tally.update(listing);
    }
    let metrics = metrics::page(modules, &PeerTally::default(), Some(&tally), Duration::ZERO);
    let (text, mut seen) = (metrics.to_string(), HashSet::new());
    for line in harmless(text.as_bytes()).lines() {
        if line.starts_with("# HELP rdmadiag_") || line.starts_with("# TYPE rdmadiag_") {
            continue;
        }
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert!(
            value.parse::<f64>().is_ok() && seen.insert(series),
            "{line}"
        );
        let unescaped = series.replace(r"\\", "").replace(r#"\""#, "");
        let frame = String::from_iter(unescaped.split('"').step_by(2));
        let fits = |c: char| c.is_ascii_lowercase() || "_{=,}".contains(c);
        assert!(frame.chars().all(fits), "{line}");
        assert_eq!(frame.contains('{'), frame.ends_with('}'), "{line}");
    }
}

pub fn ring(data: &[u8]) {
    let file = [input(0, data)];
    let analysis = both_ways("prf analyze --per-event --from post --to completion", &file);
    let trace = rdmadiag("prf export", &file).json();
    let events = items(&trace["traceEvents"]).iter();
    let instants = events.filter(|event| event["ph"] == "i").count() as u64;
    assert_eq!(analysis["events"].as_u64().unwrap_or(0), instants);
    for stats in ["send_to_posted", "qp_send_latency", "pair"].map(|key| &analysis[key]) {
        let figures = ["min_us", "median_us", "p99_us", "max_us"].map(|key| stats[key].as_u64());
        assert!(figures.is_sorted(), "{stats}");
    }

    let text = String::from_utf8_lossy(data);
    let lines = Timeline::new(Entries::new(&text, 17_000_000_000)).of(&RECORD.facts);
    assert!(lines.iter().all(|line| text.contains(line)));
}

pub fn snapshots(data: &[u8]) {
    let file = [input(0, data)];
    let list = both_ways("snap list --file", &file);
    for record in items(&list).iter().take(2) {
        let shown = both_ways(&format!("snap show {} --file", record["id"]), &file);
        assert_eq!(shown["id"], record["id"]);
    }
    if list.is_array() {
        let saved = [input(1, format!("{list:#}").as_bytes())];
        let again = rdmadiag("snap list --json --file", &saved).json();
        let causes = |list| Vec::from_iter(items(list).iter().map(|r| (&r["id"], &r["cause"])));
        assert_eq!(causes(&list), causes(&again), "a list does not read back");
    }
    if let Ok(listing) = read_saved(&file) {
        let mut out = Vec::new();
        for each in &listing.statuses {
            status(&mut out, each, false).unwrap();
        }
        harmless(&out);
        check_metrics(&Modules {
            snapshots: Some(listing),
            ..Modules::default()
        });
    }
}

/// The input is a file of `snap watch` and its older parts, with form feeds between them.
pub fn journal(data: &[u8]) {
    const LIMIT: u64 = 8192;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved");
    let parts = Vec::from_iter([path.clone()].into_iter().chain(older_parts(&path)));
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    for (part, bytes) in parts.iter().zip(data.split(|byte| *byte == 0x0c)) {
        let text = str::from_utf8(bytes).map(|text| text.replace("BOOT", boot.trim()));
        if !bytes.is_empty() {
            fs::write(part, text.as_ref().map_or(bytes, String::as_bytes)).unwrap();
        }
    }
    rdmadiag("snap list --file", &parts[..1]);

    let Ok(journal) = Journal::new(&path, Some(LIMIT)) else {
        return;
    };
    let sizes = parts.iter().flat_map(fs::metadata).map(|part| part.len());
    assert!(sizes.sum::<u64>() <= LIMIT);
    let line = seeds::LINES.split_inclusive('\n').next().unwrap();
    journal.append(line.as_bytes()).unwrap();
    assert!(journal.past().unwrap().has(&RECORD.facts));
}

/// Makes a tar archive of paths and contents, less those that cannot be in one.
pub fn pack(members: &[(&[u8], &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        let _ = archive.append_data(&mut header, &*String::from_utf8_lossy(path), *bytes);
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The input is the members of one or two bundles, each of which begins with its manifest.
pub fn bundle(data: &[u8]) {
    let mut starts = Vec::from_iter(memmem::find_iter(data, MEMBER));
    starts.push(data.len());
    let members = Vec::from_iter(starts.windows(2).filter_map(|at| {
        let member = &data[at[0] + MEMBER.len()..at[1]];
        let end = memchr::memchr(b'\n', member)?;
        Some((&member[..end], &member[end + 1..]))
    }));
    let bundles = members.chunk_by(|_, next| next.0 != MANIFEST.as_bytes());
    let files = Vec::from_iter((0..2).zip(bundles).map(|(n, of)| input(n, &pack(of))));
    if files.is_empty() {
        return;
    }
    let explanation = both_ways("explain --all", &files);
    let (hosts, findings) = (
        items(&explanation["hosts"]),
        items(&explanation["findings"]),
    );
    let names: HashSet<_> = hosts.iter().map(|host| &host["host"]).collect();
    assert_eq!(names.len(), hosts.len(), "two hosts have one name");
    assert!(findings.is_sorted_by_key(|finding| finding["time"].as_str()));
    for finding in findings {
        assert!(names.contains(&finding["host"]), "{finding}");
        // No end is said to be first without a claim to know, or the other way round.
        let order = &finding["order"];
        let claimed = order.is_object() && order["certainty"] != "unknown";
        assert_eq!(order["first"].is_u64(), claimed, "{order}");
    }
}

/// The input is a whole file. Each header of tar is given its right checksum, and all is then
/// compressed too, so that no checksum shields the code behind it.
pub fn archive(data: &[u8]) {
    let mut data = data.to_vec();
    for block in data.chunks_exact_mut(512) {
        if &block[257..262] == b"ustar" {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
    }
    let plain = rdmadiag("explain --json", &[input(0, &data)]).json();
    if data.get(257..262) == Some(b"ustar") && !data.starts_with(b"\x1f\x8b") {
        let packed = rdmadiag("explain --json", &[input(0, &gzip(&data))]).json();
        assert_eq!(plain, packed);
    }
}

/// An application's log, alone and beside a bundle, whose findings it must leave in place.
pub fn log(data: &[u8]) {
    let files = [input(0, data), input(1, seeds::ALPHA)];
    let alone = both_ways("explain --all", &files[..1]);
    let findings = items(&alone["findings"]);
    assert!(findings.is_sorted_by_key(|finding| finding["time"].as_str()));
    let names: HashSet<_> = items(&alone["hosts"]).iter().map(|h| &h["host"]).collect();
    for finding in findings {
        assert!(names.contains(&finding["host"]), "{finding}");
    }
    if memmem::find(data, b"alpha").is_some() {
        let recorded = |files| {
            let explanation = rdmadiag("explain --json", files).json();
            let ends = items(&explanation["findings"])
                .iter()
                .flat_map(|f| items(&f["ends"]));
            let ids = ends.filter_map(|end| Some((end["id"].as_u64()?, end["qpn"].as_u64())));
            ids.collect::<Vec<_>>()
        };
        // A panic's lines in the log add records of their own.
        let mut together = recorded(&files[..]);
        for record in recorded(&files[1..]) {
            let at = together.iter().position(|&other| other == record);
            together.swap_remove(at.expect("a record of the bundle is gone"));
        }
    }
}

/// The input is a datagram, with its network header.
pub fn replies(data: &[u8]) {
    let (header, payload) = packet::split(data);
    packet::is_from(header, Ipv6Addr::LOCALHOST);
    let Some(mad): Option<&Mad> = payload.first_chunk() else {
        return;
    };
    let (mut tally, now, mut out) = (Tally::new(Duration::MAX), Instant::now(), Vec::new());
    tally.add_request(1, now);
    for _ in 0..2 {
        if let Some(event) = tally.add_reply(packet::name(OPENIB, mad), now) {
            render::ping::event(&mut out, Address::Lid(1), &event, false).unwrap();
        }
    }
    assert!(
        harmless(&out).lines().count() <= 1,
        "one request, two lines"
    );
    let report = judge(Probe {
        summary: tally.finish(),
        ..Probe::default()
    });
    check_json(&render::ping::json(&report, true));
    render::ping::summary(&mut out, &report, false).unwrap();
    render::ping::table(&mut out, &[report], true).unwrap();

    if let Some((_, Ok(Some(echo)))) = packet::echo_qp(OPENIB, mad) {
        // Probes must not become MADs or multicasts, or overrun their buffer.
        assert!(![0, 1, 0xff_ffff].contains(&echo.qpn) && echo.qkey != packet::GSI_QKEY);
        assert!(packet::echo(1, echo.mtu, echo.mtu).0.len() <= 4096);
    }
    if let Some((_, Ok(Some(info)))) = packet::qp_info(OPENIB, mad) {
        let summary = parse_summary(&info.facts);
        let answer = Answer::new(&RECORD.facts, info.live, info.recording, summary);
        let reply = Reply::Answered(answer.into());
        let report = Report::new(&RECORD, &Peers::new(&[])).with_reply(Some(&reply));
        check_json(&report);
        let cause = serde_json::json!(report)["peer"]["cause"].take();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        assert!(
            cause.as_str().unwrap_or("").chars().all(is_plain),
            "{cause}"
        );
        account(&mut out, &report).unwrap();
    }
    if let Some((_, Ok(path))) = packet::path_record(mad) {
        assert!(path.service_level < 16);
    }
    harmless(&out);
}

/// The files of ib_madstat and ib_pingd, and the ring's statistics.
pub fn counters(data: &[u8]) {
    static EARLIER: LazyLock<Sample> = LazyLock::new(|| mad::parse(seeds::MADSTAT).unwrap());
    let text = String::from_utf8_lossy(data);
    let modules = Modules {
        mads: mad::parse(&text).ok(),
        pingd: parse_pingd(&text).unwrap_or_default(),
        ring: parse_ring(&text).ok(),
        ..Modules::default()
    };
    if let Some(sample) = &modules.mads {
        let out = &mut Vec::new();
        for (before, by_name) in [(None, false), (Some(&*EARLIER), true)] {
            let (rows, writers) = (rows(sample, before), writers(sample, before, by_name));
            render::mad::row_table(out, &rows).unwrap();
            render::mad::ibumad(out, &rows).unwrap();
            render::mad::writer_table(out, &writers).unwrap();
            check_json(&(rows, writers));
        }
        render::mad::status(out, sample).unwrap();
        harmless(out);
    }
    check_metrics(&modules);
}

pub fn http(data: &[u8]) {
    let request = &data[..data.len().min(MAX_REQUEST)];
    let Some(State::Writing { head, body, .. }) =
        State::answer(request, &mut Page::new(|| "the page".into()))
    else {
        return assert!(request.len() < MAX_REQUEST, "it waits with no room left");
    };
    let mut headers = [httparse::EMPTY_HEADER; 8];
    let mut response = httparse::Response::new(&mut headers);
    let parsed = response.parse(head.as_bytes());
    assert_eq!(parsed, Ok(httparse::Status::Complete(head.len())));
    let length = format!("Content-Length: {}\r", body.len());
    let request = request.trim_ascii_start();
    assert!(head.contains(&length) || (body.is_empty() && request.starts_with(b"HEAD ")));
    let asks = request.starts_with(b"GET /metrics") || request.starts_with(b"HEAD /metrics");
    assert!(asks || (response.code != Some(200) && &*body != "the page"));
}

/// A list of targets. They are only read, and never resolved or pinged.
pub fn hosts(data: &[u8]) {
    let Ok(targets) = targets::gather(&[], &[input(0, data)], |_, _| ()) else {
        return;
    };
    assert!(!targets.is_empty() && !targets.iter().any(|name| name.starts_with('-')));
    // On the first line, a host that is called "node" would be a heading.
    let list = format!("Host,Rack\n{}", targets.join("\n"));
    let again = targets::gather(&[], &[input(1, list.as_bytes())], |_, _| ());
    assert_eq!(again.unwrap(), targets);
}

/// Whatever comes before it, a key must go, and every line must stay.
pub fn mask(data: &[u8]) {
    const KEY: &str = "5ec2e7c0de";
    let count = |text: &[u8], what: &str| memmem::find_iter(text, what).count();
    for (rule, label) in [
        (Rule::Fields, " rkey 0x"),
        (Rule::Log, " STag is "),
        (Rule::Contexts, " x=1 context=\""),
        (Rule::Contexts, ",\"context\": \""),
    ] {
        let text = [data, label.as_bytes(), KEY.as_bytes(), b"\"\n"].concat();
        let masked = mask::apply(text.clone(), rule);
        assert!(masked.ends_with(b"masked\"\n"), "the key is left");
        assert_eq!(count(&masked, "\n"), count(&text, "\n"));
    }
}
