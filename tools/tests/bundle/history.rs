// SPDX-License-Identifier: GPL-2.0

//! The kernel's history. The sample is from a guest, and every later release must read it.

use super::*;
use rdmadiag::model::bundle::format::{HISTORY, LIVE, RING, SNAPSHOTS};

const NOTES: &str = include_str!("../samples/history-v1.txt");

/// Returns the causes of a host that has only this to show.
fn causes(path: &str, text: &str) -> Vec<String> {
    let mut files = Files::of(ALPHA).without(&[LIVE, RING, SNAPSHOTS]);
    files.0.insert(path.into(), text.into());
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
        assert_eq!(causes(HISTORY, history), expected);
    }
}

/// The events are those of a healthy qperf's server.
#[test]
fn refusal_after_the_disconnect_is_no_finding() {
    let events = [
        "cm ESTABLISHED status 0",
        "cm DISCONNECTED status 0",
        "event QP_ACCESS_ERR",
        "error: refused the peer's request",
        "state -> ERR, by the driver",
        "destroyed",
        // A write with immediate data fails the receive that it had taken.
        "error REM_ACCESS_ERR (10)",
        // So does a send whose buffer is gone, with a status that depends on the driver.
        "error LOC_QP_OP_ERR (2)",
        "error LOC_PROT_ERR (4)",
    ];
    let ring = |order: &[usize]| {
        String::from_iter(order.iter().enumerate().map(|(line, &event)| {
            let event = events[event];
            format!("{line} : [ 0.{line}00000] rxe0 qp 34 {event} - [30 -1:-1] skb: 0 log:1\n")
        }))
    };
    for errors in [&[2, 3][..], &[6], &[7], &[8]] {
        let after = [&[0, 1], errors, &[4, 5]].concat();
        assert_eq!(causes(RING, &ring(&after)), [""; 0]);
        let before = [&[0], errors, &[4, 1, 5]].concat();
        assert_eq!(causes(RING, &ring(&before)), ["qp_error"]);
    }
}
