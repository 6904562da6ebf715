// SPDX-License-Identifier: GPL-2.0

//! What launchers, parallel shells and journals put before each line that they pass on.

use regex::Regex;
use std::sync::LazyLock;

/// A host's name, or its IPv4 address.
pub const HOST: &str = "[[:alnum:]][[:alnum:]._-]{0,252}";
/// A time as people and programs print it, which [`Prefix::time`] leaves as it is.
const TIME: &str = "(?:[A-Z][a-z]{2} )?(?:\
    [0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:]{8}(?:[.,][0-9]{1,9})?(?:Z|[+-][0-9]{2}:?[0-9]{2}| [A-Z]{3,4})?\
    |[A-Z][a-z]{2} +[0-9]{1,2} [0-9:]{8}(?:\\.[0-9]{1,9})?(?: [0-9]{4})?\
    |[0-9]{10}\\.[0-9]{6})";
/// One prefix may hold another, as when pdsh runs journalctl.
const MAX_PREFIXES: usize = 4;

static FORMS: LazyLock<[Regex; 9]> = LazyLock::new(|| {
    let uptime = r"\[ *[0-9]{1,9}\.[0-9]+\]";
    [
        // A launcher's lines in a journal, which are not of the journal's host.
        format!(r"(?:(?<time>{TIME})|{uptime}) {HOST} (?:srun|mpirun|mpiexec|orterun|prterun)\[[0-9]+\]:(?: |$)"),
        // journalctl and syslog.
        format!(
            r"(?:(?<time>{TIME})|{uptime}) (?<host>{HOST}) [[:alnum:]._@-]+(?:\[[0-9]+\]:|:)(?: |$)"
        ),
        // dmesg, NCCL, UCX, "kubectl logs --timestamps" and "mpirun --timestamp-output".
        format!(r"\[?(?<time>{TIME})\]? ?"),
        format!("{uptime} ?"),
        // "srun --label".
        " *(?<rank>[0-9]{1,7}):(?: |$)".into(),
        // "mpirun --tag-output" of Open MPI.
        r"\[[^ \]]*,(?<rank>[0-9]+)\](?:\[(?<host>[^ :\]]+):[0-9]+\])?<std[a-z]+>: ?".into(),
        // "mpiexec -prepend-rank" of MPICH, and PyTorch.
        r"\[(?:rank|default)?(?<rank>[0-9]+)\](?:: ?| |$)".into(),
        // pdsh, clush and DeepSpeed.
        format!("(?<host>{HOST}):(?: |$)"),
        // A quotation in mail, or in an issue.
        "> ".into(),
    ]
    .map(|form| Regex::new(&format!("^{form}")).expect("the pattern is valid"))
});

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Prefix<'a> {
    pub host: Option<&'a str>,
    pub rank: Option<u32>,
    pub time: Option<&'a str>,
}

/// Our modules begin their lines in the kernel's log as pdsh does those of a host.
pub const SNAPSHOTS: &str = "ib_qpsnap: ";
pub const RING: &str = "sdpprf: ";

pub fn is_module(line: &str) -> bool {
    line.starts_with(SNAPSHOTS) || line.starts_with(RING)
}

/// Returns what the prefixes of a line say, and the rest of it.
///
/// The outermost host and rank count, since an inner one may be the program's own word, and the
/// innermost time, which is the nearest to the event.
pub fn split(mut line: &str) -> (Prefix, &str) {
    let mut prefix = Prefix::default();
    for _ in 0..MAX_PREFIXES {
        let form = FORMS.iter().find(|form| form.is_match(line));
        let form = form.filter(|_| !is_module(line));
        let Some(found) = form.and_then(|form| form.captures(line)) else {
            break;
        };
        let part = |name| found.name(name).map(|part| part.as_str());
        prefix = Prefix {
            host: prefix.host.or(part("host")),
            rank: prefix.rank.or(part("rank").and_then(|n| n.parse().ok())),
            time: part("time").or(prefix.time),
        };
        line = &line[found[0].len()..];
    }
    (prefix, line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_what_it_knows() {
        for (text, expected) in [
            ("", "- - -"),
            ("n1: ", "n1 - -"),
            (" 12: ", "- 12 -"),
            ("192.0.2.1: [3] ", "192.0.2.1 3 -"),
            ("[rank7]: ", "- 7 -"),
            ("[1,5]<stderr>:", "- 5 -"),
            ("[prterun-a-1@1,5][n1:77]<stdout>: ", "n1 5 -"),
            (
                "Tue Mar  5 10:18:50 2019[1,2]<stdout>:",
                "- 2 Tue Mar  5 10:18:50 2019",
            ),
            ("Dec 25 06:47:42 n1 job[1]: ", "n1 - Dec 25 06:47:42"),
            (
                "2026-12-25T06:47:42+0100 n1 kernel: ",
                "n1 - 2026-12-25T06:47:42+0100",
            ),
            (
                "Fri 2026-12-25 06:47:42 UTC n1 a[1]: ",
                "n1 - Fri 2026-12-25 06:47:42 UTC",
            ),
            ("1798181262.830152 n1 job[1]: ", "n1 - 1798181262.830152"),
            ("[   12.345678] n1 job[1]: ", "n1 - -"),
            ("n2: [   12.345678] ", "n2 - -"),
            ("0: [2026-12-25 06:47:42] ", "- 0 2026-12-25 06:47:42"),
        ] {
            let line = format!("{text}{{\"a\": 1}}");
            let (Prefix { host, rank, time }, rest) = split(&line);
            let rank = rank.map(|rank| rank.to_string());
            let found = [host, rank.as_deref(), time].map(|part| part.unwrap_or("-"));
            assert_eq!(
                (&*found.join(" "), rest),
                (expected, "{\"a\": 1}"),
                "{text}"
            );
        }
    }
}
