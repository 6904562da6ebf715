// SPDX-License-Identifier: GPL-2.0

//! Logs as they arrive: old, pasted, wrapped, joined, damaged, or not logs at all.

use crate::*;
use serde_json::json;

fn clean() -> String {
    log(&[
        (0, "Created", 0xffff_8800_1234_5a00),
        (7, DATA, 0xffff_8800_1234_5a00),
        (9, "Created, with skb: 12 - [ in it", 0xffff_8800_1234_5b00),
        (12, "idle", 0),
        (20, DATA, 0xffff_8800_1234_5b00),
        (31, "tx completion. mseq:1", 0xffff_8800_1234_5a00),
        (40, POST, 0xabcd),
        (1_000_045, DONE, 0xabcd),
    ])
}

fn each_line(change: impl Fn(&str) -> String) -> String {
    clean().lines().map(|line| change(line) + "\n").collect()
}

/// Breaks at spaces, as a mailer does.
fn fill(line: &str, width: usize, quote: &str) -> String {
    let (mut lines, mut rest) = (Vec::new(), line);
    while rest.len() > width {
        let at = rest[..width].rfind(' ').unwrap();
        lines.push(format!("{quote}{}", rest[..at].trim_end()));
        rest = rest[at..].trim_start();
    }
    lines.push(format!("{quote}{rest}"));
    lines.join("\n")
}

/// Breaks at a column.
fn fold(line: &str, width: usize, end: &str) -> String {
    let pieces: Vec<_> = line
        .as_bytes()
        .chunks(width)
        .map(String::from_utf8_lossy)
        .collect();
    pieces.join(end)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_form_reads_as_the_clean_log() {
    let clean = clean();
    let expected = analyze(&clean);
    assert_eq!(pick(&expected, "events skipped_lines"), json!([8, 0]));
    assert_eq!(expected["send_to_posted"]["sum_us"], 18);

    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let texts = [
        clean.replace("[321 ", "[321{3} "),
        clean.replace("post_send mid = SDP_MID_DATA,", "TX: SDP_MID_DATA"),
        clean.replace("0000000000000000", "          (null)"),
        clean.replace("skb: ffff8800", "skb: "),
        clean.replace("skb: ffff", "skb: 0xFFFF"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "  \r\n\r\n"),
        clean.replace(' ', "\u{a0}"),
        clean.replace("   ", "\t"),
        clean.replace(" - [3", " \u{2013} [3"),
        clean.replace("Created", "\x1b[01;31m\x1b[KCreated\x1b(B\x1b[m"),
        each_line(|line| format!("\u{202a}{}\u{202c}", line.replace("qp", "q\u{ad}p"))),
        clean.trim_end().into(),
        marked.clone(),
        each_line(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        each_line(|line| format!("{line}   <-- why so late?")),
        each_line(|line| format!("> >     {line}")),
        each_line(|line| format!("\x1b]0;title\x07[root@node7 ~]# {line}")),
        each_line(|line| format!("node7/sdpprf:12:{line}")),
        each_line(|line| fold(&line.replace('=', "=3D"), 75, "=\n")),
    ];
    let mut forms = Vec::from(texts.map(String::into_bytes));
    forms.extend([
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&clean, u16::to_le_bytes),
        clean
            .bytes()
            .map(|byte| if byte == b' ' { 0xa0 } else { byte })
            .collect(),
    ]);
    for width in (30..120).step_by(3) {
        forms.push(each_line(|line| fill(line, width, "> ")).into());
    }
    // A break within the site's line number would leave a digit over.
    for width in (72..115).filter(|&width| clean.lines().all(|line| line.len() != width + 1)) {
        forms.push(each_line(|line| fold(line, width, "\n")).into());
    }
    for form in forms {
        assert_eq!(
            analyze(&form),
            expected,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn a_terminal_may_break_a_word_and_a_mailer_may_not() {
    let qp = "mlx5_bond_0 qp 1234567";
    let post = line(0, (0, &format!("{qp} post RECV 1 bytes"), 1));
    let done = format!("{qp} completion RECV_RDMA_WITH_IMM SUCCESS 1 bytes");
    let done = line(1, (5, &done, 1));
    for broken in [fold(&done, 80, "\n"), fill(&done, 78, "")] {
        assert_eq!(
            analyze(post.clone() + &broken)["qp_recv_latency"]["max_us"],
            5
        );
    }
}

#[test]
fn other_lines_are_counted() {
    let (clean, long) = (clean(), "x".repeat(200_000));
    let cut = &line(8, (2_000_000, "Created", 0xabcd))[..100];
    let too_long = line(8, (2_000_000, &long, 1));
    let text = format!("\r\n\r\n# cat /proc/net/sdpprf\n{long}\n{clean}{too_long}{cut}\n# \n");
    let keys = "events skipped_lines first_skipped_line";
    assert_eq!(pick(&analyze(&text), keys), json!([8, 5, 3]));
    assert!(prf(&["analyze", "-"], text)
        .errors
        .contains("skipped 5 lines"));
}

fn numbered(events: &[(usize, u64)]) -> String {
    events
        .iter()
        .map(|&(index, time)| line(index, (time, "Created", 1)))
        .collect()
}

#[test]
fn a_wrap_is_reported() {
    for (indexes, expected) in [
        ([0, 1, 2], json!([false, 0, 0])),
        ([70_000, 70_001, 70_002], json!([true, 70_000, 0])),
        ([0, 1, 5], json!([true, 0, 3])),
    ] {
        let run = prf(
            &["analyze", "-", "--json"],
            numbered(&indexes.map(|index| (index, 0))),
        );
        assert_eq!(
            pick(&run.json(), "wrapped lost_before lost_within"),
            expected
        );
        assert_eq!(run.errors.contains("had wrapped"), expected[0]);
    }
}

#[test]
fn nothing_is_measured_across_dumps() {
    let first = log(&[(0, "Created", 1), (5, POST, 2), (9, DATA, 3)]);
    let second = log(&[(20, DATA, 1), (25, DONE, 2), (30, "Created", 1)]);
    let run = prf(
        &["analyze", "-", "--json"],
        format!("{first}No performance logs\n\u{feff}{second}"),
    );
    let report = run.json();
    assert_eq!(
        pick(&report, "dumps wrapped skipped_lines"),
        json!([2, false, 0])
    );
    for measure in [
        "send_to_posted",
        "send_interval",
        "post_interval",
        "qp_send_latency",
    ] {
        assert_eq!(report[measure]["count"], 0, "{measure}");
    }
    assert!(run.errors.contains("2 dumps"));
    assert_eq!(analyze(numbered(&[(0, 0), (1, 5000), (2, 10)]))["dumps"], 2);
}

#[test]
fn a_race_in_the_old_ring_is_no_new_dump() {
    let report = analyze(numbered(&[(0, 0), (3, 30), (2, 20), (3, 25), (4, 40)]));
    assert_eq!(
        pick(&report, "dumps wrapped out_of_order"),
        json!([1, false, 1])
    );
    assert_eq!(
        pick(&report["send_interval"], "min_us max_us"),
        json!([0, 30])
    );
}

#[test]
fn no_events_is_an_error() {
    for command in ["analyze", "export"] {
        for (text, cause) in [
            (&b""[..], "it is empty"),
            (b"No performance logs\n", "No performance logs"),
            (b"hello\nworld\n", "no events: skipped 2 lines"),
            (b"\x1f\x8b\x08\x00", "zcat"),
        ] {
            prf(&[command, "-", "--json"], text).assert_refused(cause);
        }
    }
    prf(&["analyze", "/dev/zero"], "").assert_refused("no event in 64 MiB");
    prf(&["analyze", "/no/such\x1blog"], "").assert_refused(r"/no/such\u{1b}log: No such file");
    prf(&["analyze", "/"], "").assert_refused("Is a directory");
}

#[test]
fn too_many_qps_are_refused() {
    let text = "0:[0.000000]a qp 1 created,-[0 0:0]skb:1 f:1\n".repeat((1 << 19) + 1);
    prf(&["analyze", "-"], text).assert_refused("at most 524288 QPs");
}

#[test]
fn random_damage_never_crashes() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = clean().repeat(2000).into_bytes();
    for _ in 0..30_000 {
        let (at, from) = (rng.usize(..text.len()), rng.usize(..text.len()));
        text[at] = if rng.bool() { rng.u8(..) } else { text[from] };
    }
    let events = analyze(&text)["events"].as_u64().unwrap();
    assert!((2000..16_000).contains(&events), "{events}");
    let trace = prf(&["export", "-"], text).json();
    let records = trace["traceEvents"].as_array().unwrap();
    assert_eq!(
        records.iter().filter(|record| record["ph"] == "i").count() as u64,
        events
    );
}

/// The sample is a real dump, of rping and of a bad rkey. Every later release must read it, so it is
/// never changed.
#[test]
fn version_1_of_the_ring() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/ring-v1.txt");
    let arguments = [
        "analyze", path, "--json", "--from", "created,", "--to", "-> RTS",
    ];
    let report = prf(&arguments, "").json();
    assert_eq!(
        pick(&report, "events skipped_lines dumps wrapped"),
        json!([38, 0, 1, false])
    );
    let figures = pick(&report["pair"], "from_events count min_us median_us max_us");
    assert_eq!(figures, json!([5, 4, 53_004, 94_588, 286_623]));

    let trace = prf(&["export", path], "").json();
    let records = trace["traceEvents"].as_array().unwrap().iter();
    let named = records.filter(|record| record["name"] == "process_name");
    let names: Vec<_> = named.map(|record| &record["args"]["name"]).collect();
    assert_eq!(
        names,
        [
            "cm",
            "rxe0 qp 17",
            "rxe1 qp 17",
            "rxe0 qp 18",
            "rxe1 qp 18",
            "rxe1 qp 19"
        ]
    );
}
