// SPDX-License-Identifier: GPL-2.0

//! Who owns a resource, and who acts on it.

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

    /// # Safety
    ///
    /// `task` is valid. It may have exited.
    pub(crate) unsafe fn of(task: *mut bindings::task_struct) -> Self {
        let _rcu = rcu::read_lock();
        // SAFETY: `task` is valid, and RCU keeps the leader of a live task. `comm` has 16 bytes.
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

/// Returns the host and domain names of the initial UTS namespace.
pub fn host_names() -> (Name<64>, Name<64>) {
    // SAFETY: `init_uts_ns` is static, and each name has 65 bytes. Its lock is not exported, so a
    // read that races with `sethostname` can mix the old name with the new.
    unsafe {
        let names = &raw const bindings::init_uts_ns.name;
        (
            Name::from_ptr((&raw const (*names).nodename).cast()),
            Name::from_ptr((&raw const (*names).domainname).cast()),
        )
    }
}

/// A CPU of this host.
pub struct Cpu {
    /// Its number.
    pub number: u32,
    /// Its model on x86, and elsewhere the architecture.
    pub model: Name<64>,
    /// Its nominal frequency, or 0 if that is not known.
    pub khz: u32,
}

/// Returns the CPUs that are online.
pub fn cpus() -> impl Iterator<Item = Cpu> {
    // SAFETY: The function takes any number.
    let from = |first| u32::try_from(unsafe { bindings::rdma_helper_online_cpu_from(first) }).ok();
    let numbers = core::iter::successors(from(0), move |last| from(last.checked_add(1)?));
    // SAFETY: A CPU that has been online keeps its data, in which the model is a C string.
    numbers.map(|number| unsafe {
        Cpu {
            number,
            model: Name::from_ptr(bindings::rdma_helper_cpu_model(number)),
            khz: bindings::rdma_helper_cpu_khz(number),
        }
    })
}
