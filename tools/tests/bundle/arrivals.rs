// SPDX-License-Identifier: GPL-2.0

//! Bundles as they arrive: joined, packed again, in sos reports and in folders.

use super::*;
use std::os::unix::fs::symlink;
use tar::EntryType;

const JOINED: &[u8] = include_bytes!("../samples/inputs/two-bundles.tar.gz");
const NESTED: &[u8] = include_bytes!("../samples/inputs/nested.tgz");
const XZ: &[u8] = include_bytes!("../samples/inputs/alpha.tar.xz");
const ZSTD: &[u8] = include_bytes!("../samples/inputs/bravo.tar.zst");
/// With the separators of Windows.
const ZIP: &[u8] = include_bytes!("../samples/inputs/alpha.zip");

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let files = members
        .iter()
        .map(|&(path, bytes)| (path.into(), bytes.into()));
    Files(files.collect()).tar("")
}

fn hosts(run: &Run) -> String {
    let json = run.json();
    let hosts = json["hosts"].as_array().unwrap().iter();
    Vec::from_iter(hosts.map(|host| host["host"].as_str().unwrap())).join(" ")
}

/// Checks that the files say all that the two samples do.
#[track_caller]
fn is_the_pair(run: &Run) {
    assert_eq!((run.status, run.errors.as_str()), (1, ""));
    let plain = explain("explain --json", &[ALPHA, BRAVO]);
    assert_eq!(run.json()["findings"], plain.json()["findings"]);
}

#[track_caller]
fn is_refused(bytes: &[u8], why: &str) {
    let run = explain("explain", &[bytes]);
    assert_eq!((run.status, run.output.as_str()), (2, ""), "{}", run.errors);
    assert!(run.errors.contains(why), "{}", run.errors);
}

#[test]
fn every_packing_reads_the_same() {
    let [alpha, bravo] = [ALPHA, BRAVO].map(Files::of);
    let (alpha, bravo) = (alpha.tar("case/a/"), bravo.tar("case/b/"));
    let unpacked = [&alpha[..alpha.len() - 1024], &bravo].concat();
    for files in [
        &[&*[ALPHA, BRAVO].concat()][..],
        &[&[&alpha[..], &bravo].concat()],
        &[&unpacked],
        &[XZ, ZSTD],
        &[ZIP, &gzip(BRAVO)],
        &[&gzip(&tar(&[
            ("x/a.zip", ZIP),
            ("x/b", &tar(&[("c", ZSTD)])),
        ]))],
    ] {
        is_the_pair(&explain("explain --json", files));
    }
    assert_eq!(hosts(&explain("explain --json", &[JOINED])), "alpha bravo");
    let nested = explain("explain --json", &[NESTED]);
    assert_eq!((&*hosts(&nested), &*nested.errors), ("alpha", ""));
}

#[test]
fn joined_streams_of_xz_and_zstd_are_read_to_the_end() {
    let skipped = b"\x50\x2a\x4d\x18\x02\0\0\0ab";
    for joined in [[XZ, &[0; 4], XZ], [ZSTD, skipped, ZSTD]] {
        let run = explain("explain", &[&joined.concat()]);
        assert!(run.errors.contains("part 2 repeats"), "{}", run.errors);
    }
}

#[test]
fn damage_is_found_in_every_packing() {
    for packed in [XZ, ZSTD, ZIP] {
        for lost in [30, packed.len() / 2] {
            is_refused(&packed[..packed.len() - lost], "cut off");
        }
        let mut flipped = packed.to_vec();
        flipped[packed.len() / 2] ^= 4;
        is_refused(&flipped, "damaged");
    }
    let mut wrong_sum = ZSTD.to_vec();
    wrong_sum[ZSTD.len() - 1] ^= 1;
    is_refused(&wrong_sum, "checksum");
}

#[test]
fn what_follows_a_bundle_is_named_if_it_cannot_be_read() {
    for (rest, why) in [
        (&BRAVO[..9000], "part 2 and any after it: it is cut off"),
        (&gzip(b"Connection closed\n"), "part 2: it is not a bundle"),
    ] {
        let run = explain("explain --json", &[&[ALPHA, rest].concat()]);
        assert_eq!((run.status, &*hosts(&run)), (2, "alpha"));
        assert!(run.errors.contains(why), "{}", run.errors);
    }
}

#[test]
fn each_member_is_read_or_named() {
    let members = [
        ("a.tar.gz", ALPHA),
        ("b.tar.gz", &BRAVO[..500]),
        ("core", b"\x7fELF\0"),
        ("manifest.json", b"{}"),
        ("notes/today.txt", b"It hung.\n"),
    ];
    let run = explain("explain --json", &[&tar(&members)]);
    assert_eq!((run.status, &*hosts(&run)), (2, "alpha"));
    assert_eq!(run.json()["refused"].as_array().unwrap().len(), 4);
    for (path, _) in &members[1..] {
        let named = format!("0.tar.gz/{path}: it is ");
        assert!(run.errors.contains(&named), "{}", run.errors);
    }
}

#[test]
fn an_sos_report_gives_its_bundle_whatever_else_it_holds() {
    let report = |bundle: &[(&str, &[u8])]| {
        let mut archive = tar::Builder::new(Vec::new());
        let mut link = tar::Header::new_gnu();
        link.set_entry_type(EntryType::Symlink);
        link.set_size(0);
        for number in 0..9000 {
            let path = format!("sosreport-a-2026/sys/{number}");
            archive.append_link(&mut link, path, "../..").unwrap();
        }
        let own = [("sosreport-a-2026/proc/net/sdpprf", &b"x"[..])];
        gzip(&[&archive.get_ref()[..], &tar(&[bundle, &own].concat())].concat())
    };
    let path = "sosreport-a-2026/sos_commands/rdmadiag/bundle.tar.gz";
    let with = report(&[(path, ALPHA)]);
    let collected = tar(&[("sos-collector-2026/sosreport-a-2026.tar.gz", &with)]);
    is_the_pair(&explain("explain --json", &[&with, BRAVO]));
    is_the_pair(&explain("explain --json", &[&collected, BRAVO]));
    is_refused(&report(&[]), "an sos report with no bundle in it");
}

#[test]
fn nesting_and_windows_have_limits() {
    let nest = |times| (0..times).fold(ALPHA.to_vec(), |inner, _| tar(&[("a", &inner)]));
    assert_eq!(hosts(&explain("explain --json", &[&nest(4)])), "alpha");
    is_refused(&nest(5), "packed more than 5 deep");

    // A window of 2 TiB, and blocks that each repeat one byte 128 Ki times.
    let bomb = [&b"\x28\xb5\x2f\xfd\0\xf8"[..], &b"\x02\0\x10a".repeat(4096)];
    is_refused(&bomb.concat(), "takes too much memory");
}

#[test]
fn folders_of_bundles_packed_or_not() {
    let folder = TempDir::new().unwrap();
    let case = folder.path().join("case");
    let sos = case.join("b/sosreport-b/sos_commands/rdmadiag");
    fs::create_dir_all(&sos).unwrap();
    fs::write(sos.join("bundle.tar.gz"), BRAVO).unwrap();
    fs::write(sos.join("snap_list"), "text").unwrap();
    let mut alpha = tar::Archive::new(GzDecoder::new(ALPHA));
    alpha.unpack(case.join("a")).unwrap();
    let run = || Run::of(&mut rdmadiag(&folder, "explain --json case"));
    is_the_pair(&run());

    fs::write(case.join("README"), "Job 7 hung.\n").unwrap();
    let noted = run();
    assert_eq!(noted.status, 1);
    assert!(noted.errors.contains("case/README: it is not a bundle"));

    symlink("..", case.join("a/up")).unwrap();
    symlink("/dev/null", case.join("null")).unwrap();
    let odd = run();
    assert_eq!((odd.status, &*hosts(&odd)), (2, "alpha bravo"));
    for why in ["a/up: it is a link to a folder", "null: it is not a plain"] {
        assert!(odd.errors.contains(why), "{}", odd.errors);
    }
}
