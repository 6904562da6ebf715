// SPDX-License-Identifier: GPL-2.0

//! The names of management classes.

pub const SA: u8 = 0x03;
pub const CM: u8 = 0x07;

pub const NAMED: [(u8, &str); 14] = [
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

/// Returns the class that has this name of its own.
pub fn named(name: &str) -> Option<u8> {
    let found = NAMED.iter().find(|named| named.1 == name);
    found.map(|named| named.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_both_ways() {
        for (class, text) in NAMED {
            assert_eq!((name(class), named(text)), (text, Some(class)));
        }
    }

    #[test]
    fn other_classes_go_by_their_range() {
        assert_eq!([0x09, 0x0f, 0x30, 0x4f].map(name), ["vendor"; 4]);
        assert_eq!([0x13, 0x2f].map(name), ["application"; 2]);
        assert_eq!([0x00, 0x02, 0x50, 0xff].map(name), ["reserved"; 4]);
    }
}
