// SPDX-License-Identifier: GPL-2.0

//! Processes.

use crate::{bindings, text::Name};
use kernel::{sync::rcu, task::Task};

/// A process, as it was at one moment. IDs are those of the initial PID namespace.
#[derive(Clone, Copy)]
pub struct Process {
    /// The process ID.
    pub pid: i32,
    /// The ID of the thread.
    pub tid: i32,
    /// The name of the process.
    pub comm: Name<16>,
}

impl Process {
    /// Returns the running process.
    pub fn current() -> Self {
        // SAFETY: The current task is alive while it runs.
        unsafe { Self::of(Task::current_raw()) }
    }

    /// Returns the process that `task` is a thread of.
    ///
    /// # Safety
    ///
    /// `task` is valid. It may have exited.
    pub unsafe fn of(task: *mut bindings::task_struct) -> Self {
        let _rcu = rcu::read_lock();
        // SAFETY: The caller keeps `task`, and RCU keeps the leader of a live task. `comm` has 16
        // bytes.
        unsafe {
            let leader = bindings::rdma_helper_task_leader(task);
            Self {
                pid: (*task).tgid,
                tid: (*task).pid,
                comm: Name::from_ptr((&raw const (*leader).comm).cast()),
            }
        }
    }
}

/// Whether the running task has been killed to free memory, so that nothing should hold it up.
pub fn current_is_oom_victim() -> bool {
    // SAFETY: The function has no preconditions.
    unsafe { bindings::rdma_helper_current_is_oom_victim() }
}
