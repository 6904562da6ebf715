// SPDX-License-Identifier: GPL-2.0

//! Which events a reader wants.

use crate::{
    event::{Body, Kind},
    record::View,
};

const MAX_RANGES: usize = 6;

#[derive(Clone, Copy, Default)]
pub(crate) struct Query {
    /// Only what is later than this time.
    pub(crate) after: Option<u64>,
    /// Only what concerns these QPs, or a port or a device. Both ends of a range are in it.
    qps: [Option<(u32, u32)>; MAX_RANGES],
    /// At most so many of each CPU's posts and completions, the newest.
    pub(crate) work: Option<usize>,
    /// Whether times have nine decimals in place of six.
    pub(crate) nanoseconds: bool,
}

impl Query {
    /// Reads words such as `qp=17,20-29`, or gives [`None`] if one is wrong.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut query = Self::default();
        for word in text.split_ascii_whitespace() {
            match word.split_once('=')? {
                ("after", time) => query.after = Some(time.parse().ok()?),
                ("work", count) => query.work = Some(count.parse().ok()?),
                ("ns", flag @ ("0" | "1")) => query.nanoseconds = flag == "1",
                ("qp", list) => {
                    for range in list.split(',') {
                        let (first, last) = range.split_once('-').unwrap_or((range, range));
                        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
                        let free = query.qps.iter_mut().find(|range| range.is_none());
                        *free.filter(|_| first <= last)? = Some((first, last));
                    }
                }
                _ => return None,
            }
        }
        Some(query)
    }

    pub(crate) fn names_qps(&self) -> bool {
        matches!(self.qps, [Some(_), ..])
    }

    /// Whether it leaves nothing out.
    pub(crate) fn is_whole(&self) -> bool {
        self.after.is_none() && self.work.is_none() && !self.names_qps()
    }

    /// Whether a record is about what is asked for.
    #[inline]
    pub(crate) fn concerns(&self, words: &[u64]) -> bool {
        use Kind::*;

        let about = |mut record: View<'_>| match Kind::of(record.id)? {
            Unknown | QueueEvent | Registered | Deregistered => None,
            MadSent | MadReceived | MadTimedOut => None,
            PortEvent | GidAdded | GidRemoved | Mtu => Some(true),
            _ => {
                let number = Body::from_words(record.words()?).number;
                let mut ranges = self.qps.iter().map_while(|range| *range);
                Some(ranges.any(|(first, last)| (first..=last).contains(&number)))
            }
        };
        !self.names_qps() || View::new(words).and_then(about) == Some(true)
    }
}

/// Whether a record is a post or a completion.
pub(crate) fn is_work(words: &[u64]) -> bool {
    use Kind::*;

    matches!(
        View::new(words).and_then(|record| Kind::of(record.id)),
        Some(SendPosted | ReceivePosted | SendCompleted | ReceiveCompleted)
    )
}
