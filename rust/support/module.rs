// SPDX-License-Identifier: GPL-2.0

//! The module that this code is linked into, and other modules.

use crate::bindings;
use kernel::prelude::*;

#[cfg(MODULE)]
extern "C" {
    static mut __this_module: u8;
}

/// C's `THIS_MODULE`.
#[cfg(MODULE)]
pub(crate) const THIS: *mut bindings::module = (&raw mut __this_module).cast();
#[cfg(not(MODULE))]
pub(crate) const THIS: *mut bindings::module = core::ptr::null_mut();

/// Whether the module of this name, which we link to, was built apart from the kernel.
pub fn is_out_of_tree(name: &CStr) -> bool {
    // SAFETY: `name` is a C string.
    unsafe { bindings::rdma_helper_is_out_of_tree(name.as_char_ptr()) }
}
