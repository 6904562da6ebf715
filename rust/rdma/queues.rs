// SPDX-License-Identifier: GPL-2.0

//! A queue pair of our own, with its PD, its CQ and the memory that is posted to it.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{
    address::Path,
    bindings::*,
    device::{Device, DeviceRef},
};
use core::{mem::ManuallyDrop, ptr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    str::CString,
};
use support::MaySleep;

/// The memory and the address handle of a work request.
///
/// # Invariants
///
/// All of `bytes` is mapped for `device` at `address`. It owns `handle` if that is not null.
/// `device` and the handle's PD outlive it.
struct Posted {
    device: *mut ib_device,
    bytes: ManuallyDrop<KVec<u8>>,
    address: u64,
    handle: *mut ib_ah,
}

impl Posted {
    /// # Safety
    ///
    /// `device` outlives the result.
    unsafe fn map(device: &Device, mut bytes: KVec<u8>) -> Result<Self> {
        if bytes.is_empty() {
            return Err(EINVAL);
        }
        let (device, start, mut address) = (device.as_raw(), bytes.as_mut_ptr().cast(), 0);
        // SAFETY: `device` is borrowed for the call. The vector is not empty, so `start` is from
        // `kmalloc`.
        to_result(unsafe { rdma_helper_dma_map(device, start, bytes.len(), &mut address) })?;
        // INVARIANT: Just mapped.
        Ok(Self {
            device,
            bytes: ManuallyDrop::new(bytes),
            address,
            handle: ptr::null_mut(),
        })
    }

    /// # Safety
    ///
    /// `self` is not used again.
    unsafe fn release(&mut self) -> KVec<u8> {
        // SAFETY: `map` mapped `bytes` at `address` for `device`, which outlives `self`. `self`
        // owns `handle`, and the caller releases it only once.
        unsafe {
            if !self.handle.is_null() {
                rdma_helper_destroy_ah(self.handle);
            }
            rdma_helper_dma_unmap(self.device, self.address, self.bytes.len());
            ManuallyDrop::take(&mut self.bytes)
        }
    }

    fn into_bytes(self) -> KVec<u8> {
        // SAFETY: `self` is consumed, and not dropped.
        unsafe { ManuallyDrop::new(self).release() }
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        // SAFETY: `self` is being dropped, so it is not used again.
        drop(unsafe { self.release() });
    }
}

/// The type and the sizes of a [`Queues`].
pub(crate) struct Config {
    pub(crate) kind: ib_qp_type,
    pub(crate) receives: u16,
    pub(crate) sends: u16,
    /// The `cq_context` of a CQ that a workqueue polls. Without one, the owner polls.
    pub(crate) context: Option<*mut c_void>,
}

/// What to do with a buffer.
pub(crate) enum Work<'a> {
    Receive,
    Send,
    /// Send it along a path, to a QP number and with a Q_Key.
    SendTo(&'a Path<'a>, u32, u32, &'a MaySleep),
}

/// A queue pair with a slot for each work request, the receives first. Dropping it sleeps.
///
/// # Invariants
///
/// It owns `pd`, `cq` and `qp`, those that are not null; once `new` has returned, none is. A slot
/// is full from the post of a work request until its completion has been taken.
pub(crate) struct Queues {
    pd: *mut ib_pd,
    cq: *mut ib_cq,
    qp: *mut ib_qp,
    receives: usize,
    slots: KVec<Option<Posted>>,
    device: DeviceRef,
    /// The objects point to this copy of the module's name, since leaked ones outlive the module.
    /// So may a counter that was bound by hand, but the core reads only an automatic one's name.
    owner: ManuallyDrop<CString>,
}

// SAFETY: Any thread may use and destroy the objects, and unmap memory.
unsafe impl Send for Queues {}

impl Queues {
    /// Creates one in RESET, in the name of the module `owner`.
    pub(crate) fn new(
        owner: &'static CStr,
        device: &Device,
        config: Config,
        _: &MaySleep,
    ) -> Result<Self> {
        let size = c_int::from(config.receives).saturating_add(config.sends.into());
        let mut this = Self {
            pd: ptr::null_mut(),
            cq: ptr::null_mut(),
            qp: ptr::null_mut(),
            receives: config.receives.into(),
            slots: KVec::with_capacity(size as usize, GFP_KERNEL)?,
            device: device.try_get().ok_or(ENODEV)?,
            owner: ManuallyDrop::new(owner.try_into()?),
        };
        (0..size).try_for_each(|_| this.slots.push(None, GFP_KERNEL))?;
        let (device, owner) = (device.as_raw(), this.owner.as_char_ptr());
        let (context, polling) = match config.context {
            Some(context) => (context, IB_POLL_UNBOUND_WORKQUEUE),
            None => (ptr::null_mut(), IB_POLL_DIRECT),
        };
        // SAFETY: Each call is given live objects, and `owner` lasts as long as they do.
        // INVARIANT: Each object is stored as soon as it exists.
        unsafe {
            this.pd = from_err_ptr(__ib_alloc_pd(device, 0, owner))?;
            this.cq = from_err_ptr(__ib_alloc_cq_any(device, context, size, polling, owner))?;
            let mut init = ib_qp_init_attr {
                send_cq: this.cq,
                recv_cq: this.cq,
                cap: ib_qp_cap {
                    max_send_wr: config.sends.into(),
                    max_recv_wr: config.receives.into(),
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    ..Default::default()
                },
                qp_type: config.kind,
                ..Default::default()
            };
            this.qp = from_err_ptr(ib_create_qp_kernel(this.pd, &mut init, owner))?;
        }
        Ok(this)
    }

    /// Moves it through INIT and RTR to RTS, with a mask of `attr` for each.
    ///
    /// # Safety
    ///
    /// The paths in `attr` refer to no GID entry.
    pub(crate) unsafe fn start(&self, attr: ib_qp_attr, masks: [u32; 3], _: &MaySleep) -> Result {
        for (qp_state, mask) in core::iter::zip([IB_QPS_INIT, IB_QPS_RTR, IB_QPS_RTS], masks) {
            let mut attr = ib_qp_attr { qp_state, ..attr };
            // SAFETY: `self` has owned `qp` since `new`, and the caller's `attr` refers to no GID
            // entry.
            to_result(unsafe { ib_modify_qp(self.qp, &mut attr, (IB_QP_STATE | mask) as c_int) })?;
        }
        Ok(())
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: `self` has owned `qp` since `new`.
        unsafe { (*self.qp).qp_num }
    }

    pub(crate) fn cq(&self) -> *mut ib_cq {
        self.cq
    }

    pub(crate) fn is_receive(&self, slot: usize) -> bool {
        slot < self.receives
    }

    /// Posts `bytes` from `offset` on. Fails with `ENOSPC` if the queue is full.
    ///
    /// # Safety
    ///
    /// What `id` makes of a slot is a `wr_id` that whoever polls the CQ can take.
    pub(crate) unsafe fn post(
        &mut self,
        bytes: KVec<u8>,
        offset: usize,
        work: Work<'_>,
        id: impl FnOnce(usize) -> u64,
    ) -> Result {
        let (receive, receives) = (matches!(work, Work::Receive), self.receives);
        let mut slots = self.slots.iter_mut().enumerate();
        let free = slots.find(|(index, slot)| (*index < receives) == receive && slot.is_none());
        let (index, slot) = free.ok_or(ENOSPC)?;
        let length = u32::try_from(bytes.len().checked_sub(offset).ok_or(EINVAL)?)?;

        // SAFETY: `self` has owned `qp` and `pd` since `new`, and `drop` empties the slots before
        // the PD and the device go. The segment lies within the mapping, which stays for as long as
        // it is posted.
        unsafe {
            let mut posted = Posted::map(&self.device, bytes)?;
            let mut segment = ib_sge {
                addr: posted.address.wrapping_add(offset as u64),
                length,
                lkey: (*self.pd).local_dma_lkey,
            };
            to_result(if receive {
                let mut wr = ib_recv_wr::default();
                wr.__bindgen_anon_1.wr_id = id(index);
                (wr.sg_list, wr.num_sge) = (&raw mut segment, 1);
                rdma_helper_post_recv(self.qp, &wr)
            } else {
                // Only a UD queue pair looks past the first field.
                let mut send = ib_ud_wr::default();
                if let Work::SendTo(path, qpn, qkey, sleep) = work {
                    posted.handle = path.create_handle(self.pd, sleep)?;
                    (send.ah, send.remote_qpn, send.remote_qkey) = (posted.handle, qpn, qkey);
                } else if (*self.qp).qp_type != IB_QPT_RC {
                    return Err(EINVAL);
                }
                send.wr.__bindgen_anon_1.wr_id = id(index);
                (send.wr.sg_list, send.wr.num_sge) = (&raw mut segment, 1);
                (send.wr.opcode, send.wr.send_flags) = (IB_WR_SEND, IB_SEND_SIGNALED as c_int);
                rdma_helper_post_send(self.qp, (&raw const send).cast())
            })?;
            // INVARIANT: The request has been posted.
            *slot = Some(posted);
        }
        Ok(())
    }

    /// Returns the buffer of a slot.
    ///
    /// # Safety
    ///
    /// The work request that is in the slot has completed.
    pub(crate) unsafe fn take(&mut self, slot: usize) -> Option<KVec<u8>> {
        Some(self.slots.get_mut(slot)?.take()?.into_bytes())
    }

    /// Destroys it without draining, and returns how many sends had not been taken.
    ///
    /// After that no completion is being handled. If the driver refuses, what the device may still
    /// use is leaked, and the core will warn of that when the device is removed.
    pub(crate) fn close(self) -> usize {
        self.slots.iter().skip(self.receives).flatten().count()
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        let Self { pd, cq, qp, .. } = *self;
        let slots = ManuallyDrop::new(core::mem::take(&mut self.slots));
        // SAFETY: `self` owned the objects, and each goes before what it was made from. The slots
        // go when the device has let go of them, and the name when nothing reads it. A queue pair
        // is made after the other two, and a CQ has `work` if a workqueue polls it.
        unsafe {
            if !qp.is_null() {
                if let Err(error) = to_result(ib_destroy_qp_user(qp, ptr::null_mut())) {
                    // The handlers are in a module that may be unloaded.
                    if (*cq).poll_ctx == IB_POLL_UNBOUND_WORKQUEUE {
                        disable_work_sync(&raw mut (*cq).__bindgen_anon_1.work);
                    }
                    return pr_err!("cannot destroy a queue pair: {:?}\n", error);
                }
            }
            if !cq.is_null() {
                ib_free_cq(cq);
            }
            drop(ManuallyDrop::into_inner(slots));
            if !pd.is_null() {
                if let Err(error) = to_result(ib_dealloc_pd_user(pd, ptr::null_mut())) {
                    return pr_err!("cannot free a protection domain: {:?}\n", error);
                }
            }
            ManuallyDrop::drop(&mut self.owner);
        }
    }
}
