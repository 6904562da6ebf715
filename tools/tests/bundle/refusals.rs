// SPDX-License-Identifier: GPL-2.0

//! Bundles that are damaged, too large, or made to do harm.

use super::*;
use tar::EntryType;

#[track_caller]
fn refused(bundle: &[u8], why: &str) {
    let run = explain("explain", &[bundle]);
    assert_eq!((run.status, run.output.as_str()), (2, ""), "{}", run.errors);
    assert!(
        run.errors.starts_with("rdmadiag: 0.tar.gz: "),
        "{}",
        run.errors
    );
    assert!(run.errors.contains(why), "{}", run.errors);
    assert!(
        !run.errors.trim_end().contains(char::is_control),
        "{:?}",
        run.errors
    );
}

/// A header, with none of the checks that the tar crate makes.
fn header(path: &str, kind: EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().into()
}

/// The sample, after some other entries.
fn after(entries: &[u8]) -> Vec<u8> {
    [&gzip(entries), ALPHA].concat()
}

#[test]
fn what_is_no_bundle() {
    refused(b"", "it is empty");
    refused(b"hello", "it is not a bundle");
    refused(&gzip(&[b'x'; 2000]), "it is not a bundle");
    refused(b"\xfd7zXZ\0", "it is cut off");
    refused(b"BZh91AY&SY", "undo it with bzip2");
    refused(String::from_utf8_lossy(ALPHA).as_bytes(), "saved as text");
    refused(
        &Files::of(ALPHA).without(&[MANIFEST]).packed(),
        "it has no manifest.json",
    );

    let folder = TempDir::new().unwrap();
    for (path, why) in [
        (".", "it is a folder with no file in it"),
        ("none", "No such file"),
        ("/dev/zero", "not a bundle"),
    ] {
        let run = Run::of(rdmadiag(&folder, "explain").arg(path));
        assert!(
            run.status == 2 && run.errors.contains(why),
            "{}",
            run.errors
        );
    }
}

#[test]
fn cut_off_anywhere() {
    for lost in [1, 8, 9, 100, ALPHA.len() / 2, ALPHA.len() - 5] {
        refused(&ALPHA[..ALPHA.len() - lost], "it is cut off");
    }
    let tar = Files::of(ALPHA).tar("a/");
    for lost in [600, 1024, 1500, tar.len() / 2, tar.len() - 512] {
        refused(&tar[..tar.len() - lost], "it is cut off");
        refused(&gzip(&tar[..tar.len() - lost]), "it is cut off");
    }
}

#[test]
fn a_wrong_checksum_or_any_flipped_bit() {
    let flipped = |at: usize| {
        let mut bundle = ALPHA.to_vec();
        bundle[at] ^= 4;
        bundle
    };
    refused(
        &flipped(ALPHA.len() - 6),
        "does not have a matching checksum",
    );
    for at in (20..ALPHA.len()).step_by(ALPHA.len() / 20) {
        refused(&flipped(at), "");
    }
}

#[test]
fn links_devices_and_odd_paths() {
    for (path, kind, why) in [
        ("a/link", EntryType::Symlink, "it holds a link, a/link"),
        ("a/link", EntryType::Link, "it holds a link"),
        ("a/null", EntryType::Char, "not a plain file"),
        ("a/fifo", EntryType::Fifo, "not a plain file"),
        ("/etc/passwd", EntryType::Regular, "unsafe path"),
        ("a/../../x", EntryType::Regular, "unsafe path"),
        ("a\\..\\x", EntryType::Regular, "unsafe path"),
        ("a/\x1b[2J", EntryType::Regular, r"unsafe path, a/\u{1b}[2J"),
    ] {
        refused(&after(&header(path, kind, 0)), why);
    }
    let ring = header("a/proc/net/sdpprf", EntryType::Regular, 0);
    refused(&[ring, Files::of(ALPHA).tar("a/")].concat(), "twice");
}

#[test]
fn too_large_in_each_way() {
    refused(
        &after(&header("a/b", EntryType::Regular, (64 << 20) + 1)),
        "its a/b is larger than the limit of 64 MiB",
    );
    refused(
        &after(&header("a/b", EntryType::Regular, 0).repeat(8193)),
        "more than 8192 entries",
    );
    let long_name = [
        header("x", EntryType::GNULongName, 1 << 40),
        vec![b'x'; 1 << 20],
    ];
    refused(&after(&long_name.concat()), "overlong header");

    let zeros = gzip(&[0; 1 << 20]);
    let entry = [
        gzip(&header("a/b", EntryType::Regular, 64 << 20)),
        zeros.repeat(64),
    ];
    let unpacked = "unpacked, it is larger than the limit of 512 MiB";
    refused(&entry.concat().repeat(9), unpacked);
    refused(&[ALPHA, &zeros.repeat(513)].concat(), unpacked);

    let folder = TempDir::new().unwrap();
    let file = fs::File::create(folder.path().join("big")).unwrap();
    file.set_len((512 << 20) + 1).unwrap();
    let run = Run::of(&mut rdmadiag(&folder, "explain big"));
    assert_eq!(
        run.errors,
        "rdmadiag: big: it is larger than the limit of 512 MiB\n"
    );
}

#[test]
fn newer_versions_and_bad_manifests() {
    let changed = |path, old, new| Files::of(ALPHA).replace(path, old, new).packed();
    refused(
        &changed(MANIFEST, "\"version\": 1", "\"version\": 2"),
        "its version, 2, needs a newer rdmadiag",
    );
    refused(
        &changed("proc/driver/ib_qpsnap", "format=1", "format=2"),
        "needs a newer rdmadiag",
    );
    refused(
        &changed(MANIFEST, "rdmadiag-bundle", "other"),
        "not a bundle",
    );
    refused(
        &changed(MANIFEST, "\"host\"", "\"x\""),
        "its manifest is damaged",
    );
}

#[test]
fn the_others_are_still_explained() {
    let run = explain("explain --json", &[ALPHA, &BRAVO[..500]]);
    assert_eq!(run.status, 2);
    assert_eq!(
        run.json()["findings"],
        explain("explain --json", &[ALPHA]).json()["findings"]
    );
    assert!(run.errors.contains("1.tar.gz: it is cut off"));
}
