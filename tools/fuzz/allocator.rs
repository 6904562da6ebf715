// SPDX-License-Identifier: GPL-2.0

//! Tells libFuzzer of each allocation. Only a sanitizer does that otherwise, and without it
//! `-malloc_limit_mb` silently checks nothing.

#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ffi::{c_int, c_void},
    ptr,
    sync::OnceLock,
};

type OnMalloc = extern "C" fn(*const c_void, usize);
type OnFree = extern "C" fn(*const c_void);

static ON_MALLOC: OnceLock<OnMalloc> = OnceLock::new();

/// libFuzzer calls this if it exists.
#[no_mangle]
extern "C" fn __sanitizer_install_malloc_and_free_hooks(on_malloc: OnMalloc, _: OnFree) -> c_int {
    ON_MALLOC.set(on_malloc).is_ok().into()
}

/// Does not return if `size` is over the limit.
fn announce(size: usize) {
    if let Some(on_malloc) = ON_MALLOC.get() {
        on_malloc(ptr::null(), size);
    }
}

struct Announcing;

#[global_allocator]
static ALLOCATOR: Announcing = Announcing;

// SAFETY: Every call is passed on to `System` unchanged, and the hook does not unwind.
unsafe impl GlobalAlloc for Announcing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        announce(layout.size());
        System.alloc(layout)
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        announce(size);
        System.realloc(old, layout, size)
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        System.dealloc(old, layout);
    }
}
