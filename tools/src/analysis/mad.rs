// SPDX-License-Identifier: GPL-2.0

//! The rates of MADs, and what the counts leave out.

use crate::model::mad::{Counts, Row, Sample, Writer};
use serde::Serialize;
use std::collections::HashMap;

/// A row or a writer; under `--watch`, with its rate.
#[derive(Serialize)]
pub struct Rated<'a, T, R> {
    #[serde(flatten)]
    pub totals: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_second: Option<R>,
}

pub type RatedRow<'a> = Rated<'a, Row, Counts<f64>>;
pub type RatedWriter<'a> = Rated<'a, Writer, f64>;

/// What has happened between two samples.
struct Span<'a> {
    /// `None` if the counts have started again meanwhile.
    before: Option<&'a Sample>,
    seconds: f64,
}

impl<'a> Span<'a> {
    fn new(before: &'a Sample, now: &Sample) -> Self {
        let start_ns = before.status.now_ns.max(now.status.since_ns);
        Self {
            before: Some(before).filter(|before| before.status.since_ns == now.status.since_ns),
            seconds: now.status.now_ns.saturating_sub(start_ns).max(1) as f64 / 1e9,
        }
    }

    fn rate(&self, before: u64, now: u64) -> f64 {
        now.checked_sub(before).unwrap_or(now) as f64 / self.seconds
    }
}

pub fn rows<'a>(now: &'a Sample, before: Option<&Sample>) -> Vec<RatedRow<'a>> {
    let span = before.map(|before| Span::new(before, now));
    // A device keeps this key when it is renamed.
    let key = |row: &Row| (row.added_ns, row.port, row.class);
    let earlier = span
        .iter()
        .flat_map(|span| span.before)
        .flat_map(|before| &before.rows);
    let earlier: HashMap<_, _> = earlier.map(|row| (key(row), row.counts)).collect();
    let rate = |span: &Span, row: &Row| {
        let old = earlier
            .get(&key(row))
            .copied()
            .unwrap_or_default()
            .into_array();
        let new = row.counts.into_array();
        Counts::from_array(std::array::from_fn(|i| span.rate(old[i], new[i])))
    };
    let rated = |row| Rated {
        totals: row,
        per_second: span.as_ref().map(|span| rate(span, row)),
    };
    now.rows.iter().map(rated).collect()
}

/// Returns the writers, the busiest first.
pub fn writers<'a>(
    now: &'a Sample,
    before: Option<&Sample>,
    by_name: bool,
) -> Vec<RatedWriter<'a>> {
    fn table(sample: &Sample, by_name: bool) -> &[Writer] {
        match by_name {
            true => &sample.commands,
            false => &sample.processes,
        }
    }
    let span = before.map(|before| Span::new(before, now));
    let rate = |span: &Span, new: &Writer| {
        // One that lost its place and came back has another `uncounted`.
        let same = |old: &&Writer| {
            (old.pid, old.start_ns, old.uncounted) == (new.pid, new.start_ns, new.uncounted)
                && (!by_name || old.comm == new.comm)
        };
        let old = span
            .before
            .and_then(|before| table(before, by_name).iter().find(same));
        span.rate(old.map_or(0, |old| old.writes), new.writes)
    };
    let rated = |writer| Rated {
        totals: writer,
        per_second: span.as_ref().map(|span| rate(span, writer)),
    };
    let mut writers: Vec<_> = table(now, by_name).iter().map(rated).collect();
    let speed = |writer: &RatedWriter| writer.per_second.unwrap_or_default();
    writers.sort_by(|a, b| speed(b).total_cmp(&speed(a)));
    writers
}

/// Something that the counts leave out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    /// The module was built without the MAD core's private headers.
    Core,
    Timeouts,
    Umad,
    MissedProbes(u64),
    /// Events on a port that has no counts.
    Unplaced(u64),
}

pub fn gaps(sample: &Sample) -> Vec<Gap> {
    let status = &sample.status;
    let gaps = [
        (!status.core).then_some(Gap::Core),
        (status.core && !status.timeouts).then_some(Gap::Timeouts),
        sample.umad_unseen().then_some(Gap::Umad),
        (status.missed != 0).then_some(Gap::MissedProbes(status.missed)),
        (status.unplaced != 0).then_some(Gap::Unplaced(status.unplaced)),
    ];
    gaps.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::mad::{parse, tests::SAMPLE};

    fn sample(now_s: u64, since_s: u64, device: &str, added_ns: u64, count: u64) -> Sample {
        parse(&format!(
            "madstat version=1 now_ns={now_s}000000000 since_ns={since_s}000000000 core=true \
             timeouts=true umad=true missed=0 unplaced=0 evicted=0\n\
             port device=\"{device}\" port=1 added_ns={added_ns}\n\
             class device=\"{device}\" port=1 class=7 umad_reads=0 umad_writes=0 received=0 \
             sent={count} timeouts=0\n\
             process pid=1 start_ns=1 comm=\"idle\" class=7 writes=1000 uncounted=0\n\
             process pid=2 start_ns={added_ns} comm=\"busy\" class=7 writes={count} uncounted=0\n"
        ))
        .unwrap()
    }

    #[test]
    fn rates_survive_renames_resets_and_new_devices() {
        let before = sample(10, 1, "a", 5, 100);
        let rate = |now| rows(&now, Some(&before))[0].per_second.unwrap().sent;
        assert_eq!(rate(sample(14, 1, "a", 5, 120)), 5.0);
        assert_eq!(rate(sample(14, 1, "renamed", 5, 120)), 5.0);
        assert_eq!(rate(sample(14, 12, "a", 5, 120)), 60.0);
        assert_eq!(rate(sample(14, 1, "a", 6, 120)), 30.0);
    }

    #[test]
    fn watched_writers_rank_by_rate_and_a_reused_pid_starts_again() {
        let before = sample(10, 1, "a", 5, 100);
        let top = |now| {
            let writers = writers(&now, Some(&before), false);
            (writers[0].totals.pid, writers[0].per_second)
        };
        assert_eq!(top(sample(14, 1, "a", 5, 120)), (Some(2), Some(5.0)));
        assert_eq!(top(sample(14, 1, "a", 6, 120)), (Some(2), Some(30.0)));
    }

    #[test]
    fn what_was_not_counted_is_a_gap() {
        let mut sample = parse(SAMPLE).unwrap();
        assert_eq!(gaps(&sample), []);
        (
            sample.status.timeouts,
            sample.status.umad,
            sample.status.missed,
        ) = (false, false, 3);
        assert_eq!(gaps(&sample), [Gap::Timeouts, Gap::MissedProbes(3)]);
        (sample.status.core, sample.umad_loaded) = (false, true);
        assert_eq!(gaps(&sample), [Gap::Core, Gap::Umad, Gap::MissedProbes(3)]);
    }
}
