// SPDX-License-Identifier: GPL-2.0

//! The errors of RDMA in an application's log or the kernel's, amid any other output.

mod codes;
mod libfabric;
mod line;
mod mlx5;
mod nccl;
mod pattern;
mod time;
mod ucx;

use super::{lines, panic::Console, text::clean};
use crate::model::{
    log::{Dating, Message},
    log_file::Log,
};
use anyhow::{ensure, Result};
use foldhash::{HashMap, HashSet};
use line::Line;
use pattern::pattern;
use std::{io::Read, sync::Arc};

const MAX_LINE: usize = 64 << 10;
/// Of one file, not counting repeats.
const MAX_MESSAGES: usize = 100_000;

// Few lines have any of these, and the search for them is fast.
pattern!(
    HINT,
    r"NET/|Bootstrap|synd 0x|wqe\[|rqpn |ompletion|Async event|prov_err|provider errno|dump_cqe|modify_qp"
);

/// Returns what it has read, even if it could not read to the end.
///
/// `written_ns` is a time that no line can be later than.
pub fn read(name: &str, source: impl Read, written_ns: u64) -> (Log, Result<()>) {
    let file = Arc::from(name);
    let (mut ucx, mut dumps) = (ucx::Reader::default(), mlx5::Reader::default());
    let (mut messages, mut places) = (Vec::<Message>::new(), HashMap::default());
    let mut keep = |message: Message| {
        let Message {
            writer,
            symptom,
            details,
            origin,
        } = message.clone();
        let place = places.entry((origin.library, writer, symptom, details));
        let place = *place.or_insert(messages.len());
        match messages.get_mut(place) {
            Some(first) => first.origin.count += 1,
            None => messages.push(message),
        }
        messages.len()
    };
    let (mut names, mut kept) = (HashSet::default(), 0);
    let mut console = Console::default();
    let result = lines::each(source, MAX_LINE, |number, text| {
        let text = &*clean(text);
        let line = Line {
            text: text.trim_end(),
            file: &file,
            number,
            written_ns,
        };
        console.add(line.text)?;
        let mut found = dumps.row(&line);
        if found.is_none() && HINT.is_match(text) {
            names.extend(nccl::name(&line));
            dumps.heading(&line);
            found = (nccl::message(&line))
                .or_else(|| libfabric::message(&line))
                .or_else(|| ucx.message(&line));
        }
        kept = found.map_or(kept, &mut keep);
        ensure!(
            kept + names.len() + ucx.waiting() + dumps.waiting() <= MAX_MESSAGES,
            "it has more than {MAX_MESSAGES} different errors, and is unread from line {number} on"
        );
        Ok(())
    });
    for message in ucx.rest().chain(dumps.rest()) {
        keep(message);
    }
    messages.sort_by_key(|message| message.origin.line);
    // Those with no time keep their order.
    let undated = (messages.iter_mut().rev()).filter(|one| one.origin.dating == Dating::Missing);
    for (later, message) in (0..).zip(undated) {
        message.origin.latest_ns = written_ns.saturating_sub(later);
    }
    let (panics, of_panics) = console.finish();
    let log = Log {
        file: name.into(),
        messages,
        names: names.into_iter().collect(),
        panics,
    };
    (log, result.and(of_panics))
}
