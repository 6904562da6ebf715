// SPDX-License-Identifier: GPL-2.0

//! Who owns a resource.

use crate::bindings;
use kernel::{sync::rcu, task::Task};
use support::{process::Process, text::Name};

/// The owner of a queue pair.
#[expect(clippy::large_enum_variant)]
pub enum Owner {
    /// A process.
    User {
        /// The thread that created the queue pair.
        process: Process,
        /// Its path in the unified cgroup hierarchy.
        cgroup: Name<256>,
    },
    /// A kernel module.
    Kernel(Name<32>),
}

impl Owner {
    /// Returns the running process.
    pub fn current() -> Self {
        // SAFETY: The current task is alive while it runs.
        unsafe { Self::user(Task::current_raw()) }
    }

    /// # Safety
    ///
    /// `task` is valid. It may have exited.
    pub(crate) unsafe fn user(task: *mut bindings::task_struct) -> Self {
        let mut cgroup = Name::EMPTY;
        let buffer: &mut [u8] = &mut cgroup.0;
        let _rcu = rcu::read_lock();
        // SAFETY: A task keeps its cgroups until it is freed, and RCU covers a migration. The
        // buffer is writable for its length. A failure leaves it empty, or cut short.
        let process = unsafe {
            bindings::rdma_helper_task_cgroup_path(task, buffer.as_mut_ptr(), buffer.len());
            Process::of(task)
        };
        Self::User { process, cgroup }
    }
}
