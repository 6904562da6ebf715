// SPDX-License-Identifier: GPL-2.0

//! The measures, on logs small enough to work out on paper.

use crate::*;
use serde_json::json;

/// In floating point, 1.000003 - 1.000001 is less than 2 us.
const STREAM: [Event<'_>; 8] = [
    (1_000_001, "Created", 0xa),
    (1_000_003, DATA, 0xa),
    (1_000_011, "Created", 0xb),
    (1_000_012, "tx completion. mseq:1", 0xa),
    (1_000_018, DATA, 0xb),
    (1_000_040, "Created", 0xa),
    (1_000_043, DATA, 0xa),
    (1_000_143, "tx completion. mseq:2", 0xb),
];

#[test]
fn the_text_starts_as_that_of_perf_pl() {
    let per_event = "\
skb_send_interval: 2 000000000000000b - 10
skb_post_interval: 4 000000000000000b - 15
skb_send_interval: 5 000000000000000a - 29
skb_post_interval: 6 000000000000000a - 25
";
    let start = "\
skb send .. posted:
  median : 3
  average: 4
skb send interval:
  median : 19.5
  average: 19.5
skb post interval:
  median : 20
  average: 20

MEASURE (us)    COUNT  MIN  MEDIAN  AVERAGE  P99  MAX
send to posted      3    2       3        4    7    7
send interval       2   10    19.5     19.5   29   29
post interval       2   15      20       20   25   25
socket latency      2    9      67       67  125  125

LATENCY (us)       QUEUE  POSTS  FAILED  COUNT  MIN  MEDIAN  AVERAGE  P99  MAX
socket 5001:40000   send      3       0      2    9      67       67  125  125

send to posted (us)
  2 .. 3  2 |########################################
  4 .. 7  1 |####################
";
    let run = prf(&["analyze", "-"], log(&STREAM));
    assert_eq!((&run.output[..start.len()], &*run.errors), (start, ""));
    assert!(run.output.ends_with("\n8 events, 0 lines skipped\n"));
    let both = prf(&["analyze", "-", "--per-event"], log(&STREAM));
    assert_eq!(both.output, per_event.to_owned() + &run.output);
}

#[test]
fn nanoseconds_are_used_where_a_log_has_them() {
    let text = include_str!("../samples/ring-query-v1.txt");
    let report = analyze(text);
    assert_eq!(pick(&report, "events skipped_lines"), json!([4, 0]));
    let figures = pick(&report["send_to_posted"], "min_us mean_us max_us sum_us");
    assert_eq!(figures, json!([0.75, 1.125, 1.5, 2.25]));
    let output = prf(&["analyze", "-", "--per-event"], text).output;
    assert!(
        output.contains(" - 2.001\n") && output.contains("  average: 1.125\n"),
        "{output}"
    );
    assert!(prf(&["export", "-"], text)
        .output
        .contains(r#""ts":3.501,"#));
}

#[test]
fn json_has_the_intervals_on_request() {
    let report = prf(&["analyze", "-", "--per-event", "--json"], log(&STREAM)).json();
    let second =
        json!({"measure": "post_interval", "index": 4, "buffer": "000000000000000b", "us": 15});
    assert_eq!(report["per_event"][1], second);
    assert_eq!(analyze(log(&STREAM)).get("per_event"), None);
}

#[test]
fn a_post_uses_its_buffer_up() {
    let report = analyze(log(&[
        (0, "Created", 1),
        (10, "Created", 1),
        (15, DATA, 1),
        (900, DATA, 1),
        (1000, "Created", 1),
        (1001, "post_send mid = SDP_MID_DISCONN", 1),
        (1900, DATA, 1),
        (2000, "Created", 0),
        (2900, DATA, 0),
    ]));
    assert_eq!(
        pick(&report["send_to_posted"], "count max_us"),
        json!([1, 5])
    );
    assert_eq!(report["post_interval"]["count"], 3);
}

#[test]
fn a_measure_without_times_is_not_zero() {
    let log = log(&[(0, "rxe0 qp 17 destroyed", 1)]);
    let figures = pick(&analyze(&log)["send_interval"], "count median_us mean_us");
    assert_eq!(figures, json!([0, null, null]));
    let run = prf(&["analyze", "-"], log);
    assert!(run.output.contains("  median : -\n") && run.errors.contains("no posts"));
}

fn latencies(events: &[Event<'_>]) -> Value {
    let keys = "name queue posts failed count sum_us";
    pick_each(&analyze(log(events))["latency"], keys)
}

#[test]
fn unsignalled_posts_complete_only_by_failing() {
    let quiet = "rxe0 qp 17 post RDMA_WRITE 64 bytes unsignalled";
    let failure = "rxe0 qp 17 completion RDMA_WRITE REM_ACCESS_ERR 0 bytes";
    let events = [
        (0, quiet, 1),
        (10, POST, 1),
        (13, DONE, 1),
        (20, quiet, 2),
        (30, failure, 2),
        (40, failure, 1),
    ];
    assert_eq!(
        latencies(&events),
        json!([["rxe0 qp 17", "send", 3, 1, 1, 3]])
    );
    assert_eq!(analyze(log(&events))["unpaired_completions"], 1);
}

#[test]
fn posts_do_not_outlive_a_reset_or_their_qp() {
    let rows = latencies(&[
        (0, POST, 1),
        (1, "rxe0 qp 17 state -> RESET", 9),
        (10, POST, 1),
        (11, DONE, 1),
        (12, POST, 1),
        (13, "rxe0 qp 17 destroyed", 9),
        (14, "rxe0 qp 17 cm TIMEWAIT_EXIT status 0", 8),
        (15, "rxe0 qp 17 created, RC user", 9),
        (20, POST, 1),
        (22, DONE, 1),
        (23, "rxe0 qp 17 destroyed", 9),
        (30, POST, 1),
        (34, DONE, 1),
    ]);
    let expected = json!([
        ["rxe0 qp 17", "send", 3, 0, 1, 1],
        ["rxe0 qp 17 #2", "send", 1, 0, 1, 2],
        ["rxe0 qp 17 #3", "send", 1, 0, 1, 4],
    ]);
    assert_eq!(rows, expected);
}

#[test]
fn any_pair_is_measured_by_buffer() {
    let pair = |from, to, events: &[Event<'_>]| {
        let run = prf(
            &["analyze", "-", "--json", "--from", from, "--to", to],
            log(events),
        );
        (pick(&run.json()["pair"], "count min_us max_us"), run.errors)
    };
    assert_eq!(
        pair("Created", "completion", &STREAM).0,
        json!([2, 11, 132])
    );
    assert_eq!(pair("Created", "Created", &STREAM).0, json!([1, 39, 39]));
    let (figures, errors) = pair("Created", "Destroyed", &STREAM);
    assert_eq!(figures, json!([0, null, null]));
    assert!(errors.contains("--from matches 3 events, and --to matches 0"));

    let write = "rxe0 qp 17 post RDMA_WRITE 64 bytes";
    let queued = [
        (0, POST, 1),
        (1, write, 1),
        (2, POST, 1),
        (10, DONE, 1),
        (20, DONE, 1),
        (30, DONE, 1),
    ];
    assert_eq!(
        pair("post SEND", "completion", &queued).0,
        json!([2, 10, 28])
    );
    assert_eq!(pair("post", "post", &queued).0, json!([2, 1, 1]));

    prf(&["analyze", "-", "--from", "x"], "").assert_refused("--to");
}

#[test]
fn names_stay_text() {
    let run = prf(
        &["analyze", "-", "--from", "a\u{202e}", "--to", "b\x08"],
        log(&[(0, "rxe\u{202e}\x08\\x1b qp 1 post SEND 1 bytes", 1)]),
    );
    // The kernel writes no invisible character, so those in a log came with pasting, and go.
    for name in [r"rxe\x1b qp 1 ", r"a\u{202e} .. b\u{8} "] {
        assert!(run.output.contains(&format!("\n{name}")), "{}", run.output);
    }
}
