// SPDX-License-Identifier: GPL-2.0

//! The JSON of one record, or of the module's status.

use super::{listing::Listing, migrate::migrate};
use crate::model::snapshot::Facts;
use anyhow::{bail, ensure, Context, Result};
use serde::Deserialize;
use serde_json::Value;

/// The `format` of a record, and of the module's status.
pub const RECORD_FORMAT: &str = "rdmadiag-snapshot";
pub const STATUS_FORMAT: &str = "rdmadiag-snapshot-status";
/// Keys may be added without a new version.
pub const VERSION: u64 = 1;

/// Adds a record or a status. It gets `host` if it names none.
pub(super) fn add_json(listing: &mut Listing, value: Value, host: Option<&str>) -> Result<()> {
    let Value::Object(mut fields) = value else {
        bail!("it is not a snapshot");
    };
    let format = fields.shift_remove("format");
    let format = format.as_ref().and_then(Value::as_str);
    ensure!(
        matches!(format, Some(RECORD_FORMAT | STATUS_FORMAT)),
        "it is not a snapshot"
    );
    let version = fields
        .shift_remove("version")
        .context("it has no version")?;
    let not_a_number = || {
        format!(
            "its version, {:.40}, is not a whole number",
            version.to_string()
        )
    };
    check_version(version.as_u64().with_context(not_a_number)?)?;
    if let Some(host) = host.filter(|_| fields.get("host").is_none_or(Value::is_null)) {
        fields.insert("host".into(), host.into());
    }
    if format == Some(STATUS_FORMAT) {
        return listing.add_status(fields);
    }
    listing.add_record(fields)
}

/// Reads one line of JSON, for a caller that has no use for a record's other fields.
///
/// Returns `None` if the line is of another format, such as a status.
pub fn facts_of_line(line: &str) -> Result<Option<Facts>> {
    #[derive(Deserialize)]
    struct Head {
        format: String,
        version: u64,
    }
    let Head { format, version } = serde_json::from_str(line)?;
    if format != RECORD_FORMAT {
        return Ok(None);
    }
    check_version(version)?;
    Ok(Some(migrate(serde_json::from_str(line)?)))
}

fn check_version(version: u64) -> Result<()> {
    ensure!(
        version == VERSION,
        "its version, {version}, needs a newer rdmadiag"
    );
    Ok(())
}
