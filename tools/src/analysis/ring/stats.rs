// SPDX-License-Identifier: GPL-2.0

//! Exact statistics of times in nanoseconds.

use crate::model::ring::Micros;
use serde::Serialize;

/// The times whose whole microseconds are from 2^(n-1) to 2^n - 1, or 0 alone.
#[derive(Serialize)]
pub struct Bucket {
    pub from_us: u64,
    pub to_us: u64,
    pub count: u64,
}

/// The figures are `None` if there are no times.
#[derive(Default, Serialize)]
pub struct Stats {
    pub count: u64,
    pub median_us: Option<Micros>,
    pub mean_us: Option<Micros>,
    pub p99_us: Option<Micros>,
    pub min_us: Option<Micros>,
    pub max_us: Option<Micros>,
    sum_us: Micros,
    /// From the lowest bucket in use to the highest.
    pub histogram: Vec<Bucket>,
}

/// Divides to the nearest nanosecond, with a half going up.
fn mean(sum: u128, count: usize) -> u64 {
    let count = count as u128;
    ((sum + count / 2) / count) as u64
}

fn bucket(time: u64) -> usize {
    (u64::BITS - (time / 1000).leading_zeros()) as usize
}

impl Stats {
    /// Takes linear time, and leaves `times` in another order.
    pub fn of(times: &mut [u64]) -> Self {
        let count = times.len();
        if count == 0 {
            return Self::default();
        }
        let (mut min, mut max, mut sum, mut counts) = (u64::MAX, 0, 0, [0; 65]);
        for &time in &*times {
            (min, max, sum) = (min.min(time), max.max(time), sum + u128::from(time));
            counts[bucket(time)] += 1;
        }

        let (middle, rank) = (count / 2, (count * 99).div_ceil(100) - 1);
        let (lower, &mut upper, _) = times.select_nth_unstable(middle);
        let median = match lower.iter().max() {
            Some(&lower) if count % 2 == 0 => mean(u128::from(lower) + u128::from(upper), 2),
            _ => upper,
        };
        let p99 = *times[middle..].select_nth_unstable(rank - middle).1;

        let histogram = (bucket(min)..=bucket(max)).map(|bits| Bucket {
            from_us: (1_u128 << bits >> 1) as u64,
            to_us: ((1_u128 << bits) - 1) as u64,
            count: counts[bits],
        });
        Self {
            count: count as u64,
            median_us: Some(median.into()),
            mean_us: Some(mean(sum, count).into()),
            p99_us: Some(p99.into()),
            min_us: Some(min.into()),
            max_us: Some(max.into()),
            sum_us: Micros(sum),
            histogram: histogram.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(mut times: Vec<u64>) -> [String; 3] {
        let stats = Stats::of(&mut times);
        [stats.median_us, stats.mean_us, stats.p99_us].map(|us| us.unwrap().to_string())
    }

    #[test]
    fn fractions_are_kept_to_the_nanosecond() {
        assert_eq!(figures(vec![2000, 1000]), ["1.5", "1.5", "2"]);
        assert_eq!(figures(vec![1000, 2000, 2000]), ["2", "1.667", "2"]);
        assert_eq!(figures(vec![50, 1]), ["0.026", "0.026", "0.05"]);
    }

    #[test]
    fn the_largest_times_stay_exact() {
        let max = u64::MAX;
        assert_eq!(figures(vec![max, max - 2])[1], "18446744073709551.614");
        let stats = Stats::of(&mut [999, max]);
        let ends = [0, 1, 55].map(|at| (stats.histogram[at].from_us, stats.histogram[at].to_us));
        assert_eq!(ends, [(0, 0), (1, 1), (1 << 54, (1 << 55) - 1)]);
    }
}
