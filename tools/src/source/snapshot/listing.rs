// SPDX-License-Identifier: GPL-2.0

//! A set of records, wherever they were read from.

use super::migrate::migrate;
use crate::model::snapshot::{Facts, Record, Status};
use anyhow::{bail, ensure, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::fmt::Display;

/// The kernel nests fields four deep. Readers of JSON, ours among them, give up at about 128.
const MAX_DEPTH: usize = 32;

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(values) => values.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    1 + deepest.unwrap_or(0)
}

#[derive(Default)]
pub struct Listing {
    pub statuses: Vec<Status>,
    pub records: Vec<Record>,
    /// Messages about what could not be read. The rest is still shown.
    pub damaged: Vec<String>,
    /// Messages about records that were cut off, as a crash leaves them. Those are no errors.
    pub warnings: Vec<String>,
}

impl Listing {
    /// Fails if some of the input could not be read.
    pub fn damage(&self) -> Result<()> {
        match self.damaged.as_slice() {
            [] => Ok(()),
            [only] => bail!("{only}"),
            [first, rest @ ..] => bail!("{first}; and {} more like it", rest.len()),
        }
    }

    /// Notes a line or a record that had to be left out.
    pub(super) fn add_damage(&mut self, source: &str, what: impl Display, why: impl Display) {
        self.damaged
            .push(format!("{source}: {what} is left out: {why:#}"));
    }

    pub(super) fn add_cut(&mut self, source: &str, what: impl Display) {
        self.warnings
            .push(format!("{source}: {what} is cut off, and left out"));
    }

    pub(super) fn add_status(&mut self, fields: Map<String, Value>) -> Result<()> {
        self.statuses.push(serde_json::from_value(fields.into())?);
        Ok(())
    }

    pub(super) fn add_record(&mut self, fields: Map<String, Value>) -> Result<()> {
        let fields = Value::Object(fields);
        ensure!(
            depth(&fields) <= MAX_DEPTH,
            "its fields are nested more than {MAX_DEPTH} deep"
        );
        let facts = migrate(Facts::deserialize(&fields)?);
        self.records.push(Record::new(&fields, facts));
        Ok(())
    }
}
