// SPDX-License-Identifier: GPL-2.0

//! What the kernel's log gets of a record: enough to work out the cause.
//!
//! More people can read that log than the records, and pstore has little room. So [`KEPT`] is an
//! allow-list. It must never name a `wr_id`, a memory address, a PSN or a raw context.

use super::live;
use crate::{panic::MAX_DIGEST, record::Record};
use core::fmt;
use kernel::prelude::*;
use support::{identity::Hasher, text::Text};

/// Leaves out a cgroup that would not fit into a line of the log.
const MAX_FIELD: usize = 700;

const QUEUE: &str = "id size failed qpns more_qpns";
const REQUEST: &str = "opcode length progress";

/// Each line by its name, and its keys. The first line has no name.
const KEPT: &[(&str, &str)] = &[
    (
        "",
        "device port qpn dest_qpn type state user pid comm class trigger time_ns wall_ns unlisted \
         driver backend polls_watched iwarp capabilities quirks",
    ),
    ("owner", "created_ns deregistered_ns cgroup"),
    (
        "attributes",
        "mtu timeout retry_cnt rnr_retry min_rnr_timer max_rd_atomic max_dest_rd_atomic access_flags",
    ),
    (
        "path",
        "source source_port destination destination_port dlid netdev source_gone",
    ),
    ("asked", "state pid comm ago_ns"),
    ("port_event", "event port ago_ns"),
    ("failure", "site fatal socket_error reason reason_code"),
    (
        "refusal",
        "check posted_length operation wire_opcode payload length partial",
    ),
    ("key", "role fault needs length window grants region_length"),
    ("key.deregistered", "pid comm ago_ns"),
    ("terminate", "layer type code"),
    ("send_cq", QUEUE),
    ("recv_cq", QUEUE),
    ("srq", QUEUE),
    ("sq", "outstanding waiting"),
    ("sq.entries[]", REQUEST),
    ("stall", "for_ns resends rnr_naks peer_rnr_timer latest_rnr"),
    (
        "first_error",
        "status name opcode length hidden driver_status vendor_error side",
    ),
    (
        "outcome",
        "event flushed lost_completions unread earliest_ns latest_ns closed_ns",
    ),
];

/// Splits a line at the spaces that are not in quotes. A quote within quotes is escaped.
fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut quoted = false;
    line.split(move |&byte| {
        quoted ^= byte == b'"';
        byte == b' ' && !quoted
    })
}

fn push_line(text: &mut Text, name: &str, keys: &str, line: &[u8]) -> fmt::Result {
    if !name.is_empty() {
        text.push(b"\n")?;
        text.push(name.as_bytes())?;
    }
    let is_kept = |field: &&[u8]| {
        let key = field.split(|&byte| byte == b'=').next();
        let mut keys = keys.as_bytes().split(|&byte| byte == b' ');
        field.len() <= MAX_FIELD && keys.any(|kept| Some(kept) == key)
    };
    let mut fields = words(line).skip(1).filter(is_kept);
    fields.try_for_each(|field| text.push(b" ").and_then(|()| text.push(field)))
}

/// Returns the lines of a record as it stands now, from after its ID to before its end.
pub(crate) fn of(record: &Record, hasher: &Hasher) -> Result<Text> {
    let mut changing = Text::with_capacity(live::MAX_BYTES)?;
    live::write(&mut changing, record, hasher)?;
    let is_break = |&byte: &u8| byte == b'\n';
    let later = changing.as_bytes().split(is_break).skip(1);

    let (mut text, mut last) = (Text::with_capacity(MAX_DIGEST)?, None);
    for line in Iterator::chain(record.body.split(is_break), later) {
        let line = line.strip_prefix(b"  ").unwrap_or(line);
        let name = words(line).next();
        let Some(&(name, keys)) = KEPT.iter().find(|kept| Some(kept.0.as_bytes()) == name) else {
            continue;
        };
        // Only a queue that has failed, and the oldest request.
        let is_idle = keys == QUEUE && !words(line).any(|field| field == b"failed=true");
        let is_later = keys == REQUEST && last == Some(name);
        if !is_idle && !is_later {
            push_line(&mut text, name, keys, line)?;
        }
        last = Some(name);
    }
    (text.as_bytes().len() <= MAX_DIGEST)
        .then_some(text)
        .ok_or(E2BIG)
}
