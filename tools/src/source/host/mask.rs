// SPDX-License-Identifier: GPL-2.0

//! Taking keys out of text. Whoever has an rkey and can reach the QP can use the memory.

use memchr::memmem;

const MASK: &[u8] = b"masked";

#[derive(Clone, Copy)]
pub enum Rule {
    /// The format has no place for a key.
    None,
    /// Snapshots, as text or JSON: the drivers' raw contexts.
    Contexts,
    /// `rkey 0x1234` or `"lkey":"0x1234"`: the number that follows a key's name.
    Fields,
    /// Free text: every number on the line after a key's name, and dumps of bytes.
    Log,
}

pub fn apply(text: Vec<u8>, rule: Rule) -> Vec<u8> {
    match rule {
        Rule::None => text,
        Rule::Contexts => contexts(&text),
        Rule::Fields | Rule::Log => {
            let mut masked = Vec::with_capacity(text.len());
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                mask_line(line, matches!(rule, Rule::Log), &mut masked);
            }
            masked
        }
    }
}

fn span(text: &[u8], within: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| within(byte)).count()
}

fn contexts(mut text: &[u8]) -> Vec<u8> {
    const LABEL: &[u8] = b"context";
    let (finder, mut masked) = (memmem::Finder::new(LABEL), Vec::with_capacity(text.len()));
    while let Some(found) = finder.find(text) {
        let label_end = found + LABEL.len();
        let start = label_end + span(&text[label_end..], |byte| b"=\": ".contains(byte));
        masked.extend(&text[..start]);
        let between: Vec<_> = (text[label_end..start].iter().copied())
            .filter(|&byte| byte != b' ')
            .collect();
        // A name that merely holds the label has no bare quote after it, or closes with that one.
        let opens = text[start - 1] == b'"' && matches!(&between[..], b"=\"" | b"\":\"");
        let digits = span(&text[start..], |byte| opens && byte.is_ascii_hexdigit());
        if digits != 0 {
            masked.extend(MASK);
        }
        text = &text[start + digits..];
    }
    masked.extend(text);
    masked
}

fn in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// An lkey, rkey or iWARP STag; or a Q_Key, M_Key or SM_Key. A P_Key only names a partition.
fn names_key(word: &[u8]) -> bool {
    let ends = |end: &[u8]| {
        let start = word.len().checked_sub(end.len());
        start.is_some_and(|start| word[start..].eq_ignore_ascii_case(end))
    };
    (ends(b"key") || ends(b"stag")) && !ends(b"pkey") && !ends(b"p_key")
}

fn is_number(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"0x").or(word.strip_prefix(b"0X"));
    let hex = digits.unwrap_or(word).iter().all(u8::is_ascii_hexdigit);
    // Not "bad" or "added".
    hex && (word.len() > 5 || word.iter().any(u8::is_ascii_digit))
}

/// Whether four bytes or words in hex follow each other, as when a driver prints a queue's entry.
fn is_dump(line: &[u8]) -> bool {
    let mut run = 0;
    line.split(u8::is_ascii_whitespace).any(|word| {
        let word = word.strip_prefix(b"0x").unwrap_or(word);
        let hex = matches!(word.len(), 2 | 8 | 16) && word.iter().all(u8::is_ascii_hexdigit);
        run = if hex { run + 1 } else { 0 };
        run == 4
    })
}

/// Returns where the syndromes begin, in the last line of mlx5's dump of an error CQE.
///
/// From there on it has the syndromes, the opcode, the QP and the index of the request. Before
/// that it may have a key, or an earlier completion's payload.
fn syndromes(line: &[u8]) -> Option<usize> {
    const LABEL: &[u8] = b"cqe_dump: 00000030:";
    let start = memmem::find(line, LABEL)? + LABEL.len() + 4 * b" 00".len();
    (line.trim_ascii_end().len() == start + 12 * b" 00".len()).then_some(start)
}

fn mask_line(line: &[u8], is_log: bool, masked: &mut Vec<u8>) {
    if let Some(start) = syndromes(line).filter(|_| is_log) {
        masked.extend(&line[..start - 4 * b" 00".len()]);
        masked.extend(b" masked".repeat(4));
        return masked.extend(&line[start..]);
    }
    let (dump, mut armed) = (is_log && is_dump(line), false);
    for piece in line.chunk_by(|a, b| in_word(a) == in_word(b)) {
        let secret = match (armed, dump) {
            (true, _) if is_number(piece) => true,
            (_, true) => matches!(piece.len(), 2 | 8 | 10 | 16 | 18) && is_hex(piece),
            _ => false,
        };
        masked.extend(if secret { MASK } else { piece });
        if in_word(&piece[0]) {
            armed = names_key(piece) || (armed && is_log);
        }
    }
}

fn is_hex(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    digits.iter().all(u8::is_ascii_hexdigit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(rule: Rule, rows: &[(&str, &str)]) {
        for (text, expected) in rows {
            let masked = String::from_utf8(apply(text.as_bytes().into(), rule)).unwrap();
            assert_eq!(&masked, if expected.is_empty() { text } else { expected });
        }
    }

    #[test]
    fn a_dump_of_a_cqe_keeps_only_its_syndromes_and_what_follows() {
        let bytes = "11 22 33 44 00 00 88 13 08 00 01 2c 00 07 9a d2";
        let [third, last] = [20, 30].map(|at| format!("[7.5] cqe_dump: 000000{at}: {bytes}\n"));
        let hidden = format!("[7.5] cqe_dump: masked:{}\n", " masked".repeat(16));
        let kept = last.replace("11 22 33 44", "masked masked masked masked");
        check(Rule::Log, &[(&third, &hidden), (&last, &kept)]);
    }

    #[test]
    fn fields_lose_their_keys_and_nothing_else() {
        let rows = [
            (
                "dev rxe0 mrn 2 rkey 0x2ab lkey 0x2ab iova 0x5500 mrlen 16384\n",
                "dev rxe0 mrn 2 rkey masked lkey masked iova 0x5500 mrlen 16384\n",
            ),
            (
                r#"[{"mrn":2,"rkey":"0x2ab","lkey":"0xbeef","mrlen":4096}]"#,
                r#"[{"mrn":2,"rkey":"masked","lkey":"masked","mrlen":4096}]"#,
            ),
            ("sm_key 0x0000000000000001\r\n", "sm_key masked\r\n"),
            ("max_pkeys: 64 qkey_viol_cntr: 0x0 pkey 0xffff", ""),
            ("comm monkey pid 7\nkey\n12", ""),
        ];
        check(Rule::Fields, &rows);
    }

    #[test]
    fn logs_lose_every_number_after_a_key() {
        let rows = [
            (
                "[1.5] siw: [QP 3]: write stag: 0000ab00 != deadbeef\nQP 4\n",
                "[1.5] siw: [QP 3]: write stag: masked != masked\nQP 4\n",
            ),
            (
                "siw: fastreg: STag 0x00001200: bad MR",
                "siw: fastreg: STag masked: bad MR",
            ),
            (
                "mlx5_0: dump: 00000000 0000ab12 10000204 ffffffff",
                "mlx5_0: dump: masked masked masked masked",
            ),
            ("P_Key 0x8001 is not found on port 2", ""),
        ];
        check(Rule::Log, &rows);
    }

    #[test]
    fn contexts_go_even_if_cut_off_and_names_stay_whole() {
        let rows = [
            (
                r#"mtu=256 context="00ab" x=1 context="12"#,
                r#"mtu=256 context="masked" x=1 context="masked"#,
            ),
            (
                r#"{"context":"00ab","b":{"context": "ff"}}"#,
                r#"{"context":"masked","b":{"context": "masked"}}"#,
            ),
            (r#"comm="context=" class=failure comm="context=ab""#, ""),
            (r#"{"comm":"context","class":"failure"}"#, ""),
        ];
        check(Rule::Contexts, &rows);
    }
}
