// SPDX-License-Identifier: GPL-2.0

//! The JSON of records. `Documentation/snapshot-format.rst` gives its keys.

use super::{evidence, report::Report, visibility};
use crate::{
    analysis::snapshot::is_teardown_race,
    model::{snapshot::Status, verbs::rnr_pause_ns},
    render::{terminal::json_line, words},
    source::snapshot::{RECORD_FORMAT, STATUS_FORMAT, VERSION},
};
use anyhow::Result;
use serde::{ser::Error as _, Serialize, Serializer};
use serde_json::{json, Value};

/// Puts the name and the version of a format in front of a value's own keys.
#[derive(Serialize)]
pub struct Versioned<T> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    value: T,
}

impl<T> Versioned<T> {
    fn new(format: &'static str, value: T) -> Self {
        Self {
            format,
            version: VERSION,
            value,
        }
    }
}

impl<'a> From<&'a Status> for Versioned<&'a Status> {
    fn from(status: &'a Status) -> Self {
        Self::new(STATUS_FORMAT, status)
    }
}

/// Adds a line for a journal to `lines`, with the boot in which it is saved.
pub fn journal_line(
    lines: &mut Vec<u8>,
    value: impl Serialize,
    boot_id: Option<&str>,
) -> Result<()> {
    #[derive(Serialize)]
    struct Stamped<'a, T> {
        #[serde(flatten)]
        value: T,
        #[serde(skip_serializing_if = "Option::is_none")]
        boot_id: Option<&'a str>,
    }
    json_line(lines, &Stamped { value, boot_id })
}

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let facts = &self.record.facts;
        let mut fields = self.record.fields().map_err(S::Error::custom)?;
        // Scripts may count on these keys, whether the kernel knew their values or not.
        for key in ["port", "dest_qpn", "state", "pid", "first_error"] {
            fields.entry(key).or_insert(Value::Null);
        }
        if let Some(Value::Object(error)) = fields.get_mut("first_error") {
            for key in ["wr_id", "opcode"] {
                error.entry(key).or_insert(Value::Null);
            }
            // As `struct ibv_wc` spells it.
            if let Some(code) = error.get("vendor_error").cloned() {
                error.insert("vendor_err".into(), code);
            }
        }
        // A record that was read from a file may have these from when it was saved.
        for key in ["seen", "guessed", "next", "not_visible", "events", "peer"] {
            fields.shift_remove(key);
        }

        let mut set = |key: &str, value| fields.insert(key.into(), value);
        let millis = |ns: Option<u64>| json!(ns.map(|ns| ns as f64 / 1e6));
        set("time", json!(words::time(facts.time())));
        if let Some(step) = facts.clock_step_ns {
            set("clock_step_ns", json!(step));
        }
        set("job", json!(facts.job()));
        if is_teardown_race(facts) {
            set("teardown_race", json!(true));
        }
        set("cause", json!(self.diagnosis.cause));
        set("explanation", json!(self.explanation()));
        set("peer_id", json!(self.peer.map(|peer| peer.id)));
        set(
            "retry_budget_ms",
            millis(facts.attributes.retry_budget_ns()),
        );
        set(
            "rnr_pause_ms",
            millis(facts.peer_rnr_timer().map(rnr_pause_ns)),
        );
        if self.full {
            set("seen", json!(evidence::seen(facts, self.peer)));
            set("guessed", json!(self.guesses()));
            set("next", json!(self.next()));
            set("not_visible", json!(visibility::notes(facts)));
        }
        if self.full || self.events.is_some() {
            set("events", json!(self.events));
        }
        if let Some(reply) = self.reply {
            set("peer", reply.json(facts));
        }
        Versioned::new(RECORD_FORMAT, fields).serialize(serializer)
    }
}
