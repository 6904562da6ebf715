// SPDX-License-Identifier: GPL-2.0

//! Pinging a list of hosts on behalf of another command.

use super::{connect, exchange, open, route::Route, Args, Outcome, Summary, Times};
use anyhow::Result;
use std::{thread, time::Duration};

/// What came of pinging one target.
pub struct Finding {
    pub target: String,
    pub sent: u32,
    pub received: u32,
    pub rtt_us: Option<Times>,
    /// The error says why the target could not be tried at all.
    pub outcome: Result<Outcome, String>,
}

fn probe(target: &str, count: u32, wait: Duration) -> Result<Summary> {
    let args = Args {
        count,
        interval: Duration::from_millis(20),
        wait,
        device: None,
        source: None,
        ipv4: false,
        ipv6: false,
        tclass: 0,
        target: target.into(),
    };
    let route = Route::find(&args)?;
    let mut endpoint = open(&route)?;
    if !connect(&mut endpoint, &route, 0)? {
        return Ok(Summary {
            outcome: Outcome::NoNeighbour,
            ..Summary::default()
        });
    }
    let (signals, _never) = std::os::unix::net::UnixStream::pair()?;
    exchange(&args, route.destination, endpoint, &signals, |_| Ok(()))
}

/// Sends `count` requests to each target, all at once, and waits `timeout` for each reply.
///
/// The findings are in the order of the targets. It prints nothing and leaves signals alone.
pub fn survey(targets: &[String], count: u32, timeout: Duration) -> Vec<Finding> {
    let find = |target: &String| {
        let result = probe(target, count, timeout).map_err(|error| format!("{error:#}"));
        let outcome = result.as_ref().map(|s| s.outcome).map_err(Clone::clone);
        let summary = result.unwrap_or_default();
        Finding {
            target: target.clone(),
            sent: summary.sent,
            received: summary.received,
            rtt_us: summary.rtt_us,
            outcome,
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = targets.iter().map(|t| scope.spawn(|| find(t))).collect();
        threads.into_iter().flat_map(|t| t.join()).collect()
    })
}
