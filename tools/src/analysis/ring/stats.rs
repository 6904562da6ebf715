// SPDX-License-Identifier: GPL-2.0

//! Exact statistics of times in whole microseconds.

use serde::Serialize;

/// The times from 2^(n-1) to 2^n - 1, or 0 alone.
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
    pub median_us: Option<u64>,
    pub mean_us: Option<u64>,
    pub p99_us: Option<u64>,
    pub min_us: Option<u64>,
    pub max_us: Option<u64>,
    sum_us: u128,
    /// From the lowest bucket in use to the highest.
    pub histogram: Vec<Bucket>,
}

/// Divides to the nearest whole number, with a half going up.
fn mean(sum: u128, count: usize) -> u64 {
    let count = count as u128;
    ((sum + count / 2) / count) as u64
}

fn bucket(time: u64) -> usize {
    (u64::BITS - time.leading_zeros()) as usize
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
            median_us: Some(median),
            mean_us: Some(mean(sum, count)),
            p99_us: Some(p99),
            min_us: Some(min),
            max_us: Some(max),
            sum_us: sum,
            histogram: histogram.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(mut times: Vec<u64>) -> [u64; 3] {
        let stats = Stats::of(&mut times);
        [stats.median_us, stats.mean_us, stats.p99_us].map(Option::unwrap)
    }

    #[test]
    fn a_half_goes_up_and_a_third_down() {
        assert_eq!(figures(vec![2, 1]), [2, 2, 2]);
        assert_eq!(figures(vec![1, 2, 1]), [1, 1, 2]);
        assert_eq!(figures((1..=200).rev().collect()), [101, 101, 198]);
    }

    #[test]
    fn the_largest_times_stay_exact() {
        let max = u64::MAX;
        assert_eq!(figures(vec![max, max - 2]), [max - 1, max - 1, max]);
        let stats = Stats::of(&mut [0, max]);
        let ends = [0, 1, 64].map(|at| (stats.histogram[at].from_us, stats.histogram[at].to_us));
        assert_eq!(ends, [(0, 0), (1, 1), (1 << 63, max)]);
    }
}
