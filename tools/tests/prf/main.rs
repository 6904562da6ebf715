// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag prf` on saved logs.

mod analyze;
mod export;
mod model;
mod reading;

use serde_json::Value;
use std::{
    io::{Seek, Write},
    process::Command,
};

struct Run {
    status: Option<i32>,
    output: String,
    errors: String,
}

impl Run {
    fn json(&self) -> Value {
        assert_eq!(self.status, Some(0), "{}", self.errors);
        serde_json::from_str(&self.output).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        assert_eq!((self.status, self.output.as_str()), (Some(2), ""));
        assert!(self.errors.contains(cause), "{}", self.errors);
    }
}

/// Runs `rdmadiag prf` with `log` as its standard input.
fn prf(arguments: &[&str], log: impl AsRef<[u8]>) -> Run {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(log.as_ref()).unwrap();
    input.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdmadiag"));
    let result = command
        .arg("prf")
        .args(arguments)
        .stdin(input)
        .output()
        .unwrap();
    let [output, errors] =
        [result.stdout, result.stderr].map(|text| String::from_utf8(text).unwrap());
    Run {
        status: result.status.code(),
        output,
        errors,
    }
}

fn analyze(log: impl AsRef<[u8]>) -> Value {
    prf(&["analyze", "-", "--json"], log).json()
}

/// The time in microseconds, the message and the buffer.
type Event<'a> = (u64, &'a str, u64);

const DATA: &str = "post_send mid = SDP_MID_DATA, bufs = 63";
const POST: &str = "rxe0 qp 17 post SEND 64 bytes";
const DONE: &str = "rxe0 qp 17 completion SEND SUCCESS 64 bytes";

/// Prints an event as the kernel does. What is about no device or CM is on socket 5001:40000.
fn line(index: usize, (time, message, buffer): Event<'_>) -> String {
    let (seconds, micros) = (time / 1_000_000, time % 1_000_000);
    let ports = if message.starts_with("rxe") {
        "-1:-1"
    } else {
        "5001:40000"
    };
    format!(
        "{index:<6}: [{seconds:5}.{micros:06}] {message:<50} - [321 {ports}] skb: {buffer:016x} site:42\n"
    )
}

fn log(events: &[Event<'_>]) -> String {
    let lines = events.iter().enumerate();
    lines.map(|(index, &event)| line(index, event)).collect()
}

/// Returns the values of some keys, which are given with spaces between them.
fn pick(value: &Value, keys: &str) -> Value {
    keys.split(' ')
        .map(|key| value.get(key).expect(key).clone())
        .collect()
}

fn pick_each(values: &Value, keys: &str) -> Value {
    let values = values.as_array().unwrap().iter();
    values.map(|value| pick(value, keys)).collect()
}
