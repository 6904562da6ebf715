// SPDX-License-Identifier: GPL-2.0

//! The reader of the text in which ib_qpsnap shows its history.

use super::{
    snapshot::{fields_of, of_lines},
    text::clean,
};
use crate::model::history::History;
use anyhow::{anyhow, ensure, Context, Result};
use serde_json::from_value;
use std::{fs, io::ErrorKind};

pub const FILE: &str = "/proc/driver/ib_qpsnap_history";
/// The version of the text that this reads.
const FORMAT: u64 = 1;
/// The names of the lines that go on with the note before them.
const SECTIONS: [&str; 7] = [
    "arguments",
    "path",
    "qp",
    "limits",
    "in_use",
    "ended",
    "qps[]",
];

fn name(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

fn add(history: &mut History, note: &[&str]) -> Result<()> {
    let fields = || fields_of(note, None).map(serde_json::Value::Object);
    match name(note[0]) {
        "history" => {
            let fields = fields()?;
            let format = &fields["format"];
            ensure!(*format == FORMAT, "format {format} needs a newer rdmadiag");
            history.status = Some(from_value(fields)?);
        }
        "refusal" => history.refusals.push(from_value(fields()?)?),
        "exit" => match of_lines(note.iter().copied()) {
            Some(exit) => history.exits.push(exit),
            None => history.exits.push(from_value(fields()?)?),
        },
        "rise" => history.rises.push(from_value(fields()?)?),
        "mad_timeout" => history.timeouts.push(from_value(fields()?)?),
        "link" => history.links.push(from_value(fields()?)?),
        "owner" => history.owners.push(from_value(fields()?)?),
        _ => {}
    }
    Ok(())
}

/// Returns all that can be read, and the first thing that cannot.
pub fn parse(text: &str) -> (History, Result<()>) {
    let text = clean(text);
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
    let goes_on = |line: &str| line.starts_with(' ') || SECTIONS.contains(&name(line));
    let (mut history, mut result) = (History::default(), Ok(()));
    for note in lines.chunk_by(|_, next| goes_on(next)) {
        let note = Vec::from_iter(note.iter().map(|line| line.trim()));
        let added = add(&mut history, &note);
        result = result.and(added.with_context(|| format!("a note of {:.20}", name(note[0]))));
    }
    if history.status.is_none() {
        return (
            History::default(),
            result.and(Err(anyhow!("it has no first line"))),
        );
    }
    let whole = lines.iter().any(|line| line.trim() == "end");
    let ended = whole.then_some(()).context("it is cut off");
    (history, ended.and(result))
}

/// Reads that of this host.
pub fn read() -> Result<History> {
    let text = fs::read_to_string(FILE).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("no current ib_qpsnap is loaded: run modprobe ib_qpsnap"),
        ErrorKind::PermissionDenied => anyhow!("only root may read {FILE}: run with sudo"),
        _ => anyhow!(error).context(FILE),
    })?;
    let (history, result) = parse(&text);
    result.context(FILE).map(|()| history)
}
