// SPDX-License-Identifier: GPL-2.0

//! Whom a record is charged to.
//!
//! A process can make more processes, and a user may be able to make more cgroups. So room is shared
//! among users first, and what either gains by that comes out of its own share. Names play no part.

use rdma::owner::Owner;

/// FNV-1a. Making two cgroups' collide gains nothing, as only one user's are compared.
pub(crate) fn fnv(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    Process,
    /// The processes of one user in one cgroup, or a kernel module.
    Job,
    /// A user, or the kernel.
    User,
}

impl Level {
    pub(crate) const NARROWEST_FIRST: [Self; 3] = [Self::Process, Self::Job, Self::User];
}

/// Its order keeps each user's together, and each job's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Account {
    /// `None` for the kernel.
    user: Option<u32>,
    job: u64,
    pid: i32,
}

impl Account {
    pub(crate) fn of(owner: &Owner) -> Self {
        let (user, name, pid) = match owner {
            Owner::User { process, cgroup } => (Some(process.user), cgroup.as_bytes(), process.pid),
            Owner::Kernel(module) => (None, module.as_bytes(), 0),
        };
        let job = fnv(name);
        Self { user, job, pid }
    }

    pub(crate) fn is_user(self) -> bool {
        self.user.is_some()
    }

    /// Whether both are of the same process, job or user.
    pub(crate) fn shares(self, other: Self, level: Level) -> bool {
        match level {
            Level::Process => self == other,
            Level::Job => (self.user, self.job) == (other.user, other.job),
            Level::User => self.user == other.user,
        }
    }
}
