// SPDX-License-Identifier: GPL-2.0

//! Our modules' lines in the log of a kernel that panicked: from pstore, kdump or a console.

use super::{
    fields::pairs,
    prefix::{self, is_module, RING, SNAPSHOTS},
    ring::Entries,
    snapshot::{facts_of_text, RECORD_START},
    text::is_blank,
};
use crate::model::panic::Panic;
use anyhow::{ensure, Result};
use regex::Regex;
use serde::Deserialize;
use std::{collections::BTreeMap, sync::LazyLock};

const REASON: &str = "Kernel panic - not syncing: ";
const HEAD: &str = "panic ";
/// The version of the lines that this reads.
const FORMAT: u32 = 1;
/// Of our lines in one log. A panic has at most 160 KiB of them.
const MAX_BYTES: usize = 16 << 20;

/// The first line of either module.
#[derive(Deserialize)]
struct Head {
    format: u32,
    time_ns: u64,
    wall_ns: u64,
    failures: Option<u64>,
    origin_ns: Option<u64>,
}

/// Drops the level, the time and the caller that the kernel puts before a message.
fn message(line: &str) -> &str {
    let mut line = line.trim_matches(is_blank);
    while let Some(close) = [('<', '>'), ('[', ']')]
        .iter()
        .find(|pair| line.starts_with(pair.0))
    {
        match line.split_once(close.1) {
            Some((_, rest)) => line = rest.trim_start(),
            None => break,
        }
    }
    line
}

/// Returns the line of a record that a line of the kernel's log holds.
pub(super) fn record_line(line: &str) -> Option<&str> {
    message(line).strip_prefix(SNAPSHOTS)
}

/// Returns our modules' messages from each panic on, with its reason; nothing if they said nothing.
///
/// The rest of such a log is full of kernel addresses.
pub fn extract(log: &str) -> String {
    let messages = log.lines().map(message);
    let wanted =
        Vec::from_iter(messages.filter(|text| is_module(text) || text.starts_with(REASON)));
    let ours = wanted.iter().filter_map(|text| text.split_once(": "));
    let mut texts = ours.map(|(_, text)| text);
    match texts.any(|text| text.starts_with(HEAD) || text.starts_with(RECORD_START)) {
        true => wanted.join("\n") + "\n",
        false => String::new(),
    }
}

/// The lines of one panic, as far as they have been read.
#[derive(Default)]
struct Reader {
    panic: Panic,
    /// The record that has been begun.
    record: Option<String>,
    origin_ns: Option<u64>,
    events: String,
    has_head: [bool; 2],
}

impl Reader {
    fn finish(self) -> Option<Panic> {
        let mut panic = self.panic;
        if let Some(origin_ns) = self.origin_ns {
            let entries = Entries::new(&self.events, origin_ns).without_data_path();
            panic.entries = entries.map(|(_, entry)| entry).collect();
        }
        // pstore keeps the end of the log, so the first lines may be gone.
        if !self.has_head.contains(&true) {
            let last = panic.records.last()?;
            (panic.time_ns, panic.wall_ns) = (last.time_ns, last.wall_ns);
        }
        Some(panic)
    }

    fn add_head(&mut self, module: usize, text: &str) -> Result<()> {
        let head: Head = pairs(text)?;
        ensure!(
            head.format == FORMAT,
            "format {} needs a newer rdmadiag",
            head.format
        );
        self.has_head[module] = true;
        self.origin_ns = self.origin_ns.or(head.origin_ns);
        let panic = &mut self.panic;
        (panic.time_ns, panic.wall_ns) = (head.time_ns, head.wall_ns);
        panic.failures = panic.failures.or(head.failures);
        Ok(())
    }

    fn add_to_record(&mut self, text: &str) -> Result<()> {
        let is_cut = text.starts_with(RECORD_START) && self.record.replace(String::new()).is_some();
        if let Some(record) = &mut self.record {
            record.extend([text, "\n"]);
        }
        ensure!(!is_cut, "a record is cut off");
        if let Some(record) = self.record.take_if(|_| text == "end") {
            self.panic.records.push(facts_of_text(&record)?);
        }
        Ok(())
    }
}

/// Returns the panics of a log, and the first thing that was wrong with it, which costs only itself.
pub fn parse(log: &str) -> (Vec<Panic>, Result<()>) {
    let (mut panics, mut reader, mut result) = (Vec::new(), Reader::default(), Ok(()));
    let mut finish = |reader: &mut Reader| {
        let reader = std::mem::take(reader);
        let is_whole = reader.record.is_none();
        panics.extend(reader.finish());
        ensure!(is_whole, "a record is cut off");
        Ok(())
    };
    for line in log.lines().map(message) {
        if let Some(reason) = line.strip_prefix(REASON) {
            result = result.and(finish(&mut reader));
            reader.panic.reason = Some(reason.into());
        }
        let mut modules = [SNAPSHOTS, RING].into_iter().enumerate();
        let ours = modules.find_map(|(module, name)| Some((module, line.strip_prefix(name)?)));
        let Some((module, text)) = ours else {
            continue;
        };
        if let Some(head) = text.strip_prefix(HEAD) {
            if reader.has_head[module] {
                result = result.and(finish(&mut reader));
            }
            if let Err(error) = reader.add_head(module, head) {
                // What follows cannot be trusted to mean what it seems to.
                return (panics, result.and(Err(error)));
            }
        } else if line.starts_with(SNAPSHOTS) {
            result = result.and(reader.add_to_record(text));
        } else if reader.origin_ns.is_some() {
            reader.events.extend([text, "\n"]);
        }
    }
    result = result.and(finish(&mut reader));
    (panics, result)
}

/// Picks the lines of panics out of a console's log, which may be of several hosts.
#[derive(Default)]
pub(super) struct Console {
    by_host: BTreeMap<Option<String>, String>,
    bytes: usize,
}

impl Console {
    pub fn add(&mut self, line: &str) -> Result<()> {
        static HINT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&[REASON, SNAPSHOTS, RING].join("|")).expect("the pattern is valid")
        });
        if HINT.is_match(line) {
            self.bytes += line.len();
            let limit = MAX_BYTES >> 20;
            ensure!(
                self.bytes <= MAX_BYTES,
                "it has more than {limit} MiB of panics"
            );
            let (prefix, line) = prefix::split(line.trim_matches(is_blank));
            let lines = self.by_host.entry(prefix.host.map(Into::into)).or_default();
            lines.extend([line, "\n"]);
        }
        Ok(())
    }

    pub fn finish(self) -> (Vec<Panic>, Result<()>) {
        let (mut all, mut result) = (Vec::new(), Ok(()));
        for (host, lines) in self.by_host {
            let (mut panics, of_host) = parse(&lines);
            panics
                .iter_mut()
                .for_each(|panic| panic.host.clone_from(&host));
            all.append(&mut panics);
            result = result.and(of_host);
        }
        (all, result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Six of its eight events are of QPs. The others are of memory, which gives no entry.
    const SAMPLE: &str = include_str!("../../tests/samples/panic-v1.txt");

    /// Returns how many records and entries each panic has, and the error.
    fn read(log: &str) -> (Vec<(usize, usize)>, Option<String>) {
        let (panics, result) = parse(log);
        let counts = panics
            .iter()
            .map(|one| (one.records.len(), one.entries.len()));
        (
            counts.collect(),
            result.err().map(|error| error.to_string()),
        )
    }

    #[test]
    fn pstore_a_console_and_an_extract_read_the_same() {
        let console = SAMPLE.replace("<0>", "").replace('\n', "\r\n\r\n");
        let with_caller = format!(
            "\u{feff}A title\n{}",
            SAMPLE
                .replace("] ", "][  T17] ")
                .replace("][  T17] rxe", "] rxe")
                .replace("][  T17] skb", "] skb")
        );
        for log in [SAMPLE, &console, &with_caller, &extract(SAMPLE)] {
            assert_eq!(read(log), (vec![(3, 6)], None), "{log}");
            let reason = parse(log).0.remove(0).reason;
            assert_eq!(reason.as_deref(), Some("sysrq triggered crash"));
        }
        assert_eq!(read(&SAMPLE.repeat(2)).0, [(3, 6), (3, 6)]);
    }

    #[test]
    fn an_extract_has_nothing_of_the_rest() {
        assert!(SAMPLE.contains("Call Trace") && !extract(SAMPLE).contains("Call Trace"));
        assert_eq!(
            extract("[ 1.0] Kernel panic - not syncing: x\n[ 0.1] sdpprf: loaded"),
            ""
        );
        assert_eq!(extract("[ 1.0] a[7]: ib_qpsnap: panic format=1"), "");
    }

    #[test]
    fn damage_costs_only_itself() {
        let cut = SAMPLE.replacen("ib_qpsnap: end", "", 1);
        assert_eq!(
            read(&cut),
            (vec![(2, 6)], Some("a record is cut off".into()))
        );
        let tail = &SAMPLE[SAMPLE.rfind("ib_qpsnap: snapshot").unwrap()..];
        assert_eq!(read(tail).0[0].0, 1);
        let newer = read(&SAMPLE.replace("panic format=1", "panic format=2"));
        assert_eq!(
            newer,
            (vec![], Some("format 2 needs a newer rdmadiag".into()))
        );
    }
}
