// SPDX-License-Identifier: GPL-2.0

//! Writing lines and JSON that may hold text that others chose.

use crate::text::printable;
use anyhow::Result;
use serde::Serialize;
use std::io::{self, Write};

pub fn say(out: &mut impl Write, line: &str) -> io::Result<()> {
    writeln!(out, "{}", printable(line).trim_end())
}

/// Tells of something on standard error.
pub fn warn(message: impl AsRef<str>) {
    let line = format!("rdmadiag: {}\n", printable(message.as_ref()));
    // There is nowhere to report a failure of this.
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    Ok(writeln!(out)?)
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    Ok(writeln!(out)?)
}
