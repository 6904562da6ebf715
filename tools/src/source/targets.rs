// SPDX-License-Identifier: GPL-2.0

//! Lists of targets in files.

use super::{file, hostlist, text::is_blank};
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

fn is_name(word: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.chars().all(fits)
}

fn is_heading(word: &str) -> bool {
    let word = word.to_lowercase();
    let endings = HEADINGS.iter().filter_map(|h| word.strip_prefix(h));
    endings.into_iter().any(|s| ["", "s", "es"].contains(&s))
}

/// Returns the host of `USER@HOST`, as Open MPI allows, or of MPICH's `HOST:COUNT`.
fn host_of(word: &str) -> &str {
    let word = word.split_once('@').map_or(word, |(_, host)| host);
    let is_count = |text: &str| text.parse::<u32>().is_ok() || text.contains('=');
    match word.split_once(':') {
        Some((host, rest)) if !is_address(word) && rest.split(':').all(is_count) => host,
        _ => word,
    }
}

/// Returns the targets of a line, if it is one target or one of Slurm's lists.
///
/// More may follow a target as in `/etc/hosts`, or as in an MPI host file.
fn targets_of(words: &[&str]) -> Option<Vec<String>> {
    let (first, rest) = match words {
        // A rank file of Open MPI.
        ["rank", placed, rest @ ..] => (placed.split_once('=')?.1, rest),
        [first, rest @ ..] => (host_of(first), rest),
        [] => return None,
    };
    let targets = match is_address(first) {
        true if !rest.iter().any(|word| is_address(word)) => vec![first.into()],
        false if rest.iter().all(|word| word.contains('=')) => {
            hostlist::expand(first, MAX_TARGETS)?
        }
        _ => return None,
    };
    let fits = |name: &String| name.len() <= MAX_LENGTH && (is_address(name) || is_name(name));
    targets.iter().all(fits).then_some(targets)
}

/// Whether a line that is no target may have been meant as one, and so is no title either.
fn looks_like_hosts(words: &[&str]) -> bool {
    let numbered = words.first().is_some_and(|word| {
        let marked = word
            .trim_end_matches(':')
            .contains(|c: char| c.is_ascii_digit() || "[:@".contains(c));
        word.starts_with(char::is_alphabetic) && marked
    });
    numbered || words.iter().any(|word| is_address(host_of(word)))
}

fn parse(text: &str, mut on_title: impl FnMut(usize)) -> Result<Vec<String>> {
    let is_gap = |c: char| is_blank(c) || ";\"'".contains(c);
    // Under a spreadsheet's headings, and after an address, a comma ends a column.
    let (mut targets, mut in_columns) = (Vec::new(), false);
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or(line).replace(" = ", "=");
        let cells = line.split(|c| is_gap(c) || c == ',');
        let cells = Vec::from_iter(cells.filter(|cell| !cell.is_empty()));
        let words = line.split(is_gap).map(|word| word.trim_matches(','));
        let words = match in_columns || cells.first().is_some_and(|cell| is_address(cell)) {
            true => cells.clone(),
            false => words.filter(|word| !word.is_empty()).collect(),
        };
        let may_be_title = targets.is_empty() && !in_columns && !looks_like_hosts(&words);
        let is_headings = may_be_title && cells.iter().any(|cell| is_heading(cell));
        in_columns |= is_headings && cells.len() > words.len();
        match targets_of(&words).filter(|_| !is_headings) {
            Some(more) => targets.extend(more),
            None if words.is_empty() => {}
            None if may_be_title => on_title(number),
            None => bail!(
                "line {number} is not one target, nor a list such as node[01-16]: give one a line, \
                 and start a comment with #"
            ),
        }
        ensure!(
            targets.len() <= MAX_TARGETS,
            "by line {number} there are too many targets: one run takes at most {MAX_TARGETS}"
        );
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
    fn the_lists_of_slurm_mpich_and_open_mpi_give_every_host() {
        for (text, hosts) in [
            ("node01:4\nnode02:4\nlogin1\n", "node01 node02 login1"),
            ("a:2:ifhn=a-ib\n192.0.2.1:4 binding=core", "a 192.0.2.1"),
            ("node[08-10]\nlogin1\n", "node08 node09 node10 login1"),
            ("n[1,3-4],login,r[1-2]x[7]", "n1 n3 n4 login r1x7 r2x7"),
            ("me@a slots = 4\nb slots=2 max_slots=4", "a b"),
            ("rank 0=a slot=0,1\nrank 1=b slot=1:0-2", "a b"),
            ("Hosts:\n2001:db8::1:4", "2001:db8::1:4"),
            ("ip,name\n192.0.2.1,a", "192.0.2.1"),
        ] {
            assert_eq!(read(text.as_bytes()).unwrap().join(" "), hosts);
        }
    }

    #[test]
    fn what_is_not_a_list_is_refused_with_the_reason() {
        for (text, reason) in [
            ("", "no target"),
            ("192.0.2.1 192.0.2.2", "line 1 is not one target"),
            ("node01 node02\nlogin1", "line 1 is not one target"),
            ("node[01-\nlogin1", "line 1 is not one target"),
            ("node[9-1]\nlogin1", "line 1 is not one target"),
            ("node:many\nlogin1", "line 1 is not one target"),
            ("host,rack\na,r1", "line 2 is not one target"),
            ("n[0-9999999][0-9999999]", "at most 4096"),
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
