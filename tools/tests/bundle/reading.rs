// SPDX-License-Identifier: GPL-2.0

//! What `explain` makes of the samples, and of the samples with less or other evidence.

use super::*;
use serde_json::json;

const SNAPSHOTS: &str = "proc/driver/ib_qpsnap";
const LIVE: &str = "rdmadiag/live_qps";
const RING: &str = "proc/net/sdpprf";
const STATS: &str = "proc/net/sdpprf_stats";

fn explained(files: &[&Files]) -> Value {
    let bundles: Vec<_> = files.iter().map(|files| files.packed()).collect();
    let bundles: Vec<_> = bundles.iter().map(Vec::as_slice).collect();
    explain("explain --json", &bundles).json()
}

fn samples() -> [Files; 2] {
    [ALPHA, BRAVO].map(Files::of)
}

fn findings(explanation: &Value) -> &[Value] {
    explanation["findings"].as_array().unwrap()
}

/// Returns the finding about one of the cases of `tests/suites/pair/guest.py`.
fn case<'a>(explanation: &'a Value, name: &str) -> &'a Value {
    let truth: Value =
        serde_json::from_str(include_str!("../samples/bundle-v1/truth.json")).unwrap();
    let is_ours = |end: &Value| {
        end["host"]
            .as_str()
            .is_some_and(|host| host.starts_with("alpha"))
            && end["qpn"] == truth[name]["alpha"]
    };
    let mut all = findings(explanation).iter();
    all.find(|finding| finding["ends"].as_array().unwrap().iter().any(is_ours))
        .expect(name)
}

/// The cause, the second end's state, the host that was first, how sure that is, and what differs.
fn outline(finding: &Value) -> String {
    let first = finding["order"]["first"].as_u64();
    let first = first.map_or(&Value::Null, |end| &finding["ends"][end as usize]["host"]);
    let differences = finding["disagreements"]
        .as_array()
        .unwrap()
        .iter()
        .map(|d| &d["what"]);
    let facts = [
        &finding["cause"],
        &finding["ends"][1]["state"],
        first,
        &finding["order"]["certainty"],
    ];
    let words: Vec<_> = facts
        .into_iter()
        .chain(differences)
        .map(|v| v.as_str().unwrap_or("-"))
        .collect();
    words.join(" ")
}

const OUTLINES: [(&str, &str); 8] = [
    ("gone", "retry_exceeded gone bravo certain gone"),
    ("rkey", "rkey_deregistered failed bravo certain"),
    ("mtu", "mtu_mismatch failed bravo certain mtu"),
    ("rnr", "stuck_rnr live alpha certain"),
    ("psn", "retry_exceeded live alpha certain psn"),
    ("qpn", "retry_exceeded live alpha certain qpn"),
    ("hop", "retry_exceeded live alpha certain"),
    // Its peer left only afterwards.
    ("class", "retry_exceeded live alpha certain"),
];

#[track_caller]
fn is_as_it_happened(explanation: &Value) {
    for (name, expected) in OUTLINES {
        assert_eq!(outline(case(explanation, name)), expected, "{name}");
    }
    assert_eq!(&findings(explanation)[0], case(explanation, "gone"));
}

/// Changes each number that follows `key`.
fn renumber(text: &str, key: &str, change: impl Fn(u64) -> u64) -> String {
    let mut parts = text.split(key);
    let mut changed = String::from(parts.next().unwrap());
    for part in parts {
        let (number, rest) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap());
        changed += &format!("{key}{}{rest}", change(number.parse().unwrap()));
    }
    changed
}

#[test]
fn version_1_in_either_order() {
    for bundles in [[ALPHA, BRAVO], [BRAVO, ALPHA]] {
        let run = explain("explain --json", &bundles);
        assert_eq!((run.status, run.errors.as_str()), (1, ""));
        is_as_it_happened(&run.json());
    }
    let text = explain("explain --all", &[ALPHA, BRAVO]).output;
    for phrase in [
        "findings, the earliest first.",
        "alpha rxe0 QP 17 was still using bravo rxe0 QP 17, which had been destroyed.",
        "On alpha, run: rdmadiag ping --sweep-size 192.0.2.2",
        "neighbour 192.0.2.9 did not resolve",
        "port 7777 was rejected: nobody listens",
        "module nvme_rdma",
    ] {
        assert!(text.contains(phrase), "{phrase} is not in {text}");
    }
}

#[test]
fn any_skew_gives_the_same_answer() {
    let [alpha, bravo] = samples();
    // The first takes away the hour that bravo is ahead.
    for seconds in [-3600, -3603, -3590, -86_400 * 365, 86_400] {
        let shift = |ns: u64| ns.checked_add_signed(seconds * 1_000_000_000).unwrap();
        let bravo = (bravo.clone())
            .edit(MANIFEST, |text| renumber(text, "\"wall_ns\": ", shift))
            .edit(SNAPSHOTS, |text| renumber(text, "wall_ns=", shift))
            .edit(LIVE, |text| renumber(text, "wall_ns=", shift));
        is_as_it_happened(&explained(&[&alpha, &bravo]));
    }
}

#[test]
fn without_rings_only_what_is_still_known_is_claimed() {
    let [alpha, bravo] = samples().map(|files| files.without(&[RING, STATS]));
    let explanation = explained(&[&alpha, &bravo]);
    for (name, expected) in [
        // The live QP 17 there is connected to a QP 17 here, but to a later one.
        ("gone", "retry_exceeded gone - unknown"),
        ("class", "retry_exceeded gone - unknown"),
        ("rkey", "rkey_deregistered failed bravo certain"),
    ] {
        assert_eq!(outline(case(&explanation, name)), expected, "{name}");
    }
}

#[test]
fn two_failures_within_the_doubt_of_the_clocks_are_not_ordered() {
    let [alpha, bravo] = samples().map(|files| files.without(&[RING, STATS]));
    // Now neither failure follows from the other.
    let alpha = alpha.replace(SNAPSHOTS, "name=REM_", "name=LOC_");
    let explanation = explained(&[&alpha, &bravo]);
    let order = &case(&explanation, "rkey")["order"];
    assert_eq!(
        (&order["first"], &order["certainty"]),
        (&Value::Null, &json!("unknown"))
    );
}

#[test]
fn hosts_that_share_no_connection_are_not_ordered() {
    let [alpha, bravo] = samples();
    let mut bravo = bravo;
    for path in [SNAPSHOTS, LIVE, RING] {
        bravo = bravo.edit(path, |text| text.replace("192.0.2.", "198.51.100."));
    }
    let explanation = explained(&[&alpha, &bravo.without(&["rdmadiag/devices.json"])]);
    assert_eq!(explanation["first"]["certainty"], "unknown");
    assert_eq!(explanation["hosts"][1]["clock"], Value::Null);
}

#[test]
fn a_peer_without_our_modules_is_found_in_its_list_of_qps() {
    let [alpha, bravo] = samples();
    let explanation = explained(&[&alpha, &bravo.without(&[SNAPSHOTS, LIVE, RING, STATS])]);
    assert_eq!(
        outline(case(&explanation, "hop")),
        "retry_exceeded live - -"
    );
    assert_eq!(
        outline(case(&explanation, "class")),
        "retry_exceeded gone - unknown"
    );
}

#[test]
fn infiniband_ends_are_paired_by_lid() {
    let on_infiniband = |files: Files, own: u32, peer: u32| {
        let path = |line: &str| match line.starts_with("  path ") {
            true => format!("  path dlid={peer}\n"),
            false => line.into(),
        };
        let port =
            json!({"rxe0": {"ports/1/lid": format!("{own:#x}"), "ports/1/lid_mask_count": "1"}});
        files
            .edit(SNAPSHOTS, |text| {
                text.split_inclusive('\n').map(path).collect()
            })
            .edit(LIVE, |text| text.split_inclusive('\n').map(path).collect())
            .edit("rdmadiag/devices.json", |_| port.to_string())
    };
    let [alpha, bravo] = samples();
    is_as_it_happened(&explained(&[
        &on_infiniband(alpha, 16, 19),
        &on_infiniband(bravo, 18, 16),
    ]));
}

#[test]
fn a_peer_that_sends_to_another_address() {
    let [alpha, bravo] = samples();
    let bravo = bravo.replace(
        LIVE,
        "destination=\"192.0.2.1\"",
        "destination=\"192.0.2.77\"",
    );
    let explanation = explained(&[&alpha, &bravo]);
    assert_eq!(
        outline(case(&explanation, "hop")),
        "retry_exceeded live alpha certain address"
    );
}

#[test]
fn saved_records_count_once_and_outlast_a_reboot() {
    let [mut alpha, bravo] = samples();
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("text"), &alpha.0[SNAPSHOTS]).unwrap();
    let records = Run::of(&mut rdmadiag(&folder, "snap list --json --file text")).json();
    let lines = records
        .as_array()
        .unwrap()
        .iter()
        .map(|record| format!("{record}\n"));
    let before = explained(&[&alpha, &bravo]);
    alpha.0.insert(
        "var/lib/rdmadiag/snapshots.jsonl.1".into(),
        lines.collect::<String>().into(),
    );
    assert_eq!(explained(&[&alpha, &bravo]), before);

    let rebooted = alpha
        .without(&[SNAPSHOTS, LIVE, RING, STATS])
        .edit(MANIFEST, |text| {
            renumber(text, "\"wall_ns\": ", |ns| ns + 600_000_000_000)
        });
    let explanation = explained(&[&rebooted, &bravo]);
    let finding = case(&explanation, "rkey");
    assert_eq!(outline(finding), "rkey_deregistered failed bravo certain");
    assert_eq!(finding["ends"][1]["host"], "alpha (earlier boot)");
    // The module no longer has the record that --like needs.
    assert!(!explanation.to_string().contains("--like"));
}

#[test]
fn a_saved_record_goes_by_its_boot_id_and_not_by_the_clock() {
    let lines = include_str!("../samples/snapshots-v1.jsonl");
    let alpha = Files::of(ALPHA).without(&[SNAPSHOTS, LIVE, RING, STATS]);
    let manifest: Value = alpha.text(MANIFEST).parse().unwrap();
    let epoch = manifest["wall_ns"].as_u64().unwrap() - manifest["monotonic_ns"].as_u64().unwrap();
    // Each record has a boot, and how many seconds the clock has been set forward since.
    let hosts = |boots: &[(&str, u64)]| {
        let saved = lines.lines().zip(boots).map(|(line, (boot, step))| {
            let mut record: Value = line.parse().unwrap();
            let wall = epoch + record["time_ns"].as_u64().unwrap() - step * 1_000_000_000;
            (record["boot_id"], record["wall_ns"]) = (json!(boot), json!(wall));
            format!("{record}\n")
        });
        let (mut files, path) = (alpha.clone(), "var/lib/rdmadiag/snapshots.jsonl");
        files.0.insert(path.into(), String::from_iter(saved).into());
        explained(&[&files])["hosts"].as_array().unwrap().len()
    };
    let this = manifest["boot_id"].as_str().unwrap();
    assert_eq!(hosts(&[(this, 0), (this, 3600)]), 1);
    assert_eq!(hosts(&[("a", 0), ("a", 3600)]), 2);
    assert_eq!(hosts(&[("a", 600), ("b", 600)]), 3);
}

#[test]
fn two_bundles_of_one_boot_are_one_host() {
    let [alpha, bravo] = samples();
    let later = |text: &str| renumber(text, "_ns\": ", |ns| ns + 1000);
    let explanation = explained(&[&alpha.clone().edit(MANIFEST, later), &bravo, &alpha]);
    assert_eq!(
        explanation["hosts"][0]["files"],
        json!(["2.tar.gz", "0.tar.gz"])
    );
    assert_eq!(
        explanation["findings"],
        explained(&[&alpha, &bravo])["findings"]
    );
}

#[test]
fn packed_again_or_saved_by_an_editor() {
    let [alpha, bravo] = samples();
    let expected = explained(&[&alpha, &bravo]);
    let saved = |encode: fn(&str) -> Vec<u8>| {
        let files = alpha
            .0
            .keys()
            .map(|path| (path.clone(), encode(alpha.text(path))));
        Files(files.collect()).packed()
    };
    for bundle in [
        alpha.tar("plain/"),
        gzip(&alpha.tar("")),
        saved(|text| text.replace('\n', "\r").into()),
        (alpha.clone())
            .replace(RING, " - [", "\u{a0}\u{2013} \x1b[0m[")
            .packed(),
        saved(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
        saved(|text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        }),
    ] {
        assert_eq!(
            explain("explain --json", &[&bundle, BRAVO]).json(),
            expected
        );
    }
}

#[test]
fn what_cannot_be_read_is_told() {
    let mut files = Files::of(ALPHA)
        .edit(RING, |text| text.replacen(" skb: ", " ", 2))
        .edit(LIVE, |_| String::new());
    let saved = include_str!("../samples/snapshots-v1.jsonl").trim();
    let array = format!("[{}]", saved.replace('\n', ","));
    (files.0).insert("var/lib/rdmadiag/a.jsonl".into(), array.into());
    let losses = explained(&[&files])["hosts"][0]["losses"].to_string();
    for loss in [
        "sdpprf: 2 damaged lines left out",
        "live_qps is empty",
        "a.jsonl: 1 damaged record left out",
    ] {
        assert!(losses.contains(loss), "{losses}");
    }
}

#[test]
fn no_two_hosts_are_given_one_name() {
    let hosts = [("1", "a"), ("2", "a #2"), ("3", "a")].map(|(boot, name)| {
        Files::of(ALPHA)
            .replace(MANIFEST, "\"alpha\"", &format!("{name:?}"))
            .replace(MANIFEST, "63befe60", boot)
    });
    let explanation = explained(&hosts.each_ref());
    let names = [0, 1, 2].map(|index| &explanation["hosts"][index]["host"]);
    assert_eq!(names, ["a", "a #2", "a #3"]);
}

#[test]
fn no_failure_is_success() {
    let run = explain("explain", &[&Files::idle().packed()]);
    assert_eq!(run.status, 0);
    assert!(run.output.starts_with("No failure is on record."));
}

#[test]
fn a_bundle_without_its_records_is_no_all_clear() {
    let files = Files::idle().without(&[SNAPSHOTS]);
    let output = explain("explain", &[&files.packed()]).output;
    assert!(output.lines().next().unwrap().contains("no all-clear"));
    assert!(output.contains("proc/driver/ib_qpsnap was taken out of the bundle"));
}

#[test]
fn hostile_text_stays_text() {
    let files = Files::of(ALPHA)
        .replace(MANIFEST, "\"alpha\"", r#""a\u001b[2J\n\u202e""#)
        .replace(SNAPSHOTS, "job", r"\x1b]0;x\x07")
        .replace(
            SNAPSHOTS,
            "destination=\"192.0.2.2\" gid_index=1",
            "destination=\"$(x)\" gid_index=1",
        )
        .replace(RING, "nobody listens", r"\x1b[31m");
    let run = explain("explain --all", &[&files.packed(), BRAVO]);
    assert!(!run
        .output
        .contains(|c: char| c != '\n' && !(' '..='~').contains(&c)));
    assert!(run.output.contains(r"a\u{1b}[2J\n\u{202e}") && run.output.contains(r"\u{1b}[31m"));
    assert!(run.output.contains("damaged record") && !run.output.contains("$(x)"));
}

#[test]
fn extreme_numbers_do_not_crash() {
    let (random, [alpha, bravo]) = (
        std::cell::RefCell::new(fastrand::Rng::with_seed(6)),
        samples(),
    );
    let extreme = |number| {
        *random
            .borrow_mut()
            .choice(&[0, 1, u64::MAX, 1 << 63, number, number])
            .unwrap()
    };
    for _ in 0..20 {
        let bundles = [&alpha, &bravo].map(|files| {
            let spoil = |text: &str| renumber(text, "_ns=", extreme);
            let files = files
                .clone()
                .edit(SNAPSHOTS, spoil)
                .edit(LIVE, spoil)
                .edit(STATS, spoil);
            files
                .edit(MANIFEST, |text| renumber(text, "_ns\": ", extreme))
                .tar("a/")
        });
        let run = explain("explain", &[&bundles[0], &bundles[1]]);
        assert_eq!(run.status, 1, "{}", run.errors);
    }
}
