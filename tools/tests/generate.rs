// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag generate`.

use std::{
    fs,
    process::{Command, Output},
};
use tempfile::{NamedTempFile, TempDir};

fn generate(arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdmadiag"));
    command.arg("generate").args(arguments).output().unwrap()
}

#[test]
fn every_public_command_has_a_page() {
    let dir = TempDir::new().unwrap();
    let man1 = dir.path().join("man/man1");
    assert!(generate(&["man", man1.to_str().unwrap()]).status.success());

    let page = |name: &str| fs::read_to_string(man1.join(format!("rdmadiag{name}.1")));
    for command in [
        "ping", "snap", "prf", "mad", "report", "explain", "metrics", "selftest",
    ] {
        assert!(page("").unwrap().contains(&format!("\\-{command}(1)")));
        let text = page(&format!("-{command}")).unwrap();
        assert!(text.contains(r"\-\-json") && text.contains("EXIT STATUS"));
    }
    assert!(page("-snap-watch").unwrap().contains(r"\-\-output"));
    assert!(page("-generate").is_err() && page("-snap-help").is_err());
}

#[test]
fn completions_offer_only_public_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = String::from_utf8(generate(&["completions", shell]).stdout).unwrap();
        assert!(script.contains("watch") && script.contains("tclass"));
        assert!(!script.contains("generate"), "{shell}");
    }
}

#[test]
fn a_file_in_place_of_the_folder_is_named() {
    let file = NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let output = generate(&["man", path]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains(path));
}
