// SPDX-License-Identifier: GPL-2.0

//! Recognising the driver's devices, and the queues that were made through verbs.

use super::{
    cq::CqLayout,
    cursor::Ring,
    wqe::{Header, Shape, WorkQueues},
};
use crate::backend::buffer::{Buffer, Doorbell};
use crate::{
    backend::reader::Transport,
    bindings::{self, mlx5_ib_cq, mlx5_ib_qp},
};
use kernel::page::PAGE_SIZE;
use rdma::{
    device::Device,
    names::QpType,
    qp::{Qp, QpRef, SharedQueue},
};
use support::{identity::Identity, memory::read_nofault, peek};

/// Whether `device` is an mlx5 whose objects have the sizes that our headers give them.
pub(super) fn matches(device: &Device) -> bool {
    let ops = device.ops();
    ops.driver_id == bindings::RDMA_DRIVER_MLX5
        && ops.size_ib_qp == size_of::<mlx5_ib_qp>()
        && ops.size_ib_cq == size_of::<mlx5_ib_cq>()
        && ops.size_ib_srq == bindings::RDMA_HELPER_MLX5_SRQ_SIZE as usize
}

/// Whether its firmware was alive at the driver's last check.
pub(super) fn is_well(device: &Device) -> bool {
    // SAFETY: `matches` has found `device` to be of the driver that the shim was built for.
    matches(device) && unsafe { bindings::rdma_helper_mlx5_is_well(device.as_raw()) }
}

/// The driver's reading of counters races with the removal of a representor, and with a change of
/// the eswitch's mode under a device that spans several ports.
pub(super) fn answers_counters(device: &Device) -> bool {
    // SAFETY: `is_well` has found `device` to be of the driver that the shim was built for.
    is_well(device) && !unsafe { bindings::rdma_helper_mlx5_has_shared_ports(device.as_raw()) }
}

/// # Safety
///
/// `db` is part of a live queue, which a process owns if and only if `user`.
unsafe fn doorbell(db: *const bindings::mlx5_db, user: bool, device: Identity) -> Option<Doorbell> {
    // SAFETY: The caller keeps `db`, which is fixed at creation. Both members of `u` are pointers.
    let (record, page, dma) = unsafe { ((*db).db, (*db).u.user_page, (*db).dma) };
    if !user {
        return Doorbell::at(record.expose_provenance());
    }
    // No header has the type of `page`. It begins with a `list_head` and a pointer to its umem.
    let [_, _, umem] = read_nofault::<[usize; 3]>(page.expose_provenance())?;
    let memory = Buffer::of_umem(core::ptr::with_exposed_provenance(umem), device)?;
    memory.doorbell(dma as usize % PAGE_SIZE)
}

/// Describes a CQ, unless it is not laid out as we know it.
///
/// # Safety
///
/// `cq` is a CQ that the driver has created and has not begun to destroy.
pub(super) unsafe fn cq_layout(cq: *mut bindings::ib_cq) -> Option<CqLayout> {
    let raw = cq.cast::<mlx5_ib_cq>();
    // SAFETY: The caller keeps `cq`, which keeps its device.
    let (device, queue) = unsafe { (Device::from_raw((*cq).device), SharedQueue::of_cq(cq)?) };
    if !matches(device) {
        return None;
    }
    // SAFETY: The core allocated `size_ib_cq` bytes, which `matches` has compared. A resize changes
    // only a process's umem, which `of_umem` reads by calls that may fault. A kernel user's CQ is
    // told by the doorbell that the driver has linked to it, and its fragments never change.
    unsafe {
        let (user, db) = (!(*cq).uobject.is_null(), &raw const (*raw).db);
        let ring = || {
            let memory = match user {
                true => Buffer::of_umem(peek!((*raw).buf.umem), device.identity())?,
                false if (*raw).mcq.set_ci_db != (*db).db || (*db).db.is_null() => return None,
                false => Buffer::of_fragments(&raw const (*raw).buf.frag_buf)?,
            };
            let doorbell = doorbell(db, user, device.identity())?;
            let (size, stride) = (queue.size?.checked_add(1)?, (*raw).cqe_size as usize);
            Ring::new(&memory, 0, size, stride, doorbell)
        };
        Some(CqLayout {
            queue,
            number: (*raw).mcq.cqn,
            ring: ring(),
        })
    }
}

/// Returns the union in a queue pair as one of its members, or as the first field of that.
fn variant<T>(qp: *mut mlx5_ib_qp) -> *const T {
    qp.wrapping_byte_add(core::mem::offset_of!(mlx5_ib_qp, __bindgen_anon_1))
        .cast()
}

/// A queue pair of mlx5 whose completions bear its number: RC, UC, UD, DCI or DCT.
///
/// # Invariants
///
/// It is embedded in a `struct mlx5_ib_qp` as we know it. Unless it is a DCT, `trans_qp` is the
/// member of the union that is in use.
#[derive(Clone, Copy)]
pub(super) struct Mlx5Qp<'a>(&'a Qp);

impl<'a> Mlx5Qp<'a> {
    pub(super) fn new(qp: &'a Qp) -> Option<Self> {
        use bindings::*;
        let raw = qp.as_raw().cast::<mlx5_ib_qp>();
        if !matches(qp.device()) {
            return None;
        }
        // SAFETY: The core allocated `size_ib_qp` bytes, which `matches` has compared. These fields
        // are integers and a pointer that is not followed, all fixed at creation.
        let recognised = unsafe {
            let base = variant::<mlx5_ib_qp_base>(raw);
            match (*raw).type_ {
                RDMA_HELPER_MLX5_QPT_DCT => qp.kind() == QpType::Driver,
                // With a source number, it is a raw packet queue pair inside.
                IB_QPT_RC | IB_QPT_UC | IB_QPT_UD | RDMA_HELPER_MLX5_QPT_DCI => {
                    (*raw).flags & IB_QP_CREATE_SOURCE_QPN as u32 == 0
                        && (*base).container_mibqp == raw
                        && (*base).mqp.qpn as u32 == qp.number()
                }
                _ => false,
            }
        };
        // INVARIANT: Just checked.
        recognised.then_some(Self(qp))
    }

    fn raw(self) -> *mut mlx5_ib_qp {
        self.0.as_raw().cast()
    }

    pub(super) fn transport(self) -> Option<Transport> {
        // SAFETY: `self.raw()` is the borrowed `Qp`, which `new` found to be an `mlx5_ib_qp`.
        match unsafe { (*self.raw()).type_ } {
            bindings::RDMA_HELPER_MLX5_QPT_DCI => Some(Transport::Dci),
            bindings::RDMA_HELPER_MLX5_QPT_DCT => Some(Transport::Dct),
            _ => None,
        }
    }

    /// A DCT gets its number on the way to RTR, and the core is not told.
    pub(super) fn number(self) -> u32 {
        if self.transport() != Some(Transport::Dct) {
            return self.0.number();
        }
        // SAFETY: `new` found the borrowed `Qp` to be an `mlx5_ib_qp`, and a DCT uses `dct`.
        unsafe { peek!((*variant::<bindings::mlx5_ib_dct>(self.raw())).mdct.mqp.qpn) as u32 }
    }
}

/// Returns the send and the receive CQ of `qp`, which it keeps. Either may be null.
pub(super) fn cqs(qp: &QpRef) -> [*mut bindings::ib_cq; 2] {
    // SAFETY: The reference keeps the `ib_qp`, whose CQs are fixed at its creation.
    unsafe { [(*qp.as_raw()).send_cq, (*qp.as_raw()).recv_cq] }
}

pub(super) fn work_queues(qp: &QpRef) -> Option<WorkQueues> {
    let known = Mlx5Qp::new(qp).filter(|qp| qp.transport() != Some(Transport::Dct))?;
    let (raw, device) = (known.raw(), qp.device().identity());
    // SAFETY: `raw` is an `mlx5_ib_qp` that uses `trans_qp`, and the reference keeps the driver
    // from freeing its queues. One with no umem and with fragments is a kernel user's.
    unsafe {
        let umem = (*variant::<bindings::mlx5_ib_qp_base>(raw)).ubuffer.umem;
        let memory = match (umem.is_null(), (*raw).buf.frags.is_null()) {
            (false, _) => Buffer::of_umem(umem, device)?,
            (true, false) => Buffer::of_fragments(&raw const (*raw).buf)?,
            (true, true) => return None,
        };
        let offloads = (*raw).flags & bindings::IB_QP_CREATE_IPOIB_UD_LSO as u32 != 0;
        let shape = Shape {
            receives: (*raw).rq.wqe_cnt.try_into().ok()?,
            receive_stride: 1usize.checked_shl((*raw).rq.wqe_shift as u32)?,
            send_slots: (*raw).sq.wqe_cnt.try_into().ok()?,
            header: match qp.kind() {
                QpType::Rc | QpType::Uc => Header::None,
                _ if offloads => Header::Offloads,
                _ => Header::Address,
            },
        };
        let doorbell = doorbell(&raw const (*raw).db, !umem.is_null(), device)?;
        WorkQueues::new(&memory, 0, shape, doorbell, qp.number())
    }
}
