// SPDX-License-Identifier: GPL-2.0

//! What can be checked of a fleet's set-up with no module: the rules, the units and the files.

use serde_json::Value;
use std::{
    fs,
    net::TcpListener,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    process::Command,
};

const TOOL: &str = env!("CARGO_BIN_EXE_rdmadiag");
const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a program in `folder`, checks its exit status, and returns its output and its errors.
fn run(folder: impl AsRef<Path>, program: &str, arguments: &str, status: i32) -> [String; 2] {
    let mut command = Command::new(program);
    let result = command
        .args(arguments.split(' '))
        .current_dir(folder)
        .output()
        .expect(program);
    let texts = [result.stdout, result.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(result.status.code(), Some(status), "{arguments}: {texts:?}");
    texts
}

#[test]
fn the_alert_rules_pass_their_tests() {
    run(
        TOP,
        "promtool",
        "check rules --lint-fatal prometheus/rdmadiag.rules.yml",
        0,
    );
    run(TOP, "promtool", "test rules prometheus/tests/rules.yml", 0);
}

#[test]
fn systemd_finds_no_fault_with_the_units() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["rdmadiag-snapshots.service", "rdmadiag-metrics.service"];
    for name in names {
        let text = fs::read_to_string(format!("{TOP}/systemd/{name}")).unwrap();
        fs::write(
            folder.path().join(name),
            text.replace("/usr/bin/rdmadiag", TOOL),
        )
        .unwrap();
    }
    let arguments = format!(
        "verify --man=no --recursive-errors=no ./{}",
        names.join(" ./")
    );
    assert_eq!(run(&folder, "systemd-analyze", &arguments, 0), ["", ""]);
}

#[test]
fn the_file_is_replaced_whole_and_others_can_read_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r.prom");
    fs::write(&path, "old").unwrap();
    let old = fs::File::open(&path).unwrap();
    assert_eq!(run(&folder, TOOL, "metrics --output r.prom", 0), ["", ""]);
    let new = fs::metadata(&path).unwrap();
    assert_ne!(new.ino(), old.metadata().unwrap().ino());
    assert_eq!(new.permissions().mode() & 0o777, 0o644);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(
        fs::read_to_string(path)
            .unwrap()
            .matches("\nrdmadiag_module_loaded{")
            .count(),
        4
    );
}

#[test]
fn wrong_calls_name_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    let many = Vec::from_iter((0..1025).map(|n| format!("192.0.2.1%{n}"))).join("\n");
    for (name, text) in [
        ("many", many.as_str()),
        ("none", "# x\n"),
        ("bad", "192.0.2.1\n\na b\n"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("metrics --listen {}", taken.local_addr().unwrap());
    for (arguments, message) in [
        ("metrics --output .", "not a regular file"),
        (
            "metrics --output missing/r.prom",
            "missing/r.prom: No such file",
        ),
        ("metrics --peers-file many", "at most 1024"),
        ("metrics --peers-file none", "names no target"),
        ("metrics --peers-file bad", "bad: line 3"),
        ("metrics --peer a\"b", "not one address"),
        ("metrics --listen node7", "give a port"),
        ("metrics --interval 5", "--output"),
        (&taken, "cannot listen"),
        ("snap watch --max-size 1M", "--output"),
    ] {
        let [_, errors] = run(&folder, TOOL, arguments, 2);
        assert!(errors.contains(message), "{arguments}: {errors}");
    }
}

#[test]
fn records_of_one_id_are_told_apart_by_their_boot() {
    let folder = tempfile::tempdir().unwrap();
    let first = include_str!("samples/snapshots-v1.jsonl")
        .lines()
        .next()
        .unwrap();
    for (name, boot, qpn) in [("j.old1", "aaaabbbb-01", 1), ("j", "ccccdddd-02", 2)] {
        let mut record: Value = serde_json::from_str(first).unwrap();
        (record["boot_id"], record["qpn"], record["wall_ns"]) =
            (boot.into(), qpn.into(), qpn.into());
        fs::write(folder.path().join(name), format!("{record}\n")).unwrap();
    }
    let json = |arguments| -> Value {
        serde_json::from_str(&run(&folder, TOOL, arguments, 0)[0]).unwrap()
    };
    let all = json("snap list --json --file j");
    assert_eq!(
        [&all[0]["boot_id"], &all[1]["boot_id"]],
        ["aaaabbbb-01", "ccccdddd-02"]
    );
    assert_eq!(
        json("snap show 1 --json --file j --boot AAAABBBB01")["qpn"],
        1
    );
    assert_eq!(json("snap show 1 --json --file j --boot cccc")["qpn"], 2);
}
