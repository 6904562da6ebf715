// SPDX-License-Identifier: GPL-2.0

//! The tool needs libibverbs only to send, and its bindings are those of the headers.

use std::{
    fs,
    process::{Command, Output},
};

const TOOL: &str = env!("CARGO_BIN_EXE_rdmadiag");
const TOP: &str = env!("CARGO_MANIFEST_DIR");

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a program among the samples. The loader finds an empty libibverbs first, and gives up.
fn without_library(program: &str, arguments: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("libibverbs.so.1"), "").unwrap();
    Command::new(program)
        .args(arguments.split(' '))
        .env("LD_LIBRARY_PATH", folder.path())
        .current_dir(format!("{TOP}/tests/samples"))
        .output()
        .unwrap()
}

#[test]
fn the_tool_is_not_linked_against_it() {
    let text = stdout(Command::new("readelf").args(["--dynamic", TOOL]));
    let needed = Vec::from_iter(text.lines().filter(|line| line.contains("(NEEDED)")));
    let needs = |name| needed.iter().any(|line| line.contains(name));
    assert!(needs("libc.so") && !needs("libibverbs"), "{needed:?}");
}

#[test]
fn a_program_that_is_linked_against_it_does_not_start() {
    let output = without_library("ibv_devinfo", "--help");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(127));
    assert!(errors.contains("libibverbs.so.1"), "{errors}");
}

#[test]
fn commands_that_read_files_give_the_same_without_it() {
    for arguments in [
        "snap list --file snapshots-v1.txt",
        "snap show 1 --file snapshots-v1.jsonl",
        "prf analyze ring-v1.txt",
        "prf export ring-v1.txt",
        "explain bundle-v1/alpha.tar.gz bundle-v1/bravo.tar.gz",
        "generate completions bash",
    ] {
        let mut usual = Command::new(TOOL);
        usual.args(arguments.split(' '));
        let usual = usual.current_dir(format!("{TOP}/tests/samples")).output();
        let output = without_library(TOOL, arguments);
        assert!(!output.stdout.is_empty(), "{arguments}: {output:?}");
        assert_eq!(output, usual.unwrap(), "{arguments}");
    }
}

#[test]
fn ping_says_what_to_install() {
    for arguments in ["ping -c 1 127.0.0.1", "ping -c 1 127.0.0.1 127.0.0.2"] {
        let output = without_library(TOOL, arguments);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(errors.contains("install libibverbs1"), "{errors}");
    }
}

#[test]
fn the_bindings_are_current() {
    let script = "scripts/build/verbs-bindings.sh";
    let generated = stdout(&mut Command::new(format!("{TOP}/../{script}")));
    assert!(
        generated == include_str!("../src/fabric/sys.rs"),
        "run: scripts/enter.sh {script} >tools/src/fabric/sys.rs"
    );
}
