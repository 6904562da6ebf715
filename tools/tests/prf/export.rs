// SPDX-License-Identifier: GPL-2.0

//! The trace, and the file that it goes to.

use crate::*;
use serde_json::json;
use std::fs;

/// Returns the track's name, the name, the start and the end of each record of one phase.
fn slices(log: &str, phase: &str) -> Value {
    let trace = prf(&["export", "-"], log).json();
    assert_eq!(
        trace["otherData"],
        json!({"format": "rdmadiag-trace", "version": 1})
    );
    let records = trace["traceEvents"].as_array().unwrap();
    let only = |wanted: &dyn Fn(&Value) -> bool| {
        let found: Vec<_> = records.iter().filter(|record| wanted(record)).collect();
        assert_eq!(found.len(), 1);
        found[0]
    };
    let slice = |record: &Value| {
        let process =
            only(&|other| other["name"] == "process_name" && other["pid"] == record["pid"]);
        let start = record["ts"].as_u64().unwrap();
        let end = if phase == "b" {
            let keys = "pid cat name id2";
            only(&|other| other["ph"] == "e" && pick(other, keys) == pick(record, keys))["ts"]
                .clone()
        } else {
            json!(start + record["dur"].as_u64().unwrap_or(0))
        };
        json!([process["args"]["name"], record["name"], start, end])
    };
    records
        .iter()
        .filter(|record| record["ph"] == phase)
        .map(slice)
        .collect()
}

#[test]
fn each_event_is_an_instant_on_its_track() {
    let log = log(&[
        (0, "rxe0 qp 17 created, RC user", 9),
        (1, "rxe1 qp 17 event QP_FATAL", 8),
        (2, "rxe0 port 1 event PORT_ERR", 0),
        (3, "cm ADDR_RESOLVED status 0", 7),
        (4, "Created \"\\x0a\u{202e}", 6),
        (5, "rxe is mentioned", 0),
        (6, "rxe0 qp 17 created, UD user", 9),
    ]);
    let expected = json!([
        ["rxe0 qp 17", "created, RC user", 0, 0],
        ["rxe1 qp 17", "event QP_FATAL", 1, 1],
        ["rxe0", "rxe0 port 1 event PORT_ERR", 2, 2],
        ["cm", "cm ADDR_RESOLVED status 0", 3, 3],
        ["socket 5001:40000", "Created \"\\x0a", 4, 4],
        ["other", "rxe is mentioned", 5, 5],
        ["rxe0 qp 17 #2", "created, UD user", 6, 6],
    ]);
    assert_eq!(slices(&log, "i"), expected);
}

#[test]
fn requests_are_spans_that_overlap() {
    let log = log(&[
        (0, POST, 1),
        (1, POST, 1),
        (2, "rxe0 qp 17 post RECV 64 bytes", 2),
        (3, DATA, 3),
        (4, DONE, 1),
        (5, DONE, 1),
        (6, "rxe0 qp 17 completion SEND WR_FLUSH_ERR 0 bytes", 2),
        (7, "tx completion. mseq:1", 3),
    ]);
    let expected = json!([
        ["rxe0 qp 17", "SEND", 0, 4],
        ["rxe0 qp 17", "SEND", 1, 5],
        ["rxe0 qp 17", "RECV", 2, 6],
        ["socket 5001:40000", "SDP_MID_DATA", 3, 7],
    ]);
    assert_eq!(slices(&log, "b"), expected);
}

#[test]
fn states_are_spans_and_dumps_follow_one_another() {
    let first = log(&[
        (0, "rxe0 qp 17 created, RC user", 9),
        (10, "rxe0 qp 17 state -> INIT", 9),
        (20, "rxe0 qp 17 state -> ERR, by the driver", 9),
        (25, "rxe0 qp 17 state -> ERR", 9),
        (30, "idle", 0),
    ]);
    let second = log(&[
        (0, "rxe0 qp 18 state -> RTS", 8),
        (5, "rxe0 qp 18 destroyed", 8),
        (9, "idle", 0),
    ]);
    let expected = json!([
        ["rxe0 qp 17", "RESET", 0, 10],
        ["rxe0 qp 17", "INIT", 10, 20],
        ["rxe0 qp 17", "ERR", 20, 30],
        ["rxe0 qp 18", "RTS", 1030, 1035],
    ]);
    assert_eq!(slices(&(first + &second), "X"), expected);
}

#[test]
fn a_file_is_replaced_only_by_a_whole_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let (path, log) = (path.to_str().unwrap(), log(&[(0, POST, 1), (4, DONE, 1)]));
    let content = || fs::read_to_string(path).unwrap();

    fs::write(path, &log).unwrap();
    prf(&["export", "-", "-o", path], "nothing").assert_refused("no events");
    prf(&["export", path, "-o", path], "").assert_refused("the log itself");
    assert_eq!(content(), log);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    let written = prf(&["export", "-", "-o", path, "--json"], &log).json();
    assert_eq!(pick(&written, "events tracks spans"), json!([2, 1, 1]));
    assert_eq!(content(), prf(&["export", "-", "-o", "-"], &log).output);

    prf(&["export", "-", "-o", "/dev/full"], &log).assert_refused("No space left");
    prf(&["export", "-", "-o", "/no/such/folder"], &log).assert_refused("/no/such/folder");
}
