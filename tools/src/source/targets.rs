// SPDX-License-Identifier: GPL-2.0

//! Lists of targets in files.

use super::{file, text::is_blank};
use anyhow::{bail, ensure, Context, Result};
use std::{net::IpAddr, path::PathBuf};

const MAX_TARGETS: usize = 4096;
const MAX_FILE: u64 = 1 << 20;
/// The longest host name.
const MAX_LENGTH: usize = 253;

/// What a spreadsheet's column may be headed with.
const HEADINGS: [&str; 8] = [
    "address", "gid", "host", "hostname", "ip", "lid", "node", "target",
];

/// Returns the targets of the arguments, and then those of the files.
///
/// `on_title` gets the file's name and the number of each line that is passed over as a title.
pub fn gather(
    arguments: &[String],
    files: &[PathBuf],
    mut on_title: impl FnMut(&str, usize),
) -> Result<Vec<String>> {
    let mut targets = arguments.to_vec();
    for path in files {
        let name = file::name(path);
        let text = file::read_text(path, MAX_FILE, "a list of targets may hold at most 1 MiB");
        let listed = text.and_then(|text| parse(&text, |line| on_title(&name, line)));
        targets.extend(listed.context(name)?);
    }
    ensure!(
        targets.len() <= MAX_TARGETS,
        "there are {} targets, and one run takes at most {MAX_TARGETS}",
        targets.len()
    );
    Ok(targets)
}

fn is_address(word: &str) -> bool {
    let address = word.split('%').next().unwrap_or(word);
    address.parse::<IpAddr>().is_ok()
}

/// Returns the target of a line, if it has just one.
///
/// More may follow it as in `/etc/hosts`, or as in an MPI host file.
fn target_of<'a>(words: &[&'a str]) -> Option<&'a str> {
    let (&first, rest) = words.split_first()?;
    let is_name = first.starts_with(|c: char| c.is_ascii_alphanumeric())
        && first
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let alone = match is_address(first) {
        true => !rest.iter().any(|word| is_address(word)),
        false => is_name && rest.iter().all(|word| word.contains('=')),
    };
    (alone && first.len() <= MAX_LENGTH).then_some(first)
}

fn parse(text: &str, mut on_title: impl FnMut(usize)) -> Result<Vec<String>> {
    let is_gap = |c: char| is_blank(c) || ",;\"'".contains(c);
    let is_heading = |word: &str| {
        let word = word.to_lowercase();
        HEADINGS.iter().any(|h| {
            word.strip_prefix(h)
                .is_some_and(|s| ["", "s", "es"].contains(&s))
        })
    };
    let mut targets = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or(line);
        let words: Vec<_> = line.split(is_gap).filter(|word| !word.is_empty()).collect();
        let may_be_title = targets.is_empty() && !words.iter().any(|word| is_address(word));
        match target_of(&words).filter(|&word| !(may_be_title && is_heading(word))) {
            Some(target) => targets.push(target.into()),
            None if words.is_empty() => {}
            None if may_be_title => on_title(number),
            None => bail!(
                "line {number} is not one target: give one a line, and start a comment with #"
            ),
        }
    }
    ensure!(!targets.is_empty(), "it names no target: give one a line");
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    const TARGETS: [&str; 4] = ["192.0.2.2", "node-7.example", "fe80::1%eth0", "0x12"];

    fn read(bytes: &[u8]) -> Result<Vec<String>> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(bytes)?;
        gather(&[], &[file.path().into()], |_, _| ())
    }

    #[test]
    fn files_as_people_save_them_read_the_same() {
        let clean = TARGETS.join("\n");
        let utf16 = format!("\u{feff}{clean}\r\n");
        let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read(&utf16).unwrap(), TARGETS);
        for text in [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', " \t# why\n\n"),
            clean.replace('\n', ";;\n"),
            format!("\u{feff}{clean}"),
            format!("Hosts of rack 7\n=====\nHost\n{clean}"),
            "192.0.2.2 a a.example\nnode-7.example slots=4\n\"fe80::1%eth0\"\n0x12".into(),
        ] {
            assert_eq!(read(text.as_bytes()).unwrap(), TARGETS, "{text:?}");
        }
    }

    #[test]
    fn what_is_not_a_list_is_refused_with_the_reason() {
        for (text, reason) in [
            ("", "no target"),
            ("192.0.2.1 192.0.2.2", "line 1 is not one target"),
            ("a\nb c\n", "line 2 is not one target"),
            ("a\r\n\r\n-x\r\n", "line 3 is not one target"),
            (&"a\n".repeat(4097), "at most 4096"),
            (&"#".repeat(2 << 20), "at most 1 MiB"),
        ] {
            let error = format!("{:#}", read(text.as_bytes()).unwrap_err());
            assert!(error.contains(reason), "{error}");
        }
    }
}
