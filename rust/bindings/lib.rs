// SPDX-License-Identifier: GPL-2.0

//! Bindings to the RDMA subsystem and to the shims in `rust/helpers/`.
//!
//! Only the abstractions may use them: `support`, `rdma` and `observe`.

#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unknown_lints,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

pub use kernel::bindings::{file, inode, module, task_struct, workqueue_struct};

type __kernel_size_t = usize;
type __kernel_ssize_t = isize;
type __kernel_ptrdiff_t = isize;

include!(env!("RDMA_BINDINGS"));
