// SPDX-License-Identifier: GPL-2.0

//! Applications' logs. The samples follow the format strings in each library's source.

use super::*;

const NCCL: &str = include_str!("../samples/logs/nccl.log");
const UCX: &str = include_str!("../samples/logs/ucx.log");
const DUMPS: &str = include_str!("../samples/logs/dumps.log");

fn explain_logs(options: &str, bundles: &[&[u8]], logs: &[&[u8]]) -> Run {
    let folder = TempDir::new().unwrap();
    let mut command = rdmadiag(&folder, &format!("explain {options}"));
    for (files, ending) in [(bundles, "tar.gz"), (logs, "log")] {
        for (index, bytes) in files.iter().enumerate() {
            let name = format!("{index}.{ending}");
            fs::write(folder.path().join(&name), bytes).unwrap();
            command.arg(name);
        }
    }
    Run::of(&mut command)
}

pub fn explained(log: impl AsRef<[u8]>) -> Value {
    let run = explain_logs("--json", &[], &[log.as_ref()]);
    assert_eq!((run.status, run.errors.as_str()), (1, ""));
    run.json()
}

/// Returns what is known of each finding: its place, its cause, the request and the peer.
fn outlines(explanation: &Value) -> Vec<String> {
    let outline = |finding: &Value| {
        let places = "/host /device /qpn /cause /ends/0/first_error/opcode \
            /ends/0/first_error/vendor_err /ends/1/host /ends/1/address /ends/1/qpn";
        let values = places.split(' ').filter_map(|at| finding.pointer(at));
        let known = values.filter(|value| !value.is_null() && **value != "");
        Vec::from_iter(known.map(|value| value.to_string().replace('"', ""))).join(" ")
    };
    let mut all = Vec::from_iter(
        explanation["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(outline),
    );
    all.sort();
    all
}

fn of_host<'a>(explanation: &'a Value, host: &str) -> &'a Value {
    let mut findings = explanation["findings"].as_array().unwrap().iter();
    findings
        .find(|finding| finding["host"] == host)
        .expect(host)
}

#[test]
fn each_form_of_nccl() {
    let explanation = explained(NCCL);
    let expected = [
        "gpu01 retry_exceeded 129",
        "gpu02 local_protection_error 81 192.0.2.12",
        "gpu03 retry_exceeded RDMA_WRITE 129 198.51.100.13",
        "gpu04 remote_access_error RDMA_WRITE 136 2001:db8::14",
        "gpu05 mlx5_3 local_protection_error RDMA_READ 81",
        "gpu06 mlx5_4 rnr_retry_exceeded RDMA_WRITE 135 fe80::16",
        "gpu07 mlx5_5 retry_exceeded 129 198.51.100.17",
        "gpu08 error_state",
        "gpu09 mlx5_1 port_down",
        "gpu10 mlx5_2 310 access_violation",
        "gpu11 mlx5_0 neighbour_unresolved",
    ];
    assert_eq!(outlines(&explanation), expected);
    let (timed, untimed) = (
        of_host(&explanation, "gpu07"),
        of_host(&explanation, "gpu01"),
    );
    assert_eq!(timed["time"], "2026-12-25T09:07:16.999Z");
    assert_eq!(timed["ends"][0]["log"]["line"], 8);
    assert!(timed["explanation"].to_string().contains("has no zone"));
    assert!(untimed["explanation"].to_string().contains("has no time"));
}

#[test]
fn each_form_of_ucx() {
    let explanation = explained(UCX);
    let expected = [
        "cn01 mlx5_3 273 retry_exceeded SEND 129",
        "cn02 mlx5_0 290 retry_exceeded SEND 129 LID 703 546",
        "cn03 mlx5_1 307 retry_exceeded SEND 129 fe80::33 563",
        "cn04 mlx5_0 324 remote_access_error RDMA_READ 136 198.51.100.44 580",
        "cn05 341 retry_exceeded 129 LID 55 597",
        "cn06 mlx5_0 358 local_length_error RECV 215",
        "cn07 mlx5_0 375 invalid_request",
        "cn08 mlx5_0 port_down",
        "cn09 mlx5_0 local_protection_error RECV 51",
    ];
    assert_eq!(outlines(&explanation), expected);
    let finding = of_host(&explanation, "cn04");
    assert_eq!(finding["time"], "2026-12-25T09:07:14.166Z");
    assert!(finding["explanation"]
        .to_string()
        .contains("READ of 4096 bytes"));
}

#[test]
fn libfabric_and_the_dumps_of_mlx5() {
    let expected = [
        "cn11.example 785 remote_access_error RDMA_READ 136",
        "cn12 786 local_length_error RECV 215",
        "cn13 retry_exceeded",
        "cn14 rnr_retry_exceeded",
        "cn15 mlx5_0 789 bind_error UMR 120",
        "cn16 mlx5_1 790 remote_invalid_request SEND 138",
        "cn17 mlx5_0 local_operation_error",
    ];
    assert_eq!(outlines(&explained(DUMPS)), expected);
}

#[test]
fn prefixes_and_the_way_it_was_saved_change_nothing() {
    let own_hosts = String::from_iter(DUMPS.split_inclusive('\n').take(11));
    let log = [NCCL, UCX, &own_hosts].concat();
    let clean = outlines(&explained(&log));
    let behind = |prefix: &str| String::from_iter(log.lines().map(|l| format!("{prefix}{l}\n")));
    let utf16 = format!("\u{feff}{log}");
    for variant in [
        behind(" 12: ").into_bytes(),
        behind("[1,12]<stderr>:").into(),
        behind("[12] ").into(),
        behind("Dec 25 09:07:14 login1 mpirun[7]: ").into(),
        behind("\x1b[31m").into(),
        behind(" 50%|#####     | 5/10\r").into(),
        log.replace('\n', " \r\n\r\n").into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(log.as_bytes()),
    ] {
        assert_eq!(outlines(&explained(variant)), clean);
    }
}

#[test]
fn standard_input_and_a_log_that_is_given_twice() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("log");
    fs::write(&path, UCX.repeat(3)).unwrap();
    let mut command = rdmadiag(&folder, "explain --json - log");
    let json = Run::of(command.stdin(fs::File::open(path).unwrap())).json();
    assert_eq!(outlines(&json), outlines(&explained(UCX)));
    let text = of_host(&json, "cn02")["explanation"].to_string();
    assert!(text.contains("at -:2, 3 times"), "{text}");
}

#[test]
fn dumps_that_are_mixed_are_not_given_to_the_wrong_host() {
    let lines = Vec::from_iter(DUMPS.lines());
    let mixed = |labels: [&str; 2]| {
        let order = [(0, 0), (1, 6), (1, 10), (0, 4)];
        let log = order.map(|(rank, line)| format!("{}{}\n", labels[rank], lines[line]));
        Vec::from_iter(
            (outlines(&explained(log.concat())).iter())
                .map(|o| o[..o.find('_').unwrap()].to_owned()),
        )
    };
    assert_eq!(
        mixed(["0: ", "1: "]),
        ["cn11.example 785 remote", "cn12 786 local"]
    );
    assert_eq!(
        mixed(["", ""]),
        ["(unnamed) 785 remote", "(unnamed) 786 local"]
    );
}

#[test]
fn a_log_with_nothing_known_is_no_all_clear() {
    let quiet: &[u8] = b"gpu01:1:1 [0] NCCL INFO Bootstrap : Using eth0:192.0.2.1<0>\nKilled\n";
    let run = explain_logs("--all", &[], &[quiet]);
    assert_eq!((run.status, run.output.as_str()), (2, ""));
    assert!(run.errors.contains("no all-clear"), "{}", run.errors);

    let run = explain_logs(
        "--json",
        &[],
        &[&[quiet; 7][..], &[UCX.as_bytes()]].concat(),
    );
    assert_eq!((run.status, run.errors.lines().count()), (1, 1));
    assert!(
        run.errors.contains("4.log and 2 more files"),
        "{}",
        run.errors
    );
    assert_eq!(run.json()["refused"].as_array().unwrap().len(), 7);
}

#[test]
fn a_cut_never_makes_another_status() {
    let line = NCCL.lines().nth(1).unwrap();
    let cut = &line[..line.find("12,").unwrap() + 1];
    assert_eq!(explain_logs("--all", &[], &[cut.as_bytes()]).status, 2);
}

/// What UCX would print of a failure of alpha's QP.
fn of_alpha(time: &str, syndrome: u8, qpn: u64, dest_qpn: u64) -> String {
    let head = format!("{time}[alpha.example:9:0] ib_mlx5_log.c:179  ");
    format!(
        "{head}Error on rxe0:1/RoCE (synd {syndrome:#x} vend 0x81 hw_synd 0/0)\n\
         {head}RC QP {qpn:#x} wqe[0]: SEND --e [rqpn {dest_qpn:#x} dlid=0 dgid=::ffff:192.0.2.2 ]\n"
    )
}

#[test]
fn a_line_joins_the_record_of_its_failure_and_no_other() {
    let plain = explain("explain --json", &[ALPHA, BRAVO]).json();
    let with = |log: String| explain_logs("--json", &[ALPHA, BRAVO], &[log.as_bytes()]).json();
    let first = &plain["findings"][0];
    let time = first["time"].as_str().unwrap();
    let joined = with(of_alpha(&format!("{time} "), 0x15, 17, 17));
    assert_eq!(outlines(&joined), outlines(&plain));
    assert_eq!(joined["findings"][0]["ends"][0]["log"]["file"], "0.log");

    for (time, syndrome) in [("2026-12-25T11:00:00Z ", 0x15), ("", 0x04)] {
        let apart = with(of_alpha(time, syndrome, 17, 17));
        assert_eq!(outlines(&apart).len(), outlines(&plain).len() + 1);
        assert_eq!(apart["findings"][0], *first);
        assert_eq!(apart["hosts"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_line_is_paired_with_the_peers_record_that_names_its_qp() {
    let truth = include_str!("../samples/bundle-v1/truth.json");
    let qpns = truth.parse::<Value>().unwrap()["rkey"].take();
    let [ours, theirs] = ["alpha", "bravo"].map(|host| qpns[host].as_u64().unwrap());
    let log = of_alpha("2026-12-25T10:55:00Z ", 0x13, ours, theirs);
    let json = explain_logs("--json", &[BRAVO], &[log.as_bytes()]).json();
    let mut findings = json["findings"].as_array().unwrap().iter();
    let finding = findings
        .find(|one| one["cause"] == "rkey_deregistered")
        .unwrap();
    assert_eq!(finding["ends"][1]["host"], "alpha.example");
    assert_eq!(finding["ends"][1]["cause"], "remote_access_error");
    assert_eq!(finding["order"]["basis"], "causality");
}

#[test]
fn a_peers_bundle_is_named_and_nothing_is_guessed_of_it() {
    let log = "alpha:1:2 [0] a.cc:1 NCCL WARN NET/IB : Got completion from peer 192.0.2.2<9> with \
               error 12, opcode 0, len 0, vendor err 129\n";
    let json = explain_logs("--json", &[BRAVO], &[log.as_bytes()]).json();
    let finding = of_host(&json, "alpha");
    assert_eq!(finding["ends"][1]["host"], "bravo");
    assert_eq!(finding["ends"][1]["state"], "unknown");
    assert!(finding["order"].is_null());
}

#[test]
fn text_from_a_log_stays_text() {
    let log = UCX
        .replace("cn02", "cn02\u{202e}\x1b[2J")
        .replace("rlid", "$(x) rlid");
    let run = explain_logs("--all", &[], &[log.as_bytes()]);
    assert!(run.output.contains("LID 703"));
    assert!(!run.output.contains(['\u{202e}', '\x1b', '$']));
}
