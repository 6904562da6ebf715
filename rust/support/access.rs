// SPDX-License-Identifier: GPL-2.0

//! Who may use our files and parameters.
//!
//! They are about the whole host, but `/proc/driver` and `/sys/module` show in every namespace, and
//! a container's root often has the host's user ID 0. So a file's mode is not enough. Nor is a
//! check at `open`, as a descriptor is inherited across a change of user or namespace.

use crate::bindings;
use kernel::{
    bindings::{capable, init_pid_ns, CAP_SYS_ADMIN, CAP_SYS_MODULE},
    error::to_result,
    prelude::*,
    task::Kuid,
};

/// Whether the running task is in the initial user, network and PID namespaces.
///
/// Containers that use RDMA often share the host's network, so that alone would not tell.
fn on_the_host() -> bool {
    let pids = current!()
        .active_pid_ns()
        .map(|namespace| namespace.as_ptr());
    if pids != Some(&raw mut init_pid_ns) {
        return false;
    }
    // SAFETY: The functions have no preconditions.
    unsafe {
        bindings::rdma_helper_current_in_init_user_ns()
            && bindings::rdma_helper_current_in_init_net()
    }
}

/// Whether the running task could leave its namespaces anyway, as under `ip netns exec`.
fn unconfined() -> bool {
    // SAFETY: Both are valid capabilities.
    unsafe { capable(CAP_SYS_ADMIN as c_int) || capable(CAP_SYS_MODULE as c_int) }
}

/// Refuses a task that is in a container.
pub(crate) fn check_open() -> Result {
    (on_the_host() || unconfined()).then_some(()).ok_or(EACCES)
}

/// Refuses a task that could not have opened `file` itself.
///
/// # Safety
///
/// `file` is open.
pub(crate) unsafe fn check_use(file: *mut bindings::file, write: bool) -> Result {
    check_open()?;
    // SAFETY: The caller keeps `file` open.
    to_result(unsafe { bindings::rdma_helper_file_permission(file, write) })
}

/// Refuses a task that may not change a parameter.
pub(crate) fn check_setting() -> Result {
    let root = Kuid::current_euid().into_raw().val == 0;
    ((root && on_the_host()) || unconfined())
        .then_some(())
        .ok_or(EACCES)
}
