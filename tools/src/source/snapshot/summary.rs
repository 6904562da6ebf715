// SPDX-License-Identifier: GPL-2.0

//! The `key=value` words in which a peer's ib_pingd tells of its record.

use crate::model::snapshot::Summary;
use serde_json::Map;

/// Takes only plain words, since they end up in a cause that scripts use.
pub fn parse_summary(text: &str) -> Option<Summary> {
    let is_plain = |word: &str| {
        !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
    };
    let mut fields = Map::new();
    for field in text.split_whitespace() {
        let (key, word) = field.split_once('=').filter(|(_, word)| is_plain(word))?;
        fields.insert(key.into(), word.parse().unwrap_or_else(|_| word.into()));
    }
    serde_json::from_value(fields.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anything_but_plain_words_is_refused() {
        for text in [
            "check=\x1b[2J",
            "check=$(reboot)",
            "check",
            "check=",
            "mtu=-1",
            "mtu=x",
            "check=\"a\"",
        ] {
            assert!(
                parse_summary(&format!("class=failure {text}")).is_none(),
                "{text}"
            );
        }
    }
}
