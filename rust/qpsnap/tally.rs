// SPDX-License-Identifier: GPL-2.0

//! Losses, counted for each job.

use crate::{account::Level, snapshot::Profile};
use kernel::{alloc::Flags, prelude::*, sync::Arc};

/// The device's own counts go on past this.
const MAX_JOBS: usize = 32;

/// For each job, the last queue pair that lost a record and the count. In the order of accounts.
#[derive(Default)]
pub(crate) struct Tally(KVec<(Arc<Profile>, u64)>);

impl Tally {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Arc<Profile>, u64)> {
        self.0.iter()
    }

    /// Adds to a job's count, if there is memory for it.
    pub(crate) fn add(&mut self, profile: &Arc<Profile>, count: u64, flags: Flags) {
        let account = profile.account;
        let mut jobs = self.0.iter_mut();
        if let Some(job) = jobs.find(|job| job.0.account.shares(account, Level::Job)) {
            *job = (profile.clone(), job.1.saturating_add(count));
            return;
        }
        if self.0.len() >= MAX_JOBS {
            self.make_room();
        }
        let index = self.0.partition_point(|job| job.0.account < account);
        if self.0.reserve(1, flags).is_ok() {
            let _ = self
                .0
                .insert_within_capacity(index, (profile.clone(), count));
        }
    }

    /// Forgets the least count of the user with the most jobs.
    fn make_room(&mut self) {
        let users = (self.0).chunk_by(|a, b| a.0.account.shares(b.0.account, Level::User));
        let jobs = users.max_by_key(|jobs| jobs.len()).unwrap_or_default();
        let least = jobs.iter().min_by_key(|job| job.1).map(|job| job.0.account);
        self.0.retain(|job| Some(job.0.account) != least);
    }
}
