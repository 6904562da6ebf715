// SPDX-License-Identifier: GPL-2.0

//! The file of `explain --html`.

use crate::{analysis::cluster::Explanation, render, source::file};
use anyhow::{ensure, Context, Result};
use std::{
    fs::File,
    io::{BufWriter, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

const START: &[u8] = b"<!DOCTYPE html>";

/// Whoever leaves out the page's name has named a bundle in its place.
fn check_replaceable(path: &Path) -> Result<()> {
    let mut start = Vec::new();
    if path.is_file() {
        (File::open(path)?.take(START.len() as u64)).read_to_end(&mut start)?;
    }
    ensure!(
        start.is_empty() || start.eq_ignore_ascii_case(START),
        "it is not a page, and would be lost: give --html a name of its own"
    );
    Ok(())
}

/// A new file is as private as the bundles are.
pub fn save(path: &Path, explanation: &Explanation, refused: &[String]) -> Result<()> {
    let write = || -> Result<()> {
        check_replaceable(path)?;
        let mut options = File::options();
        let options = options.write(true).create(true).truncate(true).mode(0o600);
        let mut out = BufWriter::new(options.open(path)?);
        render::cluster::html(&mut out, explanation, refused)?;
        Ok(out.flush()?)
    };
    write().with_context(|| file::name(path))
}
