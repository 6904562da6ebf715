// SPDX-License-Identifier: GPL-2.0

//! Changes to whole values and lines. Most changes to bytes only break the syntax, and so never
//! reach the code that reasons about a record.

use fastrand::Rng;
use rdmadiag::model::{
    snapshot::{Backend, Check, KeyFault, KeyRole, Site, Trigger, Wait},
    verbs::{AsyncEvent, Opcode, QpState, QpType, WcStatus},
};
use std::ops::Range;
use strum::VariantNames;

const NUMBERS: [u64; 12] = [
    0,
    1,
    7,
    31,
    0xff,
    0xffff,
    0xff_ffff,
    0xffff_ffff,
    9_999_999_999_999,
    i64::MAX as u64,
    1 << 63,
    u64::MAX,
];

/// Characters that must not reach a terminal: raw, and with the escapes of the kernel and of JSON.
const HOSTILE: [&str; 9] = [
    "\x1b[2J",
    "\u{9b}",
    "\u{202e}",
    "\u{2066}",
    r"\x1b\x0a",
    r"\xc2\x9b",
    r"\u001b\n",
    r"\u202e",
    "é",
];

/// The names that the model knows.
const NAMES: [&[&str]; 12] = [
    AsyncEvent::VARIANTS,
    Backend::VARIANTS,
    Check::VARIANTS,
    KeyFault::VARIANTS,
    KeyRole::VARIANTS,
    Opcode::VARIANTS,
    QpState::VARIANTS,
    QpType::VARIANTS,
    Site::VARIANTS,
    Trigger::VARIANTS,
    Wait::VARIANTS,
    WcStatus::VARIANTS,
];

/// The other words that the tool compares its input with are in its source.
const SOURCES: [&str; 2] = [
    include_str!("../src/source/ring/message.rs"),
    r#""true" "false" "null" "failure" "routine" "manual""#,
];

fn in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Returns a run of the bytes that are `wanted`, from somewhere in `text`.
fn pick(text: &[u8], rng: &mut Rng, wanted: impl Fn(&u8) -> bool) -> Option<Range<usize>> {
    let from = rng.usize(..=text.len());
    let within = from + text[from..].iter().position(&wanted)?;
    let before = text[..within].iter().rev().take_while(|byte| wanted(byte));
    let after = text[within..].iter().take_while(|byte| wanted(byte));
    Some(within - before.count()..within + after.count())
}

/// Returns the place of a word that follows `=` or `:`.
fn value(text: &[u8], rng: &mut Rng) -> Option<Range<usize>> {
    let sign = pick(text, rng, |byte| b"=:".contains(byte))?.end;
    let start = sign + text[sign..].iter().position(in_word)?;
    Some(start..start + text[start..].iter().take_while(|b| in_word(b)).count())
}

fn literal(rng: &mut Rng) -> Option<&'static str> {
    if rng.bool() {
        let names = rng.choice(NAMES)?;
        return rng.choice(names).copied();
    }
    let pieces = rng.choice(SOURCES)?.split('"');
    let is_word = |piece: &&str| !piece.is_empty() && piece.as_bytes().iter().all(in_word);
    rng.choice(Vec::from_iter(pieces.filter(is_word)))
}

/// Returns `text` with one change, or `None` to leave the change to libFuzzer.
pub fn text(text: &[u8], seed: u32) -> Option<Vec<u8>> {
    let rng = &mut Rng::with_seed(seed.into());
    let line = |rng: &mut Rng| pick(text, rng, |&byte| byte != b'\n');
    let number = |rng: &mut Rng| pick(text, rng, u8::is_ascii_digit);
    let (place, new): (_, Vec<u8>) = match rng.u8(..14) {
        0 | 1 => (number(rng)?, rng.choice(NUMBERS)?.to_string().into()),
        2 => (number(rng)?, text[number(rng)?].into()),
        3 => (value(text, rng)?, rng.choice(HOSTILE)?.into()),
        4 | 5 => (value(text, rng)?, literal(rng)?.into()),
        6 => (pick(text, rng, in_word)?, literal(rng)?.into()),
        7 => {
            let depth = rng.usize(..140);
            let nest = "[".repeat(depth) + &"]".repeat(depth);
            (value(text, rng)?, nest.into())
        }
        8 => (line(rng)?, Vec::new()),
        9 => {
            let start = line(rng)?.start;
            (start..start, [&text[line(rng)?], b"\n"].concat())
        }
        // One field, with the space or comma before it.
        10 => {
            let field = pick(text, rng, |byte| !b" ,\n{}".contains(byte))?;
            (field.start.saturating_sub(1)..field.end, Vec::new())
        }
        _ => return None,
    };
    Some([&text[..place.start], &new, &text[place.end..]].concat())
}
