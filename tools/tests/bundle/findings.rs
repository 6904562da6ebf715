// SPDX-License-Identifier: GPL-2.0

//! The library's typed findings, for faults that are written into the samples.

use super::*;
use rdmadiag::{
    analysis::{
        cluster::{
            self, Certainty, Connection, Disagreement, Ending, Explanation, Kind, NextStep, Note,
            Remedy, Sequence, Side, Suggestion,
        },
        snapshot::{Guess, Step},
    },
    model::{
        bundle::{
            contents::PortState,
            format::{DEVICES, LIVE, RING, SNAPSHOTS},
        },
        cluster::{Closure, Host},
        verbs::{GidType, QpState},
    },
    source::bundle,
};

/// On alpha, the QPs whose peer was destroyed, and whose packets a hop dropped.
const GONE: u32 = 17;
const HOP: u32 = 29;

fn hosts(bundles: &[Files]) -> Vec<Host> {
    let folder = TempDir::new().unwrap();
    let paths = Vec::from_iter(bundles.iter().enumerate().map(|(index, files)| {
        let path = folder.path().join(index.to_string());
        fs::write(&path, files.tar("bundle/")).unwrap();
        path
    }));
    let loaded = bundle::load_all(&paths).unwrap();
    assert_eq!(loaded.refused, [""; 0]);
    cluster::gather(loaded.bundles, &mut []).0
}

fn of_alpha<'a>(explanation: &'a Explanation, qpn: u32) -> &'a Connection<'a> {
    let found = explanation
        .findings
        .iter()
        .find_map(|finding| match &finding.kind {
            Kind::Connection(one) if finding.host.name == "alpha" && finding.qpn == Some(qpn) => {
                Some(one)
            }
            _ => None,
        });
    found.unwrap()
}

#[test]
fn a_peer_that_went_first_leaves_nothing_to_guess() {
    let hosts = hosts(&[ALPHA, BRAVO].map(Files::of));
    let explanation = cluster::explain(&hosts, &Default::default());
    let gone = of_alpha(&explanation, GONE);
    let order = gone.order.as_ref().unwrap();
    let destroyed = Ending::Closed(Closure::Destroyed);
    assert!(matches!(order.sequence, Sequence::TheirsFirst { peer, .. } if peer == destroyed));
    assert_eq!(order.certainty, Certainty::Certain);
    assert!(matches!(
        gone.disagreements[..],
        [Disagreement::Gone(Closure::Destroyed)]
    ));
    let is_guess = |one: &Suggestion| matches!(one, Suggestion::Guess(_));
    assert!(!gone.suggestions.iter().any(is_guess));
    assert_eq!(gone.next, []);
}

#[test]
fn the_peers_bundle_settles_the_guess_and_the_step_about_it() {
    let open = |bundles: &[Files]| {
        let hosts = hosts(bundles);
        let explanation = cluster::explain(&hosts, &Default::default());
        let hop = of_alpha(&explanation, HOP);
        let suggests = |wanted: fn(&Suggestion) -> bool| hop.suggestions.iter().any(wanted);
        // The size of the packets is a more exact guess than a path that drops them.
        assert!(suggests(|one| matches!(
            one,
            Suggestion::HopMtu { payload: 4096, .. }
        )));
        assert!(!suggests(|one| matches!(
            one,
            Suggestion::Guess(Guess::PathLost)
        )));
        [
            suggests(|one| matches!(one, Suggestion::Guess(Guess::PeerGone))),
            (hop.next).contains(&NextStep::OfCause(Step::ListOnPeer { qpn: Some(26) })),
        ]
    };
    assert_eq!(open(&[Files::of(ALPHA)]), [true, true]);
    assert_eq!(open(&[ALPHA, BRAVO].map(Files::of)), [false, false]);
}

#[test]
fn each_setting_that_differs_is_named() {
    let alpha = Files::of(ALPHA)
        .replace(SNAPSHOTS, "opcode=RDMA_WRITE", "opcode=RDMA_READ")
        .replace(SNAPSHOTS, "max_rd_atomic=0", "max_rd_atomic=4");
    let bravo = Files::of(BRAVO)
        .replace(LIVE, "mtu=4096", "mtu=2048")
        .replace(LIVE, "gid_type=ROCE_UDP_ENCAP", "gid_type=ROCE");
    let hosts = hosts(&[alpha, bravo]);
    assert!(matches!(
        of_alpha(&cluster::explain(&hosts, &Default::default()), HOP).disagreements[..],
        [
            Disagreement::Mtu([4096, 2048]),
            Disagreement::GidType([GidType::RoceUdpEncap, GidType::Roce]),
            Disagreement::ReadDepth {
                reader: Side::Ours,
                depth: 4,
                room: 0
            },
        ]
    ));
}

#[test]
fn a_peer_that_is_not_ready_hears_nothing() {
    let bravo = Files::of(BRAVO).replace(LIVE, "state=RTS", "state=INIT");
    let hosts = hosts(&[Files::of(ALPHA), bravo]);
    assert!(matches!(
        of_alpha(&cluster::explain(&hosts, &Default::default()), HOP).disagreements[..],
        [Disagreement::State(QpState::Init)]
    ));
}

#[test]
fn the_rings_failures_are_findings_with_repeats_counted() {
    let lines = [
        "rxe0 port 1 event PORT_ERR",
        "rxe0 port 1 event PORT_ACTIVE",
        "rxe0 port 1 event PORT_ERR",
        "rxe0 port 2 event PORT_ERR",
        "cm ADDR_ERROR status -19",
        "rxe0 cm ESTABLISHED status 0",
        "rxe0 qp 5 modify to RTS failed: -22, words that nothing depends on",
        "rxe0 event DEVICE_FATAL",
    ];
    let ring = (0..)
        .zip(lines)
        .map(|(n, line)| format!("{n} : [{n}.000000] {line} - [1 -1:-1] skb: 0 f:1\n"));
    let ring = String::from_iter(ring);
    let hosts = hosts(&[Files::of(ALPHA)
        .without(&[SNAPSHOTS, LIVE])
        .edit(RING, |_| ring.clone())]);
    let findings = cluster::explain(&hosts, &Default::default()).findings;
    let found = findings.iter().map(|finding| match finding.kind {
        Kind::Incident(incident) => (
            finding.cause().to_string(),
            finding.count,
            incident.remedy(),
        ),
        _ => panic!("no QP failed"),
    });
    let expected = [
        ("port_down", 2, Remedy::InspectLink),
        ("port_down", 1, Remedy::InspectLink),
        ("address_unresolved", 1, Remedy::ProbePath),
        ("modify_failed", 1, Remedy::CompareAttributes),
        ("device_fatal", 1, Remedy::ReadKernelLog),
    ];
    let expected = expected.map(|(cause, count, remedy)| (cause.into(), count, remedy));
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn error_counters_and_idle_ports_are_only_noted() {
    let devices = serde_json::json!({"rxe0": {
        "ports/1/counters/port_rcv_data": "7",
        "ports/1/counters/symbol_error": "0",
        "ports/1/hw_counters/ack_deferred": "7",
        "ports/1/hw_counters/rcvd_rnr_err": "3",
        "ports/1/state": "4: ACTIVE",
        "ports/2/state": "1: DOWN",
    }});
    let hosts = hosts(&[Files::idle().edit(DEVICES, |_| devices.to_string())]);
    let explanation = cluster::explain(&hosts, &Default::default());
    assert!(explanation.findings.is_empty());
    let [Note::ErrorCounters(one, counters), Note::NotActive(two, PortState::Down)] =
        &explanation.hosts[0].notes[..]
    else {
        panic!("the notes are others");
    };
    assert_eq!([one.number, two.number], [1, 2]);
    assert_eq!(counters, &[&("rcvd_rnr_err".into(), 3)]);
}
