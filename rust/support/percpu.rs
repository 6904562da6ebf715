// SPDX-License-Identifier: GPL-2.0

//! One value for each CPU.

use crate::bindings;
use core::mem::ManuallyDrop;
use kernel::{cpu::nr_cpu_ids, prelude::*, types::NotThreadSafe};

/// Keeps neighbours out of each other's cache lines, adjacent-line prefetch included.
#[repr(align(128))]
struct Padded<T>(Option<T>);

/// A `T` for each possible CPU.
///
/// Interrupts on the same CPU, and readers on others, share each value. So this gives locality,
/// not exclusion.
///
/// # Examples
///
/// A counter whose CPUs share no cache line.
///
/// ```
/// use kernel::{
///     prelude::*,
///     sync::atomic::{Atomic, Relaxed},
/// };
/// use support::percpu::PerCpu;
///
/// struct Counter(PerCpu<Atomic<u64>>);
///
/// impl Counter {
///     fn new() -> Result<Self> {
///         PerCpu::new(|_| Ok(Atomic::new(0))).map(Self)
///     }
///
///     fn increment(&self) {
///         self.0.with_local(|count| count.add(1, Relaxed));
///     }
///
///     fn total(&self) -> u64 {
///         let counts = self.0.iter().map(|count| count.load(Relaxed));
///         counts.fold(0, u64::wrapping_add)
///     }
/// }
/// ```
pub struct PerCpu<T>(KVVec<Padded<T>>);

/// A possible CPU.
#[derive(Clone, Copy)]
pub struct Cpu(u32);

/// Keeps the caller on its CPU, with preemption off. So it is an RCU reader too.
pub struct CpuGuard {
    cpu: u32,
    thread: u32,
    _pinned: NotThreadSafe,
}

impl CpuGuard {
    /// Turns preemption off until the result is dropped. Works in any context.
    #[inline]
    #[expect(clippy::new_without_default, reason = "it has a side effect")]
    pub fn new() -> Self {
        // SAFETY: Paired with the call in `drop`, which runs on the same thread.
        let both = unsafe { bindings::rdma_helper_get_cpu_and_thread() };
        Self {
            cpu: both as u32,
            thread: (both >> 32) as u32,
            _pinned: NotThreadSafe,
        }
    }

    /// Stands for a `get_cpu()` that C has made, and will undo. It names no thread.
    ///
    /// # Safety
    ///
    /// The caller is on `cpu`, with preemption off for as long as the result lives, and does not
    /// drop the guard in it.
    #[inline]
    pub unsafe fn assume(cpu: u32) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self {
            cpu,
            thread: 0,
            _pinned: NotThreadSafe,
        })
    }

    /// Returns the number of the CPU.
    #[inline]
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// Returns the ID of the running thread, or 0 in an interrupt, which runs on nobody's behalf.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.thread
    }
}

impl Drop for CpuGuard {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: Paired with the call in `new`.
        unsafe { bindings::rdma_helper_put_cpu() };
    }
}

impl Cpu {
    /// Returns the CPUs that can ever be online.
    pub fn possible() -> impl Iterator<Item = Self> {
        // SAFETY: `cpu` is below `nr_cpu_ids`.
        let possible = |&cpu: &u32| unsafe { bindings::rdma_helper_cpu_possible(cpu) };
        (0..nr_cpu_ids()).filter(possible).map(Self)
    }

    /// Allocates `count` default values on the NUMA node of this CPU.
    pub fn allocate<T: Default>(self, count: usize) -> Result<VVec<T>> {
        const { assert!(align_of::<T>() <= kernel::page::PAGE_SIZE) };
        let size = size_of::<T>().checked_mul(count).ok_or(ENOMEM)?;
        if size == 0 || isize::try_from(size).is_err() {
            return Err(EINVAL);
        }
        // SAFETY: `self` is a possible CPU.
        let memory = unsafe { bindings::rdma_helper_vmalloc_near(size, self.0) };
        if memory.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: `memory` is from vmalloc, page-aligned, and has room for `count` values.
        let mut values = unsafe { VVec::from_raw_parts(memory.cast(), 0, count) };
        while values.push_within_capacity(T::default()).is_ok() {}
        Ok(values)
    }
}

impl<T> PerCpu<T> {
    /// Calls `make` for each possible CPU.
    pub fn new(mut make: impl FnMut(Cpu) -> Result<T>) -> Result<Self> {
        let mut values = KVVec::with_capacity(nr_cpu_ids() as usize, GFP_KERNEL)?;
        for cpu in Cpu::possible() {
            while values.len() < cpu.0 as usize {
                values.push(Padded(None), GFP_KERNEL)?;
            }
            values.push(Padded(Some(make(cpu)?)), GFP_KERNEL)?;
        }
        Ok(Self(values))
    }

    /// Calls `f` with this CPU's value and with preemption off. Works in any context.
    #[inline]
    pub fn with_local<R>(&self, f: impl FnOnce(&T) -> R) -> Option<R> {
        self.local(&CpuGuard::new()).map(f)
    }

    /// Returns this CPU's value.
    #[inline]
    pub fn local(&self, guard: &CpuGuard) -> Option<&T> {
        self.get(guard.cpu)
    }

    /// Returns the value of the CPU with this number.
    #[inline]
    pub fn get(&self, cpu: u32) -> Option<&T> {
        self.0.get(cpu as usize)?.0.as_ref()
    }

    /// Returns every CPU's value.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|value| value.0.as_ref())
    }
}
