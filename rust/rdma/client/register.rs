// SPDX-License-Identifier: GPL-2.0

//! Registering a `struct ib_client`.

use crate::bindings;
use kernel::error::{to_result, Result};

/// Fills in `raw` and registers it.
///
/// # Safety
///
/// `raw` is writable and pinned, and if this succeeds, is unregistered before it is freed.
pub(super) unsafe fn register(
    raw: *mut bindings::ib_client,
    mut ops: bindings::ib_client,
) -> Result {
    // Devices without kernel verbs still have queue pairs to watch.
    ops.set_no_kverbs_req(1);
    // SAFETY: The caller keeps `raw` writable and in place until it has unregistered it.
    to_result(unsafe {
        raw.write(ops);
        bindings::ib_register_client(raw)
    })
}
