// SPDX-License-Identifier: GPL-2.0

//! Where `report` writes. What it collects is tested in the lab, by
//! `tests/selftests/bundle/report.py`.

use super::*;

#[test]
fn what_cannot_be_replaced_is_refused_at_once() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("target"), "kept").unwrap();
    std::os::unix::fs::symlink("target", folder.path().join("link")).unwrap();
    for (path, why) in [
        ("link", "it is not a plain file"),
        (".", "it is not a plain file"),
        ("new/", "it is not a plain file"),
        ("none/x.tar.gz", "its folder does not exist"),
    ] {
        let run = Run::of(rdmadiag(&folder, "report -o").arg(path));
        let expected = format!("rdmadiag: cannot write {path}: {why}");
        assert!(
            run.status == 2 && run.errors.starts_with(&expected),
            "{}",
            run.errors
        );
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert_eq!(fs::read(folder.path().join("link")).unwrap(), b"kept");
}
