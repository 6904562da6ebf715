// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap` on saved records.
//!
//! The samples are real output of each format's version. Every later release must read them, so
//! they are never changed.

use flate2::{write::GzEncoder, Compression};
use serde_json::{json, Value};
use std::{fs, io::Write, process::Command};
use tempfile::NamedTempFile;

const LINES: &str = include_str!("samples/snapshots-v1.jsonl");
const TEXT: &str = include_str!("samples/snapshots-v1.txt");

/// The device and the cause of each record in both samples.
const RECORDS: [(&str, &str); 10] = [
    ("rxe0", "retry_exceeded"),
    ("rxe0", "remote_access_error"),
    ("rxe1", "rkey_deregistered"),
    ("rxe0", "remote_invalid_request"),
    ("rxe1", "mtu_mismatch"),
    ("rxe0", "lkey_unknown"),
    ("rxe0", "cq_overrun"),
    ("siw0", "receive_too_small"),
    ("siw0", "peer_terminated"),
    ("testdev0", "retry_exceeded"),
];

struct Run {
    status: i32,
    output: String,
    errors: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.output).expect(&self.errors)
    }

    fn count(&self) -> usize {
        self.json().as_array().unwrap().len()
    }
}

fn snap_on(arguments: &str, files: &[&NamedTempFile]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdmadiag"));
    command.arg("snap").args(arguments.split(' '));
    for file in files {
        command.arg("--file").arg(file.path());
    }
    let result = command.output().unwrap();
    Run {
        status: result.status.code().unwrap(),
        output: String::from_utf8(result.stdout).unwrap(),
        errors: String::from_utf8(result.stderr).unwrap(),
    }
}

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

fn snap(arguments: &str, content: impl AsRef<[u8]>) -> Run {
    snap_on(arguments, &[&file(content)])
}

/// Returns the first sample record with the given cause.
fn sample(cause: &str) -> Value {
    let mut records = LINES.lines().map(|line| line.parse::<Value>().unwrap());
    records.find(|record| record["cause"] == cause).unwrap()
}

#[test]
fn both_samples_give_every_record_with_the_promised_keys() {
    for content in [LINES, TEXT] {
        let run = snap("list --json", content);
        assert_eq!((run.status, run.errors.as_str()), (0, ""));
        let list = run.json();
        let records = list.as_array().unwrap();
        let text = |record: &Value, key| record[key].as_str().unwrap().to_owned();
        let mut found: Vec<_> = records
            .iter()
            .map(|r| (text(r, "device"), text(r, "cause")))
            .collect();
        let mut expected = RECORDS.map(|(device, cause)| (device.to_owned(), cause.to_owned()));
        found.sort();
        expected.sort();
        assert_eq!(found, expected);

        let keys =
            "id device port qpn dest_qpn type state user pid comm trigger first_error explanation";
        for (record, key) in records
            .iter()
            .flat_map(|r| keys.split(' ').map(move |key| (r, key)))
        {
            assert!(record.get(key).is_some(), "{key} is not in {record}");
        }
        let error = &records[0]["first_error"];
        assert_eq!(
            (&error["status"], &error["wr_id"]),
            (&json!(12), &json!(0xa11ce00000001u64))
        );
    }
}

#[test]
fn nothing_that_was_saved_is_lost() {
    let mut saved = sample("retry_exceeded");
    saved["from_a_later_version"] = json!({"key": [1]});
    let read = snap("list --json", saved.to_string()).json();
    // These are worked out anew.
    let derived = ["explanation", "cause", "peer_id"];
    for (key, value) in saved.as_object().unwrap() {
        assert!(
            derived.contains(&key.as_str()) || read[0][key] == *value,
            "{key}"
        );
    }
    assert!(snap("show 1", LINES)
        .output
        .contains("rxe0 qp 17 error RETRY_EXC_ERR (12)"));
}

#[test]
fn files_as_people_save_them_read_the_same() {
    for content in [LINES, TEXT] {
        let clean = snap("list --json", content).output;
        let utf16: Vec<_> = format!("\u{feff}{content}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for variant in [
            content.replace('\n', "\r\n").into_bytes(),
            content.replace('\n', "\r").into(),
            content.replace('\n', " \n\n").into(),
            content.trim_end().into(),
            format!("\u{feff}{content}").into(),
            format!("Failures of Tuesday\n\n# node1\n{content}\n").into(),
            content.repeat(2).into(),
            utf16,
        ] {
            let run = snap("list --json", variant);
            assert_eq!(
                (run.status, run.errors.as_str(), &run.output),
                (0, "", &clean)
            );
        }
    }
}

#[test]
fn the_tools_own_json_reads_back() {
    let list = snap("list --json", LINES).output;
    assert_eq!(snap("list --json", &list).output, list);
    let shown = snap("show 1 --json", LINES).output;
    assert_eq!(snap("show 1 --json", &shown).output, shown);
}

#[test]
fn a_cut_anywhere_in_the_last_record_loses_only_that() {
    for (content, start) in [(LINES, "\n{"), (TEXT, "\nsnapshot ")] {
        let last = content.rfind(start).unwrap() + start.len();
        for end in (last..content.len() - 2).step_by(37) {
            let run = snap("list --json", &content[..end]);
            assert_eq!((run.status, run.count()), (0, 9), "{end}: {}", run.errors);
            assert!(run.errors.contains("cut off"), "{end}: {}", run.errors);
        }
    }
}

#[test]
fn a_cut_line_in_the_middle_or_a_crashs_zeros_lose_nothing_else() {
    let (first, rest) = LINES.split_once('\n').unwrap();
    for cut in [
        &first[..1],
        &first[..200],
        &format!("{}\0\0\0", &first[..200]),
    ] {
        let run = snap("list --json", format!("{cut}\n{rest}"));
        assert_eq!((run.status, run.count()), (0, 9), "{}", run.errors);
        assert!(run.errors.contains("line 1 is cut off"), "{}", run.errors);
    }
}

#[test]
fn damage_is_named_and_the_rest_is_shown() {
    for (from, to, phrase) in [
        ("\"version\":1", "\"version\":2", "needs a newer rdmadiag"),
        ("\"version\":1", "\"version\":1.0", "not a whole number"),
        ("\"qpn\":17", "\"qpn\":\"x\"", "invalid type"),
        ("\"qpn\":17,", "", "missing field `qpn`"),
        ("\"qpn\":17", "\"qpn\"17", "expected `:`"),
        ("{\"format\"", "mat\"", "lost its start"),
    ] {
        let run = snap("list --json", LINES.replacen(from, to, 1));
        assert_eq!((run.status, run.count()), (2, 9));
        assert!(
            run.errors.contains("line 1 ") && run.errors.contains(phrase),
            "{}",
            run.errors
        );
    }
    let run = snap("list --json", TEXT.replacen("qpn=17", "qpn=x", 1));
    assert_eq!((run.status, run.count()), (2, 9), "{}", run.errors);
}

#[test]
fn a_damaged_record_in_a_list_costs_only_itself() {
    let mut list = snap("list --json", LINES).json();
    list[1]["qpn"] = json!("x");
    for text in [format!("{list}"), format!("{list:#}")] {
        let run = snap("list --json", text);
        assert_eq!((run.status, run.count()), (2, 9));
        assert!(
            run.errors.contains("record 2 of the list at line 1"),
            "{}",
            run.errors
        );
    }
}

#[test]
fn other_files_are_refused() {
    for content in [
        "id,device\n1,rxe0\n",
        "{\"name\": \"x\"}\n",
        "\u{7f}ELF\0\0",
        "status format=2\n",
    ] {
        assert_eq!(snap("list", content).status, 2, "{content}");
    }
    assert_eq!(snap("list --json", "\n").json(), json!([]));

    let huge = file("");
    huge.as_file().set_len(1 << 40).unwrap();
    assert!(snap_on("list", &[&huge]).errors.contains("at most 512 MiB"));
}

#[test]
fn records_of_two_hosts_explain_each_other() {
    let [requester, responder] =
        ["remote_invalid_request", "mtu_mismatch"].map(|c| file(sample(c).to_string()));
    let alone = snap_on("list --json", &[&requester]).json();
    assert!(!alone[0]["explanation"].as_str().unwrap().contains("MTU"));
    let both = snap_on("list --json", &[&requester, &responder]).json();
    assert!(both[0]["explanation"]
        .as_str()
        .unwrap()
        .contains("MTUs differ"));
    assert_eq!(both[0]["cause"], alone[0]["cause"]);
}

#[test]
fn filters_apply_to_files() {
    for (filter, count) in [
        ("--device siw0", 2),
        ("--qp 0x12340", 1),
        ("--pid 1", 0),
        ("--since @1", 10),
    ] {
        assert_eq!(
            snap(&format!("list --json {filter}"), LINES).count(),
            count,
            "{filter}"
        );
    }
}

#[test]
fn hostile_text_and_numbers_stay_harmless() {
    fn spoil(value: &mut Value) {
        match value {
            Value::String(text) => text.push_str("\u{1b}[2J\n\u{9b}\u{202e}"),
            Value::Array(values) => values.iter_mut().for_each(spoil),
            Value::Object(fields) => fields.values_mut().for_each(spoil),
            _ => {}
        }
    }
    for (_, cause) in RECORDS {
        let (original, mut record) = (sample(cause), sample(cause));
        spoil(&mut record);
        for key in ["format", "class"] {
            record[key] = original[key].clone();
        }
        record["wall_ns"] = u64::MAX.into();
        record["attributes"]["timeout"] = 255.into();
        record["attributes"]["retry_cnt"] = 255.into();
        for command in ["list".into(), format!("show {}", record["id"])] {
            let run = snap(&command, record.to_string());
            assert_eq!(run.status, 0, "{}", run.errors);
            assert!(
                !run.output.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
                "{}",
                run.output
            );
        }
    }
}

#[test]
fn json_and_errors_hold_nothing_that_a_terminal_obeys() {
    let (mut record, name) = (sample("retry_exceeded"), "é\x7f\u{9b}2J\u{202e}\u{e0041}");
    record["comm"] = json!(name);
    let run = snap("list --json", record.to_string());
    assert!(run.output.contains(r"é\u007f\u009b2J\u202e\udb40\udc41"));
    assert_eq!(run.json()[0]["comm"], name);
    let errors = snap_on("list --file /nonexistent\x1b[2J\n", &[]).errors;
    assert!(errors.contains(r"/nonexistent\u{1b}[2J\n"), "{errors}");
}

#[test]
fn a_record_that_is_nested_too_deeply_costs_only_itself() {
    let deep = format!("  a.b x={}{}\n  stall ", "[".repeat(126), "]".repeat(126));
    let run = snap("list --json", TEXT.replacen("  stall ", &deep, 1));
    assert_eq!((run.status, run.count()), (2, RECORDS.len() - 1));
    assert!(run.errors.contains("nested more than 32"), "{}", run.errors);
}

#[test]
fn an_address_is_quoted_in_the_commands_that_are_advised() {
    let mut record = sample("retry_exceeded");
    record["path"]["destination"] = json!("$(x)");
    let advice = snap("show 1 --json", record.to_string()).json()["next"].take();
    assert!(advice[0].as_str().unwrap().ends_with(" '$(x)'"), "{advice}");
}

#[test]
fn each_failure_of_a_number_that_is_used_again_finds_its_own_peer() {
    // Pairs a second apart and out of order, in which either end may be the earlier.
    let lines = (0..40_u64).map(|id| {
        let mut record = sample(["remote_access_error", "rkey_deregistered"][id as usize % 2]);
        let wall_ns = (id / 2 * 7 % 20) * 1_000_000_000 + id % 3;
        (record["id"], record["wall_ns"]) = (json!(id), json!(wall_ns));
        format!("{record}\n")
    });
    let list = snap("list --json", String::from_iter(lines)).json();
    for id in 0..40 {
        assert_eq!(list[id]["peer_id"], id ^ 1);
    }
}

#[test]
fn only_the_latest_status_of_a_host_counts() {
    let lost = |count| TEXT.replacen("lost_in_burst=0", &format!("lost_in_burst={count}"), 1);
    let errors = snap("list", lost(3) + &lost(5)).errors;
    assert!(
        errors.contains("lost 5") && !errors.contains("lost 3"),
        "{errors}"
    );
}

#[test]
fn a_receive_whose_packet_was_not_seen_is_not_blamed_on_sending() {
    let mut record = sample("rkey_deregistered");
    let fields = record.as_object_mut().unwrap();
    fields.retain(|name, _| name != "refusal" && name != "key");
    record["first_error"] = json!({
        "status": 2, "name": "LOC_QP_OP_ERR", "wr_id": 1, "opcode": "RECV", "length": 128,
        "hidden": false,
    });
    let shown = snap(&format!("show {}", record["id"]), record.to_string()).output;
    assert!(shown.contains("longer than the receive"), "{shown}");
}

#[test]
fn names_from_a_newer_kernel_are_shown_and_saved_as_they_came() {
    let mut record = sample("rkey_deregistered");
    record["key"]["deregistered"] = Value::Null;
    let places = [
        "/type",
        "/state",
        "/trigger",
        "/path/gid_type",
        "/outcome/event",
        "/failure/site",
        "/refusal/check",
        "/refusal/operation",
        "/key/role",
        "/key/fault",
    ];
    let name = |place: &str| format!("New{}", place.replace('/', "_"));
    for place in places {
        *record.pointer_mut(place).expect(place) = name(place).into();
    }
    let saved = snap("list --json", record.to_string()).output;
    let read = snap("list --json", &saved).json()[0].take();
    assert_eq!(read["cause"], "New_key_role_New_key_fault");
    let shown = snap(&format!("show {}", record["id"]), &saved).output;
    for place in places {
        assert_eq!(read.pointer(place), record.pointer(place));
        assert!(
            place == "/failure/site" || shown.contains(&name(place)),
            "{place}: {shown}"
        );
    }

    let mut record = sample("retry_exceeded");
    record["first_error"] = json!({"status": 99, "name": "NEW_ERR", "wr_id": 1, "opcode": "NEW"});
    let read = snap("list --json", record.to_string()).json()[0].take();
    assert_eq!(read["first_error"], record["first_error"]);
    let verdict = "The NEW (wr_id 0x1) failed with NEW_ERR: its status is 99.";
    assert_eq!(
        (&read["cause"], &read["explanation"]),
        (&json!("completion_error"), &json!(verdict))
    );
}

#[test]
fn what_a_back_end_declares_counts_and_its_name_does_not() {
    let shown = |backend: &str, capabilities: &str, quirks: &str| {
        let mut record = sample("retry_exceeded");
        (record["class"], record["state"]) = (json!("manual"), json!("RTS"));
        record["sq"] = json!({"outstanding": 1});
        record["attributes"]["retry_cnt"] = json!(7);
        record["backend"] = backend.into();
        (record["capabilities"], record["quirks"]) = (capabilities.into(), quirks.into());
        let mut shown = snap("show 1 --json", record.to_string()).json();
        assert_eq!(shown["capabilities"], capabilities);
        let endless = format!("on {backend} retry_cnt 7 means for ever");
        (
            shown["explanation"].as_str().unwrap().contains(&endless),
            shown["not_visible"].take(),
        )
    };
    let all = "failures,queues,keys,later,cq_entries,retries";
    assert_eq!(
        shown("new", all, "later,endless_retries"),
        (true, json!([]))
    );

    let note = "For rxe, its CQs' entries and its retries are not shown.";
    assert_eq!(
        shown("rxe", "failures,queues,keys", ""),
        (false, json!([note]))
    );
    let (_, notes) = shown("rxe", "", "");
    assert!(
        notes[0]
            .as_str()
            .unwrap()
            .ends_with("cannot look inside this driver."),
        "{notes}"
    );
}

#[test]
fn the_records_of_mlx5_read_whole() {
    let text = include_str!("samples/snapshots-mlx5-v1.txt");
    let records = snap("list --json", text).json();
    let found = records.as_array().unwrap().iter().map(|record| {
        let error = &record["first_error"];
        json!([record["cause"], error["side"], error["vendor_err"]])
    });
    let expected = json!([
        ["access_violation", null, null],
        ["remote_access_error", "requester", 0x88],
        ["remote_invalid_request", "requester", 0x8a],
        ["local_length_error", "responder", 0xd7],
    ]);
    assert_eq!(Value::from_iter(found), expected);
    let shown = snap("show 2", text).output;
    assert!(shown.contains("It failed between 265 ms and 6.21 ms before this record"));
}

const LOSSY: &str = include_str!("samples/inputs/lossy.txt");
const OTHER: &str = include_str!("samples/inputs/other.txt");

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn prefixed(prefix: &str, text: &str) -> Vec<String> {
    (text.lines().map(|line| format!("{prefix}{line}\n"))).collect()
}

#[test]
fn forms_may_follow_each_other_in_one_file() {
    let mixed = include_str!("samples/inputs/text-then-json.txt");
    let list = snap("list --json", OTHER).output;
    for (content, count) in [(mixed.into(), 19), (format!("{LINES}{list}{LOSSY}"), 22)] {
        let run = snap("list --json", content);
        assert_eq!((run.status, run.count()), (0, count), "{}", run.errors);
    }
}

#[test]
fn prefixes_and_compression_change_nothing() {
    let clean = snap("list --json", LINES).output;
    for content in [
        include_bytes!("samples/inputs/pdsh.jsonl").to_vec(),
        prefixed("Dec 25 06:47:42 node1 rdmadiag[7]: ", LINES)
            .concat()
            .into(),
        prefixed("2026-12-25T06:47:42+00:00 n rdmadiag[7]: ", &clean)
            .concat()
            .into(),
        gzip(LINES),
        prefixed("\x1b[35mnode1\x1b[m: ", LINES).concat().into(),
    ] {
        let run = snap("list --json", content);
        assert_eq!((run.status, &*run.errors, &run.output), (0, "", &clean));
    }
    let packed = gzip(LINES);
    let run = snap("list --json", &packed[..packed.len() - 4]);
    assert_eq!(run.status, 2);
    assert!(run.errors.contains("it is cut off"), "{}", run.errors);
    let bundle = include_bytes!("samples/bundle-v1/alpha.tar.gz");
    assert!(snap("list", bundle).errors.contains("rdmadiag explain"));
}

#[test]
fn hosts_whose_lines_are_mixed_are_told_apart() {
    let (one, other) = (prefixed("a: ", LOSSY), prefixed("b: ", OTHER));
    let turns = (0..one.len()).flat_map(|at| one.get(at).into_iter().chain(other.get(at)));
    let run = snap("list --json", String::from_iter(turns.map(String::as_str)));
    let list = run.json();
    let hosts = list
        .as_array()
        .unwrap()
        .iter()
        .map(|r| r["host"].as_str().unwrap());
    assert_eq!(
        (run.status, &*String::from_iter(hosts)),
        (0, "aaaaaaaaabbb")
    );
    assert!(run.errors.starts_with("rdmadiag: a: rxe0 lost 500"));
}

#[test]
fn files_are_merged_by_time_and_no_order_hides_a_loss() {
    let (lossy, other) = (file(LOSSY), file(OTHER));
    let run = snap_on("list", &[&lossy, &other]);
    let reversed = snap_on("list", &[&other, &lossy]);
    assert_eq!(
        (&run.output, &run.errors),
        (&reversed.output, &reversed.errors)
    );
    let name = lossy.path().to_str().unwrap();
    assert!(run.errors.contains(&format!("{name}: rxe0 lost 500")));
    let column = |line: usize| run.output.lines().nth(line)?.split_whitespace().nth(2);
    assert_eq!([column(0), column(1)], [Some("HOST"), Some(name)]);

    assert!(!snap("list", LOSSY).output.contains("HOST"));
    assert!(snap("list", [LOSSY, OTHER].concat())
        .errors
        .contains("lost 500"));
}

#[test]
fn a_list_or_a_text_that_has_lost_an_end_says_so() {
    let list = snap("list --json", LINES).output;
    let run = snap("list --json", &list[..list.len() - 100]);
    assert_eq!((run.status, run.count()), (2, 9));
    assert!(run.errors.contains("after record 9"), "{}", run.errors);
    let run = snap("list --json", &TEXT[TEXT.find("  stall ").unwrap()..]);
    assert!(run.count() == 9 && run.errors.contains("cut off"));
}

#[test]
fn a_large_file_is_listed_in_less_memory_than_it_has_bytes() {
    let pair = ["remote_access_error", "rkey_deregistered"].map(sample);
    let lines = (0..12_000_u64).map(|id| {
        let mut record = pair[id as usize % 2].clone();
        (record["id"], record["wall_ns"]) = (json!(id), json!(id / 2 * 1_000_000_000));
        format!("{record}\n")
    });
    let text = String::from_iter(lines);
    let (limit, file) = (text.len() / 2 / 1024, file(&text));
    let script = format!("ulimit -d {limit} && exec \"$0\" snap list --file \"$1\"");
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_rdmadiag")]);
    let result = command.arg(file.path()).output().unwrap();
    assert!(result.status.success());
    let output = String::from_utf8(result.stdout).unwrap();
    assert_eq!(output.matches("its own record").count(), 6000);
}
