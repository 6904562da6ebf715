// SPDX-License-Identifier: GPL-2.0

//! Running a command of the tool in this process, and what must hold for all that it prints.

use clap::Parser;
use rdmadiag::cmd::Cli;
use rustix::{
    fs::{memfd_create, MemfdFlags},
    stdio::{dup2_stderr, dup2_stdout},
};
use serde_json::Value;
use std::{
    cell::RefCell,
    collections::HashMap,
    fs::File,
    io::{self, Seek, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::FileExt,
    },
    panic,
    path::PathBuf,
    process::{self, ExitCode},
    sync::LazyLock,
    time::{Duration, UNIX_EPOCH},
};

fn in_memory() -> File {
    memfd_create("fuzz", MemfdFlags::CLOEXEC).unwrap().into()
}

static INPUTS: LazyLock<[File; 2]> = LazyLock::new(|| [in_memory(), in_memory()]);

/// Standard output and standard error. libFuzzer keeps its own copy with `-close_fd_mask=3`.
static STREAMS: LazyLock<[File; 2]> = LazyLock::new(|| {
    let streams = [in_memory(), in_memory()];
    dup2_stdout(&streams[0]).unwrap();
    dup2_stderr(&streams[1]).unwrap();
    streams
});

thread_local! {
    /// Parsing a command line takes longer than most inputs do.
    static PARSED: RefCell<HashMap<String, Cli>> = RefCell::default();
}

/// Must be called while standard error is still the user's.
pub fn show_panics() {
    let errors = File::from(io::stderr().as_fd().try_clone_to_owned().unwrap());
    panic::set_hook(Box::new(move |panic| {
        let _ = writeln!(&errors, "{panic}");
        process::abort();
    }));
}

/// Starts to capture both streams afresh.
pub fn capture() {
    for mut stream in &*STREAMS {
        stream.set_len(0).unwrap();
        stream.rewind().unwrap();
    }
}

/// Puts `bytes` into the first or the second input file, and returns its path.
pub fn input(number: usize, bytes: &[u8]) -> PathBuf {
    let file = &INPUTS[number];
    file.write_all_at(bytes, 0).unwrap();
    file.set_len(bytes.len() as u64).unwrap();
    // A log's lines that have no time are given the file's.
    file.set_modified(UNIX_EPOCH + Duration::from_secs(1_800_000_000))
        .unwrap();
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Checks that `bytes` are UTF-8 with nothing that steers a terminal, or turns or hides text.
#[track_caller]
pub fn harmless(bytes: &[u8]) -> &str {
    let text = std::str::from_utf8(bytes).expect("the output is not UTF-8");
    let hides = |c| {
        matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
            || matches!(c, '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    let bad = text.find(|c: char| (c.is_control() && c != '\n') || hides(c));
    if let Some(at) = bad {
        panic!("the output has {:?}", text[at..].lines().next());
    }
    text
}

pub struct Run {
    pub status: ExitCode,
    pub output: String,
}

impl Run {
    pub fn is_refused(&self) -> bool {
        self.status == ExitCode::from(2)
    }

    /// Checks that the output is JSON. Only a refusal may have none.
    #[track_caller]
    pub fn json(&self) -> Value {
        match self.output.is_empty() && self.is_refused() {
            true => Value::Null,
            false => serde_json::from_str(&self.output).expect("the output is not JSON"),
        }
    }
}

/// Runs `rdmadiag ARGUMENTS FILE...`.
pub fn rdmadiag(arguments: &str, files: &[PathBuf]) -> Run {
    let files = files.iter().map(|file| format!(" {}", file.display()));
    let line = format!("rdmadiag {arguments}{}", String::from_iter(files));
    capture();
    let status = PARSED.with_borrow_mut(|parsed| {
        // IDs come from the input.
        if parsed.len() > 1000 {
            parsed.clear();
        }
        let parse = |line: &String| Cli::try_parse_from(line.split(' ')).unwrap();
        parsed.entry(line).or_insert_with_key(parse).run()
    });
    io::stdout().flush().unwrap();
    let [output, errors] = STREAMS.each_ref().map(|mut stream| {
        let mut bytes = vec![0; stream.stream_position().unwrap() as usize];
        stream.read_exact_at(&mut bytes, 0).unwrap();
        harmless(&bytes).to_owned()
    });
    let forged = errors.lines().find(|line| !line.starts_with("rdmadiag: "));
    assert_eq!(forged, None, "the input wrote a line of its own");
    let run = Run { status, output };
    assert!(
        !run.is_refused() || !errors.is_empty(),
        "no reason is given"
    );
    run
}
