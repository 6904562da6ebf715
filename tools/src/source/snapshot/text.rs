// SPDX-License-Identifier: GPL-2.0

//! The reader of the text in which ib_qpsnap shows its records.

use super::{direct, listing::Listing, migrate::migrate};
use crate::{model::snapshot::Facts, source::fields::parse_fields};
use anyhow::{bail, ensure, Context, Result};
use serde_json::{Map, Value};

const STATUS_START: &str = "status format=";
pub const RECORD_START: &str = "snapshot id=";
/// The version of the text that this reads.
const FORMAT: &str = "1";

/// Whether a line begins the status or a record.
pub(super) fn starts_block(line: &str) -> bool {
    line.starts_with(STATUS_START) || line.starts_with(RECORD_START)
}

/// Adds what `text` holds to `listing`. A damaged record costs only itself.
pub fn add_text(listing: &mut Listing, text: &str, source: &str, host: Option<&str>) -> Result<()> {
    let mut lines = (1..).zip(text.lines().map(str::trim)).peekable();
    // Between the blocks there may be a title, or a prompt that was pasted along.
    while let Some((number, first)) = lines.find(|(_, line)| starts_block(line)) {
        let mut block = vec![first];
        while let Some((_, line)) = lines.next_if(|(_, line)| !starts_block(line)) {
            block.push(line);
        }
        add_block(listing, block, number, source, host)?;
    }
    Ok(())
}

/// Adds the status or a record, from its trimmed lines, of which the first has that `number`.
pub(super) fn add_block(
    listing: &mut Listing,
    mut block: Vec<&str>,
    number: u64,
    source: &str,
    host: Option<&str>,
) -> Result<()> {
    let first = block.first().copied().unwrap_or_default();
    let result = if let Some(rest) = first.strip_prefix(STATUS_START) {
        let format = rest.split(' ').next().unwrap_or_default();
        ensure!(format == FORMAT, "format {format:?} needs a newer rdmadiag");
        block.retain(|line| {
            *line == first
                || ["devices[] ", "owners[] "]
                    .iter()
                    .any(|name| line.starts_with(name))
        });
        fields_of(&block, host).and_then(|fields| listing.add_status(fields))
    } else if let Some(end) = block.iter().position(|line| *line == "end") {
        fields_of(&block[..end], host).and_then(|fields| listing.add_record(fields))
    } else {
        listing.add_cut(source, format_args!("the record at line {number}"));
        Ok(())
    };
    if let Err(error) = result {
        listing.add_damage(source, format_args!("line {number}"), error);
    }
    Ok(())
}

/// Reads the text of one record, for a caller that has no use for its other fields.
pub fn facts_of_text(text: &str) -> Result<Facts> {
    if let Some(facts) = direct::read(text) {
        return Ok(migrate(facts));
    }
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let end = lines.iter().position(|line| *line == "end");
    let fields = fields_of(&lines[..end.context("it is cut off")?], None)?;
    Ok(migrate(serde_json::from_value(fields.into())?))
}

/// The fields of the first line are the block's own; each other line names where its fields go.
pub fn fields_of(lines: &[&str], host: Option<&str>) -> Result<Map<String, Value>> {
    let mut block = Map::new();
    for (index, line) in lines.iter().enumerate() {
        match line.split_once(' ') {
            Some((_, fields)) if index == 0 => parse_fields(fields, &mut block)?,
            Some((name, fields)) => parse_fields(fields, section(&mut block, name)?)?,
            None if line.contains('=') => bail!("{line:?} has no name"),
            None => {}
        }
    }
    block.extend(host.map(|host| ("host".into(), host.into())));
    Ok(block)
}

/// Returns the object that a line's name stands for: `a.b` nests, and `a[]` appends.
fn section<'a>(
    block: &'a mut Map<String, Value>,
    name: &str,
) -> Result<&'a mut Map<String, Value>> {
    ensure!(name.len() <= 64, "a name is too long");
    name.split('.').try_fold(block, |parent, part| {
        let child = match part.strip_suffix("[]") {
            None => Some(parent.entry(part).or_insert_with(|| Map::new().into())),
            Some(part) => {
                let list = parent
                    .entry(part)
                    .or_insert_with(|| Value::Array(Vec::new()));
                list.as_array_mut().and_then(|list| {
                    list.push(Map::new().into());
                    list.last_mut()
                })
            }
        };
        child
            .and_then(Value::as_object_mut)
            .with_context(|| format!("{name} is given twice"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn names_nest_and_append() {
        let mut block = Map::new();
        for (name, fields) in [
            ("sq", "n=2"),
            ("sq.e[]", "i=1"),
            ("sq.e[]", "i=2"),
            ("sq", "m=3"),
        ] {
            parse_fields(fields, section(&mut block, name).unwrap()).unwrap();
        }
        assert!(section(&mut block, "sq.n").is_err());
        assert_eq!(
            Value::from(block),
            json!({"sq": {"n": 2, "e": [{"i": 1}, {"i": 2}], "m": 3}})
        );
    }
}
