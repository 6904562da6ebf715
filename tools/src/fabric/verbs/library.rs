// SPDX-License-Identifier: GPL-2.0

//! Loading libibverbs, and owning its objects.

use crate::fabric::sys::Ibverbs;
use anyhow::{anyhow, Result};
use std::{ffi::c_int, io, ptr::NonNull, sync::LazyLock};

/// Returns the library, which is never unloaded.
pub fn load() -> Result<&'static Ibverbs> {
    static LIBRARY: LazyLock<Result<Ibverbs, libloading::Error>> = LazyLock::new(|| {
        // SAFETY: This soname stands for the ABI of the header that `Ibverbs` was generated from,
        // and the library's initialisers have no preconditions.
        unsafe { Ibverbs::new("libibverbs.so.1") }
    });
    LIBRARY.as_ref().map_err(|error| {
        anyhow!(
            "this needs libibverbs, of rdma-core 32 or later: \
             install libibverbs1 and ibverbs-providers ({error})"
        )
    })
}

/// Checks the result of a verb that returns an error number, which some providers negate.
pub fn check(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(result.abs())),
    }
}

/// Returns a verb of the data path. The header has those inline, as calls of the provider's own.
macro_rules! provider {
    ($device:expr, $verb:ident) => {
        // SAFETY: The device keeps its context open, and `ops` is not written after the opening.
        unsafe { (*$device.context.as_ptr()).ops.$verb }.ok_or(std::io::ErrorKind::Unsupported)?
    };
}

pub(super) use provider;

type Destroy<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// A live object, and the verb that destroys it.
pub struct Owned<T> {
    raw: NonNull<T>,
    destroy: Destroy<T>,
}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `raw` is null with `errno` set, or a new object that `destroy` takes. The result must be
    /// dropped before the objects that it was made from.
    pub unsafe fn new(raw: *mut T, destroy: Destroy<T>) -> io::Result<Self> {
        let raw = NonNull::new(raw).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { raw, destroy })
    }

    /// Returns a pointer that is valid for as long as `self` lives.
    pub fn as_ptr(&self) -> *mut T {
        self.raw.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was given `raw` with its destructor, nothing else destroys it, and what
        // it was made from is still there.
        unsafe { (self.destroy)(self.raw.as_ptr()) };
    }
}
