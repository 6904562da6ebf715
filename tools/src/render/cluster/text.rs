// SPDX-License-Identifier: GPL-2.0

//! The explanation as text. Any string in it may come from a bundle, so every line is escaped here.

use super::{
    document::{End, Finding, Host, Verdict},
    finding::finding,
    hosts::host,
    names::Names,
    overview,
    verdict::verdict,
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
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

/// Without `--all` the text has at most so many lines, of which the hosts may take so many.
const MAX_LINES: usize = 100;
const HOST_LINES: usize = 24;
/// They leave so many to the findings.
const FINDING_LINES: usize = 40;
/// It has so many verdicts, and so many lines in each list.
const VERDICTS: usize = 3;
const LISTED: usize = 6;
/// Up to so many findings are shown one after the other. Of more, one stands for each verdict.
const FEW: usize = 20;

#[derive(Default)]
struct Page(Vec<String>);

/// Keeps the first lines, and counts the rest.
fn at_most(limit: usize, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    if lines.len() > limit {
        let more = lines.split_off(limit - 1).len();
        lines.push(format!("and {more} more: --all shows them"));
    }
    lines
}

impl Page {
    fn say(&mut self, line: impl Into<String>) {
        self.0.push(line.into());
    }

    /// Writes lines under a label, which only the first one bears.
    fn part(&mut self, label: &str, lines: impl IntoIterator<Item = String>) {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        (labels.zip(lines)).for_each(|(label, line)| self.say(format!("   {label:<10} {line}")));
    }

    fn grounds(&mut self, verdict: Verdict, limit: usize) {
        let confidence = [verdict.confidence.into()];
        self.part("Confidence", confidence);
        self.part("Evidence", verdict.evidence);
        let doubts = verdict.doubts.into_iter().map(Into::into);
        self.part("In doubt", at_most(limit / 2, doubts));
        self.part("Next", at_most(limit / 2, verdict.next));
        let groups = verdict.followers.into_iter().map(|group| group.text);
        self.part("Followed", at_most(limit, groups));
    }

    fn finding(&mut self, number: usize, finding: &Finding) {
        self.say("");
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
        ));
        self.say(format!("   {}", finding.explanation));

        let details = &finding.details;
        let causes = details.root_causes.iter().map(|remark| remark.text.clone());
        self.part("Cause", causes);
        let own = details.ends.first();
        self.part("Owner", own.and_then(|end| end.owner.clone()));
        if let Some(end) = details.ends.get(1) {
            self.part("Other end", [heading(end), end.explanation.clone()]);
        }
        let order = details.order.as_ref();
        self.part(
            "Order",
            order.map(|o| format!("{}: {}", o.certainty, o.text)),
        );
        self.part(
            "Disagree",
            details
                .disagreements
                .iter()
                .map(|remark| remark.text.clone()),
        );
        let suggestions = details.suggestions.iter().flat_map(|remark| {
            let command = remark.host.zip(remark.command.as_ref());
            let command = command.map(|(host, command)| format!("  On {host}, run: {command}"));
            [remark.text.clone()].into_iter().chain(command)
        });
        self.part("Suspected", suggestions);
        self.part("Next", details.next.iter().cloned());
    }

    fn timeline(&mut self, finding: &Finding) {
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
        self.part("Timeline", lines);
    }

    fn host(&mut self, host: &Host, limit: usize) {
        let kernel = optional(", Linux ", host.kernel, "");
        let files = host.files.join(", ");
        self.say(format!(
            "{}{kernel}, at {} by its own clock: {files}",
            host.host, host.time
        ));
        let clock = host.clock.as_ref().map(|clock| {
            format!(
                "{}: from {:+.3} s to {:+.3} s against {}, whose time is shown above",
                clock.certainty,
                clock.low_ms / 1e3,
                clock.high_ms / 1e3,
                clock.reference,
            )
        });
        self.part("Clock", clock);
        self.part(
            "Missing",
            host.only_logged
                .then(|| "a bundle: only logs tell of it".into()),
        );
        let gaps = host.gaps.iter().copied().map(gap_line);
        let gaps: Vec<_> = host.losses.iter().cloned().chain(gaps).collect();
        for (label, lines) in [("Noted", &host.notes), ("Missing", &gaps)] {
            self.part(label, at_most(limit, lines.iter().cloned()));
        }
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

/// Returns the lines of a whole finding, which are not yet escaped.
pub fn evidence(number: usize, finding: &Finding) -> Vec<String> {
    let mut page = Page::default();
    page.finding(number, finding);
    page.timeline(finding);
    page.0
}

pub fn headline(explanation: &Explanation) -> String {
    let Some(First { certainty, rivals }) = &explanation.first else {
        return match explanation.was_recording() {
            true => "No failure is on record.".into(),
            false => {
                "There is no recording, so this is no all-clear: run modprobe ib_qpsnap.".into()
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

fn verdicts(names: &Names, explanation: &Explanation, all: bool) -> Page {
    let (shown, listed) = match all {
        true => (usize::MAX, usize::MAX),
        false => (VERDICTS, LISTED),
    };
    let (mut page, mut brief) = (Page::default(), Vec::new());
    for (index, one) in explanation.verdicts.iter().take(shown).enumerate() {
        let words = verdict(names, explanation, one);
        let line = match (index, one.alternative) {
            (0, _) => words.text.clone(),
            (_, true) => format!("Or: {}", words.text),
            (_, false) => format!("Also: {}", words.text),
        };
        // A few findings say the rest themselves, and the first of them must be on the screen.
        if index != 0 && !all && (one.alternative || explanation.findings.len() <= FEW) {
            brief.push(line);
            continue;
        }
        page.0.append(&mut brief);
        page.0.extend((index != 0).then(String::new));
        page.say(line);
        page.grounds(words, listed);
    }
    page.0.append(&mut brief);
    if let Some(more @ 1..) = explanation.verdicts.len().checked_sub(shown) {
        let more = count(more as u64, "more verdict");
        page.say(format!("And {more}, which --all shows."));
    }
    page.0.extend((!page.0.is_empty()).then(String::new));
    page
}

/// Returns the indices of the findings that are most worth showing, the best first.
fn worth_showing(explanation: &Explanation) -> Vec<usize> {
    let total = explanation.findings.len();
    let telling = (explanation.verdicts.iter().take(FEW)).map(|verdict| verdict.findings[0]);
    let earliest = (total <= FEW || explanation.hosts.len() == 1).then_some(0..total.min(1));
    let rest = (total <= FEW).then_some(0..total);
    let all = (earliest.into_iter().flatten()).chain(telling);
    let mut seen = BTreeSet::new();
    (all.chain(rest.into_iter().flatten()))
        .filter(|&index| seen.insert(index))
        .collect()
}

/// Shows as many findings as there is room for, with timelines in the room that is left.
fn some_findings(names: &Names, explanation: &Explanation, room: usize) -> Page {
    let (mut room, mut chosen) = (room.saturating_sub(LISTED + 2), Vec::new());
    for index in worth_showing(explanation) {
        let (words, mut page) = (
            finding(names, &explanation.findings[index]),
            Page::default(),
        );
        page.finding(index + 1, &words);
        if chosen.is_empty() {
            page.timeline(&words);
            page.0.truncate(room);
        }
        if let Some(left) = room.checked_sub(page.0.len()) {
            room = left;
            chosen.push((index, page, words));
        }
    }
    for (_, page, words) in chosen.iter_mut().skip(1) {
        if let Some(left) = room.checked_sub(words.timeline.len()) {
            room = left;
            page.timeline(words);
        }
    }
    let mut shown = BTreeMap::from_iter(chosen.into_iter().map(|(index, page, _)| (index, page)));

    let mut causes = BTreeMap::<String, u64>::new();
    for (index, finding) in explanation.findings.iter().enumerate() {
        if !shown.contains_key(&index) {
            *causes.entry(finding.cause().to_string()).or_default() += 1;
        }
    }
    let mut page = Page(
        shown
            .values_mut()
            .flat_map(|page| page.0.drain(..))
            .collect(),
    );
    if !causes.is_empty() {
        page.say("");
        page.say("The other findings, which --all shows:");
    }
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|(_, count)| Reverse(*count));
    let lines = (causes.iter()).map(|(cause, count)| format!("{count:>8} {cause}"));
    page.0.extend(at_most(LISTED, lines));
    page
}

/// Shows each host if they are few, and else only what stands out.
fn some_hosts(names: &Names, explanation: &Explanation, room: usize) -> Page {
    let mut page = Page::default();
    for one in explanation.hosts.iter().take(room + 1) {
        page.host(&host(names, one), LISTED);
    }
    match page.0.len() <= room {
        true => page,
        false => Page(overview::hosts(names, explanation)),
    }
}

pub fn text(out: &mut impl Write, explanation: &Explanation, all: bool) -> io::Result<()> {
    let names = Names::new(explanation);
    let mut write = |page: Page| (page.0.iter()).try_for_each(|line| terminal::say(out, line));
    let mut top = verdicts(&names, explanation, all);
    top.say(headline(explanation));
    if !all {
        let room = (MAX_LINES - FINDING_LINES).saturating_sub(top.0.len());
        let hosts = some_hosts(&names, explanation, room.min(HOST_LINES));
        let room = MAX_LINES.saturating_sub(top.0.len() + 1 + hosts.0.len());
        let mut findings = some_findings(&names, explanation, room);
        findings.say("");
        return [top, findings, hosts].into_iter().try_for_each(write);
    }
    write(top)?;
    for (number, one) in (1..).zip(&explanation.findings) {
        write(Page(evidence(number, &finding(&names, one))))?;
    }
    let mut page = Page(vec![String::new()]);
    for one in &explanation.hosts {
        page.host(&host(&names, one), usize::MAX);
    }
    write(page)
}
