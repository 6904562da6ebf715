// SPDX-License-Identifier: GPL-2.0

//! Which findings are wanted: those of one job, or of one time.

use super::finding::Finding;
use crate::model::{
    cluster::{Host, Ns, Span, SECOND},
    job::Job,
};

/// A pause this long between findings parts one failure from the next.
const QUIET: Ns = 600 * SECOND;
/// How long before a job's first trace and after its last a finding of its host may be of that job.
const MARGIN: Ns = 60 * SECOND;

#[derive(Clone, Copy, Default)]
pub enum Period {
    #[default]
    All,
    /// From this time on the wall clock.
    Since(Ns),
    /// The findings after the last long pause, and those that still last.
    Latest,
}

#[derive(Default)]
pub struct Selection {
    /// If this is `None`, a bundle that was made for a job still selects that.
    pub job: Option<String>,
    pub period: Period,
}

/// Returns from when to when a job has left traces on a host.
fn presence(host: &Host, id: &str) -> Option<Span> {
    let of_job = |cgroup: &Option<String>| Job::includes(id, cgroup.as_deref());
    let records = host.lives.iter().filter_map(|life| life.facts());
    let records = records.filter(|facts| of_job(&facts.owner.cgroup));
    let mut times =
        Vec::from_iter(records.flat_map(|f| f.owner.created_ns.into_iter().chain([f.time_ns])));
    if let Some(history) = host.history() {
        let refusals = history
            .refusals
            .iter()
            .filter(|one| of_job(&one.process.cgroup));
        times.extend(refusals.flat_map(|one| [one.time_ns, one.last_ns]));
        let exits = history
            .exits
            .iter()
            .filter(|one| of_job(&one.process.cgroup));
        times.extend(exits.flat_map(|one| [one.start_ns, one.ended.time_ns]));
        let owners = history
            .owners
            .iter()
            .filter(|one| of_job(&one.process.cgroup));
        let now_ns = history.status.as_ref().map(|status| status.time_ns);
        times.extend(owners.flat_map(|one| [one.start_ns, now_ns]).flatten());
    }
    let (low, high) = (times.iter().min()?, times.iter().max()?);
    let (low, high) = (host.time(*low), host.time(*high));
    Some(Span { low, high }.widened(MARGIN))
}

impl Selection {
    fn job<'a>(&'a self, host: &'a Host) -> Option<&'a str> {
        let marked = || host.latest.as_ref()?.manifest.job.as_deref();
        self.job.as_deref().or_else(marked)
    }

    /// Keeps those that are wanted, of findings in the order of time. Returns how many others were
    /// left out for being older.
    pub(super) fn apply(&self, hosts: &[Host], findings: &mut Vec<Finding>) -> usize {
        let spans = Vec::from_iter(hosts.iter().map(|host| presence(host, self.job(host)?)));
        findings.retain(|finding| {
            // A log names no cgroup, and is of whichever job the user took it from.
            let is_logged = finding.host.is_only_logged() || finding.only_logged().is_some();
            let Some(id) = self.job(finding.host).filter(|_| !is_logged) else {
                return true;
            };
            let mut cgroups = finding.cgroups().peekable();
            // A link, a counter or the kernel's own QP is of whichever job ran at the time.
            match cgroups.peek() {
                Some(_) => cgroups.any(|cgroup| Job::includes(id, Some(cgroup))),
                None => {
                    spans[finding.host.id].is_some_and(|span| span.within(finding.span()).is_some())
                }
            }
        });

        let total = findings.len();
        let since = match self.period {
            Period::All => return 0,
            Period::Since(time) => time,
            Period::Latest => {
                let mut pauses = findings.windows(2).rev();
                let pause = pauses.find(|pair| pair[1].time - pair[0].time > QUIET);
                pause.map_or(Ns::MIN, |pair| pair[1].time)
            }
        };
        findings
            .retain(|finding| finding.time + (finding.span().high - finding.when.high) >= since);
        total - findings.len()
    }
}
