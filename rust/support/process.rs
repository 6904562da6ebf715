// SPDX-License-Identifier: GPL-2.0

//! Processes. IDs are those of the initial PID namespace.

use crate::{
    bindings, named_enum,
    probe::{Callback, Tracepoint},
    text::Name,
    MaySleep,
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{rcu, Arc},
    task::Task,
};

/// A process, as it was at one moment.
#[derive(Clone, Copy)]
pub struct Process {
    /// The process ID.
    pub pid: i32,
    /// The ID of the thread.
    pub tid: i32,
    /// The name of the process.
    pub comm: Name<16>,
    /// Who answers for it: its real user, or whoever made its user namespace. If root did, it is
    /// the root of that namespace. So a container's many IDs count as one user.
    pub user: u32,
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
        // bytes. A task has credentials until it is freed, and RCU covers a change of them.
        unsafe {
            let leader = bindings::rdma_helper_task_leader(task);
            let owner = bindings::rdma_helper_task_user_ns_owner(task);
            Self {
                pid: (*task).tgid,
                tid: (*task).pid,
                comm: Name::from_ptr((&raw const (*leader).comm).cast()),
                user: match (owner, bindings::rdma_helper_task_user_ns_root(task)) {
                    (0, 0 | u32::MAX) => bindings::rdma_helper_task_real_uid(task),
                    (0, user) | (user, _) => user,
                },
            }
        }
    }
}

/// Returns the ID of the running process.
#[inline]
pub fn current_pid() -> i32 {
    // SAFETY: The current task is alive while it runs.
    unsafe { (*Task::current_raw()).tgid }
}

/// Whether the running task has been killed to free memory, so that nothing should hold it up.
pub fn current_is_oom_victim() -> bool {
    // SAFETY: The function has no preconditions.
    unsafe { bindings::rdma_helper_current_is_oom_victim() }
}

fn bytes(pages: u64) -> u64 {
    pages.saturating_mul(PAGE_SIZE as u64)
}

named_enum! {
    /// Whether anything keeps a process from running.
    RunState {
        /// Nothing does. It may be asleep.
        Running => "running",
        /// A signal has stopped it.
        Stopped => "stopped",
        /// A debugger holds its first thread, if only for a moment.
        Traced => "traced",
        /// Its cgroup is frozen.
        Frozen => "frozen",
    }
}

/// How a live process stands.
#[derive(Clone, Copy)]
pub struct Status {
    /// Whether it can run.
    pub state: RunState,
    /// The bytes that count against its limit on locked memory.
    pub pinned: u64,
    /// When it started, on `CLOCK_MONOTONIC`. That tells it from others that have had its ID.
    pub start_ns: u64,
}

impl Status {
    /// Looks a process up.
    pub fn of(pid: i32, _: &MaySleep) -> Option<Self> {
        let _rcu = rcu::read_lock();
        // SAFETY: RCU keeps the task that the lookup finds, which is a leader, and the task keeps
        // its signal structure. The token rules out the contexts that `task_lock` is not for.
        unsafe {
            let task = bindings::rdma_helper_find_process(pid);
            (!task.is_null()).then(|| Self {
                state: if bindings::rdma_helper_process_is_stopped(task) {
                    RunState::Stopped
                } else if bindings::rdma_helper_task_is_traced(task) {
                    RunState::Traced
                } else if bindings::rdma_helper_task_is_frozen(task) {
                    RunState::Frozen
                } else {
                    RunState::Running
                },
                pinned: bytes(bindings::rdma_helper_task_pinned_pages(task)),
                start_ns: (*task).start_time,
            })
        }
    }
}

/// How much memory the running process may pin, in bytes.
#[derive(Clone, Copy)]
pub struct Memlock {
    /// `None` if it is unlimited.
    pub limit: Option<u64>,
    /// What counts against that already.
    pub pinned: u64,
    /// Whether `CAP_IPC_LOCK` lifts the limit.
    pub exempt: bool,
}

impl Memlock {
    /// Returns that of the running process.
    pub fn current() -> Self {
        // SAFETY: The functions only read what belongs to the current task.
        unsafe {
            let limit = bindings::rdma_helper_current_memlock();
            Self {
                limit: (limit != c_ulong::MAX).then_some(limit as u64),
                pinned: bytes(bindings::rdma_helper_current_pinned_pages()),
                exempt: bindings::rdma_helper_current_has_ipc_lock(),
            }
        }
    }
}

/// How a process has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// It exited with this code.
    Code(u8),
    /// This signal killed it.
    Signal(u8),
    /// The OOM killer did.
    OutOfMemory,
}

/// The end of a process.
#[derive(Clone, Copy)]
pub struct Exit {
    /// Its ID.
    pub pid: i32,
    /// As in [`Status`].
    pub start_ns: u64,
    /// How it ended.
    pub ending: Ending,
}

/// Receives the end of every process.
pub trait ExitEvents: Send + Sync + 'static {
    /// The current task is the last of its process, which still has its files. Must not sleep.
    fn exiting(&self, exit: &Exit);
}

/// Feeds `observer` for as long as the result lives.
pub fn watch_exits<O: ExitEvents>(observer: Arc<O>) -> Result<Pin<KBox<Tracepoint<O>>>> {
    // SAFETY: `exiting` is written for this tracepoint.
    unsafe { Callback::attach(c"sched_process_exit", exiting::<O> as *mut c_void, observer) }
}

/// # Safety
///
/// For the `sched_process_exit` tracepoint, with a pointer to an `O` as its data.
unsafe extern "C" fn exiting<O: ExitEvents>(
    observer: *mut c_void,
    task: *mut bindings::task_struct,
    is_last: bool,
) {
    const SIGKILL: u8 = kernel::bindings::SIGKILL as u8;
    if !is_last {
        return;
    }
    // SAFETY: `task` is the current task, which has yet to be released. So has its leader.
    let (status, start_ns) = unsafe {
        (
            bindings::rdma_helper_process_exit_status(task),
            bindings::rdma_helper_current_start_time(),
        )
    };
    let exit = Exit {
        pid: current_pid(),
        start_ns,
        ending: match status as u8 & 0x7f {
            0 => Ending::Code((status >> 8) as u8),
            SIGKILL if current_is_oom_victim() => Ending::OutOfMemory,
            signal => Ending::Signal(signal),
        },
    };
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps.
    unsafe { &*observer.cast::<O>() }.exiting(&exit);
}
