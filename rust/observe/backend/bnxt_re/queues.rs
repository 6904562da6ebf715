// SPDX-License-Identifier: GPL-2.0

//! The request that the hardware has completed last.
//!
//! A notification has the final consumer index of each queue: what is from there on is left for
//! software to flush. So the request that has failed is the one before it.

use super::qp::BnxtQp;
use crate::{
    backend::buffer::Buffer,
    bindings::{self, bnxt_qplib_q, bnxt_qplib_swq, sq_atomic_hdr, sq_rdma_hdr},
    event::{Opcode, WorkRequest},
};
use core::mem::offset_of;
use rdma::names::SendOpcode;
use support::{memory::read_nofault, peek};

/// In place of an index, as in a terminal CQE.
const NO_INDEX: u16 = 0xffff;
/// A send queue is made of these. An entry's header is the first two, which never span pages.
const SLOT: usize = size_of::<bindings::sq_sge>();

type Header = [u8; size_of::<sq_rdma_hdr>()];

/// What the driver has set at creation. Its pointers are followed only by reads that may fault.
struct Queue(bnxt_qplib_q);

impl Queue {
    fn before(&self, consumer: u16) -> Option<usize> {
        let entries = self.0.max_wqe as usize;
        let next = usize::from(Some(consumer).filter(|&index| index != NO_INDEX)?);
        next.checked_add(entries)?
            .checked_sub(1)?
            .checked_rem(entries)
    }

    /// Only a kernel user's are kept by the driver.
    fn wr_id(&self, index: usize) -> Option<u64> {
        let known = !self.0.swq.is_null() && index < self.0.max_sw_wqe as usize;
        let entry = self.0.swq.wrapping_add(index).addr();
        read_nofault(
            known
                .then_some(entry)?
                .checked_add(offset_of!(bnxt_qplib_swq, wr_id))?,
        )
    }

    fn kernel_header(&self, offset: usize) -> Option<Header> {
        let ring = &self.0.hwq;
        let page_size = usize::from(ring.qe_ppg).checked_mul(SLOT)?;
        let within = offset / SLOT < ring.depth as usize;
        let page = ring.pbl_ptr.wrapping_add(offset.checked_div(page_size)?);
        let page = read_nofault::<usize>(within.then_some(page)?.addr())?;
        read_nofault(page.checked_add(offset.checked_rem(page_size)?)?)
    }
}

fn field<const N: usize>(header: &Header, offset: usize) -> Option<[u8; N]> {
    header.get(offset..)?.first_chunk().copied()
}

/// A process can have written anything there.
fn decode(header: &Header) -> Option<WorkRequest> {
    use SendOpcode::*;

    let length = field(header, offset_of!(sq_rdma_hdr, length)).map(u32::from_le_bytes);
    let target = (length, Some(offset_of!(sq_rdma_hdr, remote_va)));
    let atomic = (Some(8), Some(offset_of!(sq_atomic_hdr, remote_va)));
    let (opcode, (length, address)) = match u32::from(*header.first()?) {
        bindings::SQ_BASE_WQE_TYPE_SEND => (Send, (length, None)),
        bindings::SQ_BASE_WQE_TYPE_SEND_W_IMMEAD => (SendWithImm, (length, None)),
        bindings::SQ_BASE_WQE_TYPE_SEND_W_INVALID => (SendWithInv, (length, None)),
        bindings::SQ_BASE_WQE_TYPE_WRITE_WQE => (RdmaWrite, target),
        bindings::SQ_BASE_WQE_TYPE_WRITE_W_IMMEAD => (RdmaWriteWithImm, target),
        bindings::SQ_BASE_WQE_TYPE_READ_WQE => (RdmaRead, target),
        bindings::SQ_BASE_WQE_TYPE_ATOMIC_CS => (AtomicCmpAndSwp, atomic),
        bindings::SQ_BASE_WQE_TYPE_ATOMIC_FA => (AtomicFetchAndAdd, atomic),
        bindings::SQ_BASE_WQE_TYPE_LOCAL_INVALID => (LocalInv, (None, None)),
        bindings::SQ_BASE_WQE_TYPE_FR_PMR => (RegMr, (None, None)),
        bindings::SQ_BASE_WQE_TYPE_BIND => (BindMw, (None, None)),
        _ => return None,
    };
    Some(WorkRequest {
        opcode: Some(Opcode::Send(opcode)),
        length,
        remote_addr: address.and_then(|offset| field(header, offset).map(u64::from_le_bytes)),
        ..WorkRequest::default()
    })
}

/// With entries of variable size, the driver does not show whether the index counts those or slots.
pub(super) fn failed_send(qp: BnxtQp<'_>, consumer: u16) -> Option<WorkRequest> {
    // SAFETY: `qp` is a `bnxt_re_qp`. Posting changes some of the queue's numbers meanwhile, and the
    // driver writes only 0 and 1 into its `bool`s.
    let (mode, queue, memory) = unsafe {
        let raw = qp.raw();
        let queue = Queue(peek!((*raw).qplib_qp.sq));
        ((*raw).qplib_qp.wqe_mode, queue, (*raw).sumem)
    };
    let fixed = u32::from(mode) == bindings::BNXT_QPLIB_WQE_MODE_STATIC;
    let index = queue.before(consumer).filter(|_| fixed)?;
    let offset = index.checked_mul(queue.0.wqe_size.into())?;
    let header = match qp.0.is_user() {
        true => Buffer::of_umem(memory, qp.0.device().identity())?.read(offset),
        false => queue.kernel_header(offset),
    };
    Some(WorkRequest {
        id: queue.wr_id(index),
        ..decode(&header?)?
    })
}

pub(super) fn failed_receive(qp: BnxtQp<'_>, consumer: u16) -> WorkRequest {
    // SAFETY: As in `failed_send`.
    let queue = Queue(unsafe { peek!((*qp.raw()).qplib_qp.rq) });
    WorkRequest {
        id: queue.before(consumer).and_then(|index| queue.wr_id(index)),
        opcode: Some(Opcode::Receive),
        ..WorkRequest::default()
    }
}
