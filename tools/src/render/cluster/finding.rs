// SPDX-License-Identifier: GPL-2.0

//! A finding of any kind, in words.

use super::{
    connection, document, ends, events, incidents,
    names::{time, Names},
};
use crate::{
    analysis::cluster::{Finding, Kind, TimedEntry},
    model::job::Job,
    render::words::optional,
};

fn line<'a>(names: &'a Names, timed: &TimedEntry) -> document::Line<'a> {
    let entry = timed.entry;
    let qp = optional("qp ", entry.qpn(), " ");
    let message = format!("{} {qp}{}", entry.device, entry.text);
    document::Line {
        time: time(timed.time),
        host: names.host(timed.host),
        message: message.trim_start().into(),
    }
}

pub fn finding<'a>(names: &'a Names, finding: &'a Finding) -> document::Finding<'a> {
    let (explanation, details) = match &finding.kind {
        Kind::Connection(one) => (
            ends::condition(&one.ours.condition),
            connection::details(names, one),
        ),
        Kind::Incident(one) => (incidents::explanation(one), incidents::details(one)),
        Kind::Refusal(one) => events::refused(names, one),
        Kind::Exit(one) => events::departure(names, one),
        Kind::Stopped(one) => events::stopped(one),
        Kind::Counters(one) => events::loss(finding.host, one),
        Kind::MadTimeout(one) => events::timeout(one),
    };
    document::Finding {
        time: time(finding.time),
        host: names.host(finding.host),
        device: finding.device,
        qpn: finding.qpn,
        cause: finding.cause().to_string(),
        explanation,
        count: finding.count,
        job: finding.cgroups().find_map(Job::of_cgroup),
        details,
        timeline: (finding.timeline.iter())
            .map(|timed| line(names, timed))
            .collect(),
    }
}
