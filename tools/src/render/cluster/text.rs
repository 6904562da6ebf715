// SPDX-License-Identifier: GPL-2.0

//! The explanation as text. Any string in it may come from a bundle, so every line is escaped here.

use super::{
    document::{End, Finding, Host},
    finding::finding,
    hosts::host,
    names::Names,
};
use crate::{
    analysis::cluster::{Certainty, Explanation, First},
    render::{
        bundle::gap_line,
        terminal,
        words::{count, optional},
    },
};
use std::{
    collections::BTreeMap,
    io::{self, Write},
};

/// Without `--all`, so many findings are shown, and so many gaps of each host.
const SHOWN: usize = 20;

struct Page<'a, W>(&'a mut W);

impl<W: Write> Page<'_, W> {
    fn say(&mut self, line: impl AsRef<str>) -> io::Result<()> {
        terminal::say(self.0, line.as_ref())
    }

    /// Writes lines under a label, which only the first one bears.
    fn part(&mut self, label: &str, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        (labels.zip(lines)).try_for_each(|(label, line)| self.say(format!("   {label:<10} {line}")))
    }

    fn finding(&mut self, number: usize, finding: &Finding) -> io::Result<()> {
        self.say("")?;
        let place = [finding.host, finding.device].join(" ");
        self.say(format!(
            "{number}. {} {}{}: {}{}",
            finding.time,
            place.trim_end(),
            optional(" QP ", finding.qpn, ""),
            finding.cause,
            optional(
                ", ",
                Some(finding.count).filter(|&count| count > 1),
                " times"
            ),
        ))?;
        self.say(format!("   {}", finding.explanation))?;

        let details = &finding.details;
        let causes = details.root_causes.iter().map(|remark| remark.text.clone());
        self.part("Cause", causes)?;
        let own = details.ends.first();
        self.part("Owner", own.and_then(|end| end.owner.clone()))?;
        if let Some(end) = details.ends.get(1) {
            self.part("Other end", [heading(end), end.explanation.clone()])?;
        }
        let order = details.order.as_ref();
        self.part(
            "Order",
            order.map(|o| format!("{}: {}", o.certainty, o.text)),
        )?;
        self.part(
            "Disagree",
            details
                .disagreements
                .iter()
                .map(|remark| remark.text.clone()),
        )?;
        let suggestions = details.suggestions.iter().flat_map(|remark| {
            let command = remark.host.zip(remark.command.as_ref());
            let command = command.map(|(host, command)| format!("  On {host}, run: {command}"));
            [remark.text.clone()].into_iter().chain(command)
        });
        self.part("Suspected", suggestions)?;
        self.part("Next", details.next.iter().cloned())?;

        let width = finding.timeline.iter().map(|line| line.host.len()).max();
        let lines = finding.timeline.iter().map(|line| {
            let time = line.time.split_once('T').map_or("", |(_, time)| time);
            format!(
                "{time} {:<1$} {2}",
                line.host,
                width.unwrap_or(0),
                line.message
            )
        });
        self.part("Timeline", lines)
    }

    fn host(&mut self, host: &Host, limit: usize) -> io::Result<()> {
        let kernel = optional(", Linux ", host.kernel, "");
        let files = host.files.join(", ");
        self.say(format!(
            "{}{kernel}, at {} by its own clock: {files}",
            host.host, host.time
        ))?;
        let clock = host.clock.as_ref().map(|clock| {
            format!(
                "{}: from {:+.3} s to {:+.3} s against {}, whose time is shown above",
                clock.certainty,
                clock.low_ms / 1e3,
                clock.high_ms / 1e3,
                clock.reference,
            )
        });
        self.part("Clock", clock)?;
        let gaps = host.gaps.iter().copied().map(gap_line);
        let gaps: Vec<_> = host.losses.iter().cloned().chain(gaps).collect();
        for (label, lines) in [("Noted", &host.notes), ("Missing", &gaps)] {
            let more = lines.len().checked_sub(limit).filter(|&more| more != 0);
            let more = more.map(|more| format!("and {more} more: --all shows them"));
            self.part(label, lines.iter().take(limit).cloned().chain(more))?;
        }
        Ok(())
    }
}

fn heading(end: &End) -> String {
    let doubt = end.in_doubt.then_some("");
    let parts = [
        optional("", end.host, " "),
        optional("", end.device, " "),
        optional("QP ", end.qpn, " "),
        optional("at ", end.address.as_ref(), " "),
        optional("of ", end.owner.as_ref(), " "),
    ];
    let doubt = optional(" (most likely this QP)", doubt, "");
    format!("{}{doubt}: {}", parts.concat().trim_end(), end.state)
}

fn headline(explanation: &Explanation) -> String {
    let Some(First { certainty, rivals }) = &explanation.first else {
        return match explanation.was_recording() {
            true => "No failure is on record.".into(),
            false => {
                "Nothing was recording, so this is no all-clear: run modprobe ib_qpsnap.".into()
            }
        };
    };
    let total = explanation.findings.len() as u64;
    let findings = count(total, "finding");
    match certainty {
        _ if total == 1 => format!("{findings}."),
        Certainty::Certain => format!("{findings}, the earliest first."),
        Certainty::Likely => format!("{findings}, most likely the earliest first."),
        Certainty::Unknown => format!(
            "{findings}, in the order of their times; but those are not exact, and {rivals} of the \
             others may have come before the first."
        ),
    }
}

pub fn text(out: &mut impl Write, explanation: &Explanation, all: bool) -> io::Result<()> {
    let (mut page, limit) = (Page(out), if all { usize::MAX } else { SHOWN });
    let names = Names::new(explanation);
    page.say(headline(explanation))?;
    for (number, one) in (1..).zip(explanation.findings.iter().take(limit)) {
        page.finding(number, &finding(&names, one))?;
    }
    let mut causes = BTreeMap::<String, u64>::new();
    for finding in explanation.findings.iter().skip(limit) {
        *causes.entry(finding.cause().to_string()).or_default() += 1;
    }
    if !causes.is_empty() {
        page.say("")?;
        page.say("The later findings, which --all shows:")?;
    }
    for (cause, count) in causes {
        page.say(format!("{count:>8} {cause}"))?;
    }
    page.say("")?;
    (explanation.hosts.iter()).try_for_each(|one| page.host(&host(&names, one), limit))
}
