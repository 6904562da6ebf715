// SPDX-License-Identifier: GPL-2.0

//! Pinging a list of hosts on behalf of another command.

use super::{
    probe::{self, Report},
    route::Wish,
    session::{Plan, Stop},
    wire, Outcome, Times,
};
use std::time::Duration;

/// What came of pinging one target.
pub struct Finding {
    pub target: String,
    pub sent: u32,
    pub received: u32,
    pub rtt_us: Option<Times>,
    /// The error says why the target could not be tried at all.
    pub outcome: Result<Outcome, String>,
}

impl From<Report> for Finding {
    fn from(report: Report) -> Self {
        let summary = report.summary;
        Self {
            target: report.target,
            // Neither is more than the count.
            sent: summary.sent as u32,
            received: summary.received as u32,
            rtt_us: summary.rtt_us,
            outcome: match summary.outcome {
                Outcome::Error => Err(report.explanation.unwrap_or_default()),
                outcome => Ok(outcome),
            },
        }
    }
}

/// Sends `count` requests to each target, many at once, and waits `timeout` for each reply.
///
/// The findings are in the order of the targets. It prints nothing and leaves signals alone.
pub fn survey(targets: &[String], count: u32, timeout: Duration) -> Vec<Finding> {
    let plan = Plan {
        count: Some(count.into()),
        interval: Duration::from_millis(20),
        wait: timeout,
        deadline: None,
        flood: false,
        oui: wire::OPENIB,
        sweep: false,
    };
    let reports = match Stop::never() {
        Ok(stop) => probe::all(targets, &Wish::default(), &plan, &stop),
        Err(error) => Vec::from_iter(
            targets
                .iter()
                .map(|t| Report::failed(t, &plan, error.to_string())),
        ),
    };
    reports.into_iter().map(Finding::from).collect()
}
