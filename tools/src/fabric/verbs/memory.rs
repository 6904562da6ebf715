// SPDX-License-Identifier: GPL-2.0

//! Protection domains, and memory that only the device uses.

use super::{device::Device, library::Owned};
use crate::fabric::sys::{ibv_access_flags, ibv_mr, ibv_pd};
use std::{ffi::c_int, io, rc::Rc};

pub struct Domain {
    // In the order in which they must be destroyed.
    pub(super) pd: Owned<ibv_pd>,
    pub(super) device: Rc<Device>,
}

impl Domain {
    pub fn new(device: &Rc<Device>) -> io::Result<Rc<Self>> {
        let (verbs, device) = (device.verbs, device.clone());
        // SAFETY: `device` keeps the context open, and is dropped after the PD.
        let pd = unsafe {
            Owned::new(
                verbs.ibv_alloc_pd(device.context.as_ptr()),
                verbs.ibv_dealloc_pd,
            )
        }?;
        Ok(Rc::new(Self { pd, device }))
    }
}

/// Zeroed bytes, aligned for atomics. No reference ever covers them.
pub struct Memory(*mut [u64]);

impl Memory {
    pub const SIZE: u32 = 4096;

    pub fn new() -> Rc<Self> {
        let words = vec![0; Self::SIZE as usize / size_of::<u64>()];
        Rc::new(Self(Box::into_raw(words.into_boxed_slice())))
    }

    pub fn address(&self) -> u64 {
        self.0.cast::<u64>() as u64
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: The pointer is the box from `new`. Each region and QP that used it held an `Rc`.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

/// A registration of the whole of a [`Memory`].
pub struct Region {
    // In the order in which they must be destroyed.
    mr: Owned<ibv_mr>,
    _memory: Rc<Memory>,
    _domain: Rc<Domain>,
}

impl Region {
    pub fn new(
        domain: &Rc<Domain>,
        memory: &Rc<Memory>,
        access: ibv_access_flags,
    ) -> io::Result<Self> {
        let (verbs, pd, size) = (
            domain.device.verbs,
            domain.pd.as_ptr(),
            Memory::SIZE as usize,
        );
        // SAFETY: `memory` has `size` bytes. It and `domain` are kept until the region has gone.
        let mr = unsafe {
            let mr = verbs.ibv_reg_mr(pd, memory.0.cast(), size, access as c_int);
            Owned::new(mr, verbs.ibv_dereg_mr)
        }?;
        Ok(Self {
            mr,
            _memory: memory.clone(),
            _domain: domain.clone(),
        })
    }

    pub fn lkey(&self) -> u32 {
        // SAFETY: `self` owns the region, whose keys are not written after the registration.
        unsafe { (*self.mr.as_ptr()).lkey }
    }

    pub fn rkey(&self) -> u32 {
        // SAFETY: `self` owns the region, whose keys are not written after the registration.
        unsafe { (*self.mr.as_ptr()).rkey }
    }
}
