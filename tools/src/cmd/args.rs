// SPDX-License-Identifier: GPL-2.0

//! Parsers of the values that several commands take.

use crate::source::text;
use std::time::Duration;

/// Parses a number in decimal, or in hexadecimal after `0x`.
pub fn number<T: TryFrom<u32>, const MIN: u32, const MAX: u32>(text: &str) -> Result<T, String> {
    let number = text::number(text).filter(|number| (MIN..=MAX).contains(number));
    let number = number.and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("give a number in {MIN}..={MAX}"))
}

pub fn oui(text: &str) -> Result<u32, String> {
    number::<_, 1, 0xff_ffff>(text)
}

/// Reads seconds, or a time with its unit.
pub fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|s| Duration::try_from_secs_f64(s).ok());
    let range = Duration::from_millis(100)..=Duration::from_secs(86_400);
    let interval = seconds.or_else(|| humantime::parse_duration(text).ok());
    interval
        .filter(|interval| range.contains(interval))
        .ok_or("give seconds, or a time such as 500ms or 5m, from 0.1 s to a day")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_decimal_or_hex() {
        assert_eq!((oui("0x1405"), oui("5125")), (Ok(0x1405), Ok(0x1405)));
        for bad in ["0", "0x1000000", "-1", "0x", "14:05"] {
            assert!(oui(bad).is_err(), "{bad}");
        }
    }
}
