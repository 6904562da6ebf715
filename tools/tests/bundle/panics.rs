// SPDX-License-Identifier: GPL-2.0

//! The lines of a panic. The sample is from the pstore of a guest of `tests/suites/panic.sh`.

use super::{logs::explained, *};
use rdmadiag::{
    model::bundle::format::PANICS,
    source::host::mask::{apply, Rule},
};

const PSTORE: &str = include_str!("../samples/panic-v1.txt");

/// Returns the QP, the cause and the other end's state of each finding on a host.
fn outlines(explanation: &Value, host: &str) -> Vec<String> {
    let findings = explanation["findings"].as_array().unwrap().iter();
    let outline = |one: &Value| {
        format!(
            "{} {} {}",
            one["qpn"], one["cause"], one["ends"][1]["state"]
        )
        .replace('"', "")
    };
    Vec::from_iter(findings.filter(|one| one["host"] == host).map(outline))
}

const EXPECTED: [&str; 2] = ["18 rkey_unknown failed", "19 lkey_unknown live"];

#[test]
fn a_console_gives_the_failures_and_the_reason() {
    let explanation = explained(PSTORE);
    assert_eq!(outlines(&explanation, "0.log (earlier boot)"), EXPECTED);
    let note = explanation["hosts"][0]["notes"][0].to_string();
    assert!(note.contains("sysrq triggered crash; the log has 3 of its 4 failures"));
}

#[test]
fn the_consoles_of_several_hosts_are_kept_apart() {
    let later = PSTORE.replace("wall_ns=17985", "wall_ns=17986");
    let both = (PSTORE.lines().zip(later.lines())).map(|(a, b)| format!("n1: {a}\nn2: {b}\n"));
    let explanation = explained(String::from_iter(both));
    for host in ["n1 (earlier boot)", "n2 (earlier boot)"] {
        assert_eq!(outlines(&explanation, host), EXPECTED);
    }
}

fn in_bundle(log: &str) -> Value {
    let mut files = Files::of(ALPHA);
    // A month before the bundle's own boot.
    let log = log.replace("wall_ns=17985", "wall_ns=17955");
    (files.0).insert(format!("{PANICS}pstore"), apply(log.into(), Rule::Fields));
    explain("explain --json", &[&files.packed()]).json()
}

#[test]
fn a_bundle_gives_the_same_as_a_boot_of_its_own() {
    assert_eq!(
        outlines(&in_bundle(PSTORE), "alpha (earlier boot)"),
        EXPECTED
    );
}

#[test]
fn a_peer_on_the_same_host_is_not_sought_in_the_next_boot() {
    let (start, end) = ["snapshot id=2", "snapshot id=4"]
        .map(|id| PSTORE.find(id).unwrap())
        .into();
    let alone = [&PSTORE[..start], &PSTORE[end..]].concat();
    let explanation = in_bundle(&alone.replace("192.0.2.2", "192.0.2.1"));
    let found = outlines(&explanation, "alpha (earlier boot)");
    assert_eq!(found[0], "17 remote_access_error unknown");
}
