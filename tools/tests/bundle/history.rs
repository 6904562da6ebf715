// SPDX-License-Identifier: GPL-2.0

//! The kernel's history. The sample is from a guest, and every later release must read it.

use super::*;
use rdmadiag::model::bundle::format::{HISTORY, LIVE, RING, SNAPSHOTS};

const NOTES: &str = include_str!("../samples/history-v1.txt");

fn causes(history: &str) -> Vec<String> {
    let mut files = Files::of(ALPHA).without(&[LIVE, RING, SNAPSHOTS]);
    files.0.insert(HISTORY.into(), history.into());
    let explanation = explain("explain --json", &[&files.packed()]).json();
    let findings = explanation["findings"].as_array().unwrap().iter();
    let mut all = Vec::from_iter(findings.map(|one| one["cause"].as_str().unwrap().to_owned()));
    all.sort();
    all.dedup();
    all
}

#[test]
fn each_kind_of_note_gives_its_finding() {
    let expected = [
        "mad_timeout",
        "memlock_exceeded",
        "packet_loss",
        "port_down",
        "process_killed",
        "process_stopped",
    ];
    let resaved = format!("\u{feff}{}", NOTES.replace('\n', "\r\n"));
    for history in [NOTES, &resaved] {
        assert_eq!(causes(history), expected);
    }
}
