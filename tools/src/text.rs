// SPDX-License-Identifier: GPL-2.0

//! Reading and showing text that others chose.

/// Whether `c` steers a terminal, or is invisible and can change how its neighbours read.
pub fn is_steering(c: char) -> bool {
    // Unicode's categories Cf, Zl and Zp, after Cc.
    c.is_control()
        || matches!(
            u32::from(c),
            0xad | 0x600..=0x605
                | 0x61c
                | 0x6dd
                | 0x70f
                | 0x890..=0x891
                | 0x8e2
                | 0x180e
                | 0x200b..=0x200f
                | 0x2028..=0x202e
                | 0x2060..=0x206f
                | 0xfeff
                | 0xfff9..=0xfffb
                | 0x110bd
                | 0x110cd
                | 0x13430..=0x1343f
                | 0x1bca0..=0x1bca3
                | 0x1d173..=0x1d17a
                | 0xe0000..=0xe007f
        )
}

/// Escapes control and format characters, so that a peer's or a process's text stays text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_steering(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Reads a number in decimal, or in hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn ordinary_text_is_kept() {
        let text = "node-7.example \"nœud\" 節点 \\";
        assert_eq!(printable(text), text);
    }

    #[test]
    fn steering_is_escaped() {
        assert_eq!(printable("a\x1b[2J\r\n\x7f"), r"a\u{1b}[2J\r\n\u{7f}");
        assert_eq!(printable("\u{9b}\u{202e}"), r"\u{9b}\u{202e}");
        assert_eq!(printable("\u{2066}\u{e0041}"), r"\u{2066}\u{e0041}");
    }
}
