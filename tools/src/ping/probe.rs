// SPDX-License-Identifier: GPL-2.0

//! Probing targets, and what comes of it.

use super::{
    like::Likeness,
    link::{self, Link, Unreachable},
    route::{Flow, Route, Wish},
    session::{self, Plan, Show, Stop},
    sweep::{self, Sizes},
    tally::Summary,
    Outcome,
};
use anyhow::{Error, Result};
use serde::Serialize;
use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

/// How many targets are probed at a time. Each locks about 200 KiB of memory.
const AT_ONCE: usize = 32;

/// What is null was not found out.
#[derive(Default, Serialize)]
pub struct Report {
    pub target: String,
    pub address: Option<String>,
    pub source: Option<String>,
    pub device: Option<String>,
    pub port: Option<u8>,
    pub gid_index: Option<u8>,
    pub lid: Option<u16>,
    #[serde(flatten)]
    pub flow: Flow,
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub sizes: Option<Sizes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub like: Option<Likeness>,
    pub explanation: Option<String>,
}

/// Says why no reply was received, and what to do about it.
pub fn explain(summary: &Summary, route: &Route) -> Option<String> {
    let host = &route.destination;
    Some(match summary.outcome {
        Outcome::Silence if summary.late > 0 => {
            format!("{host} replied too late: wait longer with -W")
        }
        Outcome::Silence if route.lid.is_some() => {
            format!("no reply from {host}: check its port with ibstat, and the way with ibtracert")
        }
        Outcome::Silence => format!(
            "no reply from {host}: check that it has a RoCE v2 device on that address, \
             and that the path passes UDP port 4791 both ways"
        ),
        Outcome::NoPingd => format!(
            "{host} is alive, but ib_pingd is not loaded there, or serves another OUI: \
             run modprobe ib_pingd on it"
        ),
        Outcome::Refused => format!(
            "{host} is alive, but refused with MAD status {:#06x}",
            summary.mad_status?
        ),
        _ => return None,
    })
}

impl Report {
    pub fn new(target: &str, flow: Flow, plan: &Plan) -> Self {
        Self {
            target: target.into(),
            flow,
            sizes: plan.sweep.then(Sizes::default),
            ..Self::default()
        }
    }

    pub fn failed(target: &str, plan: &Plan, why: String) -> Self {
        let mut report = Self::new(target, Flow::default(), plan);
        (report.summary.outcome, report.explanation) = (Outcome::Error, Some(why));
        report
    }

    /// Takes in an error that is a finding about the path, and passes on any other.
    pub fn absorb(&mut self, error: Error) -> Result<()> {
        let Unreachable { outcome, why } = error.downcast()?;
        (self.summary.outcome, self.explanation) = (outcome, Some(why));
        Ok(())
    }

    /// Pings along `route`. Returns the link if the peer has replied.
    pub fn ping(
        &mut self,
        route: &Route,
        plan: &Plan,
        stop: &Stop,
        show: &mut Show,
    ) -> Result<Option<Box<dyn Link>>> {
        (self.address, self.source) = (Some(route.destination.clone()), Some(route.source.clone()));
        (self.device, self.port) = (Some(route.device.clone()), Some(route.port));
        (self.gid_index, self.lid) = (route.global.map(|(index, _)| index), route.lid);
        self.flow = route.flow;

        let mut link = link::for_mads(route, plan.wait)?;
        let show = |event| show(&route.destination, event);
        self.summary = session::exchange(&mut *link, plan, stop, show)?;
        self.explanation = explain(&self.summary, route);
        Ok((self.summary.outcome == Outcome::Replied).then_some(link))
    }

    pub fn add_sizes(&mut self, sizes: Sizes, route: &Route) {
        if sizes.lost_on.is_some() {
            self.summary.outcome = Outcome::SizeLimited;
        }
        self.explanation = sizes.explain(&route.destination);
        self.sizes = Some(sizes);
    }
}

pub fn target(
    name: &str,
    wish: &Wish,
    plan: &Plan,
    stop: &Stop,
    show: &mut Show,
) -> Result<Report> {
    let mut report = Report::new(name, wish.flow, plan);
    let result = Route::find(name, wish, stop).and_then(|route| {
        if let Some(mut link) = report
            .ping(&route, plan, stop, show)?
            .filter(|_| plan.sweep)
        {
            report.add_sizes(sweep::run(&mut *link, &route, None, plan, stop)?, &route);
        }
        Ok(())
    });
    result.or_else(|error| report.absorb(error))?;
    Ok(report)
}

/// Returns the reports in the order of the targets, less those that a stop came before.
pub fn all(names: &[String], wish: &Wish, plan: &Plan, stop: &Stop) -> Vec<Report> {
    let one = |name: &str| {
        let report = target(name, wish, plan, stop, &mut |_, _| Ok(()));
        report.unwrap_or_else(|error| Report::failed(name, plan, format!("{error:#}")))
    };
    let next = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        while !stop.is_asked() {
            let index = next.fetch_add(1, Relaxed);
            let Some(name) = names.get(index) else { break };
            done.push((index, one(name)));
        }
        done
    };
    let mut reports = thread::scope(|scope| {
        // With fewer threads than were asked for, it only takes longer.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..names.len().min(AT_ONCE)).map_while(spawn).collect();
        let mut reports = work();
        for other in others {
            reports.extend(
                other
                    .join()
                    .unwrap_or_else(|p| std::panic::resume_unwind(p)),
            );
        }
        reports
    });
    reports.sort_by_key(|&(index, _)| index);
    reports.into_iter().map(|(_, report)| report).collect()
}
