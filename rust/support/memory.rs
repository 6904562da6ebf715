// SPDX-License-Identifier: GPL-2.0

//! Reading memory that others own.

use crate::bindings;
use kernel::prelude::*;

/// Reads from an address that may not be mapped.
pub fn read_nofault<T: FromBytes>(address: usize) -> Option<T> {
    let mut value = T::new_zeroed();
    let from = core::ptr::with_exposed_provenance(address);
    // SAFETY: `value` is writable for its size, any bytes are valid for it, and the function
    // checks the source.
    let result = unsafe {
        bindings::copy_from_kernel_nofault((&raw mut value).cast(), from, size_of::<T>())
    };
    (result == 0).then_some(value)
}

/// Reads a place that C or a process may be writing. The place has to be mapped and aligned, and
/// any bytes have to be valid for it.
#[macro_export]
macro_rules! peek {
    ($place:expr) => {
        (&raw const $place).read_volatile()
    };
}
