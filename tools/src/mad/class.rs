// SPDX-License-Identifier: GPL-2.0

//! The names of management classes.

use crate::text;

pub const SA: u8 = 0x03;
pub const CM: u8 = 0x07;

const NAMED: [(u8, &str); 14] = [
    (0x01, "subnet"),
    (SA, "sa"),
    (0x04, "perf"),
    (0x05, "baseboard"),
    (0x06, "device"),
    (CM, "cm"),
    (0x08, "snmp"),
    (0x10, "device_admin"),
    (0x11, "boot"),
    (0x12, "boot_info"),
    (0x21, "congestion"),
    (0x32, "ping"),
    (0x33, "sysstat"),
    (0x81, "subnet_directed"),
];

/// Returns the class's own name, or that of the range that it is in.
pub fn name(class: u8) -> &'static str {
    match (NAMED.iter().find(|named| named.0 == class), class) {
        (Some((_, name)), _) => name,
        (_, 0x09..=0x0f | 0x30..=0x4f) => "vendor",
        (_, 0x10..=0x2f) => "application",
        _ => "reserved",
    }
}

pub fn parse(text: &str) -> Result<u8, String> {
    let text = text.to_ascii_lowercase();
    let number = text::number(&text).and_then(|number| number.try_into().ok());
    let named = NAMED.iter().find(|named| named.1 == text);
    number.or(named.map(|named| named.0)).ok_or_else(|| {
        let names = NAMED.map(|named| named.1).join(", ");
        format!("a class is a number from 0 to 255 (0xff), or one of: {names}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_parse() {
        for (class, text) in NAMED {
            assert_eq!((name(class), parse(text)), (text, Ok(class)));
        }
        assert_eq!(["CM", "7", "0X07"].map(parse), [Ok(7), Ok(7), Ok(7)]);
        assert!(["256", "-1", "", "vendor"]
            .iter()
            .all(|bad| parse(bad).is_err()));
    }

    #[test]
    fn other_classes_go_by_their_range() {
        assert_eq!([0x09, 0x0f, 0x30, 0x4f].map(name), ["vendor"; 4]);
        assert_eq!([0x13, 0x2f].map(name), ["application"; 2]);
        assert_eq!([0x00, 0x02, 0x50, 0xff].map(name), ["reserved"; 4]);
    }
}
