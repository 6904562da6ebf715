// SPDX-License-Identifier: GPL-2.0

//! The `key=value` lines in which the modules show their state.

use anyhow::{Context, Result};
use bstr::ByteVec;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Adds the fields of a line, less its name, to `into`.
pub fn parse_fields(mut text: &str, into: &mut Map<String, Value>) -> Result<()> {
    while !text.is_empty() {
        let (key, rest) = text
            .split_once('=')
            .with_context(|| format!("no value in {text:?}"))?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => {
                let (value, rest) = quoted.split_once('"').context("a quote is not closed")?;
                (unescape(value).into(), rest)
            }
            None => {
                let (value, rest) = rest.split_once(' ').unwrap_or((rest, ""));
                (bare(value), rest)
            }
        };
        into.insert(key.into(), value);
        text = rest.trim_start();
    }
    Ok(())
}

/// Reads the fields of a line, less its name, as a `T`.
pub fn pairs<T: DeserializeOwned>(line: &str) -> Result<T> {
    let mut fields = Map::new();
    parse_fields(line.trim(), &mut fields)?;
    Ok(serde_json::from_value(fields.into())?)
}

/// Numbers, truth values and lists are written as in JSON, but for addresses.
pub fn bare(word: &str) -> Value {
    let hex = word
        .strip_prefix("0x")
        .and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let value = hex.map(Value::from).or_else(|| word.parse().ok());
    value.unwrap_or_else(|| word.into())
}

/// Undoes the kernel's `\xNN`.
pub fn unescape(text: &str) -> String {
    match text.contains('\\') {
        true => Vec::unescape_bytes(text).into_string_lossy(),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn values_keep_their_types() {
        let mut fields = Map::new();
        let line =
            r#"a=18446744073709551615 b=-4 c=0x10 d=RTS e="12" f=[1,2] g=true h="x y=\x22\x1b""#;
        parse_fields(line, &mut fields).unwrap();
        let expected = json!({"a": u64::MAX, "b": -4, "c": 16, "d": "RTS", "e": "12", "f": [1, 2],
            "g": true, "h": "x y=\"\u{1b}"});
        assert_eq!(Value::from(fields), expected);
    }

    #[test]
    fn escaped_utf8_comes_back_and_other_bytes_are_replaced() {
        assert_eq!(
            unescape(r"caf\xc3\xa9 \xff \x5cx41 \xzz"),
            "café \u{fffd} \\x41 \\xzz"
        );
    }
}
