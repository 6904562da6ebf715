// SPDX-License-Identifier: GPL-2.0

//! Reading siw's work queues.

use super::qp::SiwQp;
use crate::{
    backend::backlog::Head,
    bindings::{self, ib_sge, siw_rqe, siw_sge, siw_sqe},
    event::{Contents, Excerpt, Opcode, Progress, Wait, WorkRequest},
};
use rdma::{names::SendOpcode, qp::QpRef};
use support::{compat::smp_rmb, memory::read_nofault, peek};

/// The most entries that are counted. A queue has no producer index, only a flag in each entry.
const MAX_COUNTED: u32 = 1024;

/// Returns the first `count` of `all`, however large `count` is.
pub(super) fn segments<const N: usize>(
    all: [siw_sge; N],
    count: u8,
) -> impl Iterator<Item = ib_sge> {
    all.into_iter().take(count.into()).map(|sge| ib_sge {
        addr: sge.laddr,
        length: sge.length,
        lkey: sge.lkey,
    })
}

fn total(segments: impl Iterator<Item = ib_sge>) -> u32 {
    segments.fold(0, |sum, sge| sum.saturating_add(sge.length))
}

/// # Safety
///
/// `sqe` is readable.
pub(super) unsafe fn send_request(sqe: *const siw_sqe, progress: Option<Progress>) -> WorkRequest {
    // SAFETY: The caller keeps `sqe` readable. Any bytes are valid for an entry, and for each
    // member of its unions.
    let (sqe, all, remote) = unsafe {
        let sqe = sqe.read_volatile();
        (sqe, sqe.__bindgen_anon_2.sge, sqe.__bindgen_anon_1.raddr)
    };
    // Past its first segment, an inline request holds payload.
    let inline = u32::from(sqe.flags) & bindings::SIW_WQE_INLINE != 0;
    let count = if inline { 1 } else { sqe.num_sge };
    let (opcode, count) = match sqe.opcode.into() {
        bindings::SIW_OP_WRITE => (Some(SendOpcode::RdmaWrite), count),
        bindings::SIW_OP_READ => (Some(SendOpcode::RdmaRead), count),
        bindings::SIW_OP_READ_LOCAL_INV => (Some(SendOpcode::RdmaReadWithInv), count),
        bindings::SIW_OP_SEND => (Some(SendOpcode::Send), count),
        bindings::SIW_OP_SEND_REMOTE_INV => (Some(SendOpcode::SendWithInv), count),
        bindings::SIW_OP_INVAL_STAG => (Some(SendOpcode::LocalInv), 0),
        bindings::SIW_OP_REG_MR => (Some(SendOpcode::RegMr), 0),
        _ => (None, 0),
    };
    let request = WorkRequest::send(sqe.id, opcode, total(segments(all, count)), remote);
    WorkRequest {
        progress,
        // Once a read has been sent, siw no longer keeps its address.
        remote_addr: request.remote_addr.filter(|&address| address != 0),
        ..request
    }
}

/// # Safety
///
/// `rqe` is readable.
pub(super) unsafe fn receive_request(rqe: *const siw_rqe) -> WorkRequest {
    // SAFETY: The caller keeps `rqe` readable, and any bytes are valid for an entry.
    let rqe = unsafe { rqe.read_volatile() };
    WorkRequest::receive(rqe.id, total(segments(rqe.sge, rqe.num_sge)))
}

/// Returns the entries of a ring of `siw_sqe` or `siw_rqe` from index `first` on, for as long as
/// they are in use and mapped.
fn in_use<T>(ring: *const T, size: u32, first: u32) -> impl Iterator<Item = *const T> {
    const FLAGS: usize = core::mem::offset_of!(siw_sqe, flags);
    const _: () = assert!(FLAGS == core::mem::offset_of!(siw_rqe, flags));

    let count = if ring.is_null() {
        0
    } else {
        size.min(MAX_COUNTED)
    };
    (0..count)
        .filter_map(move |n| first.wrapping_add(n).checked_rem(size))
        .map(move |index| ring.wrapping_add(index as usize))
        .take_while(|entry| {
            let last = entry.addr().wrapping_add(size_of::<T>().saturating_sub(1));
            read_nofault::<u16>(entry.addr().wrapping_add(FLAGS)).is_some_and(|flags| flags != 0)
                && read_nofault::<u8>(last).is_some()
        })
}

/// Returns the reads that await their data, oldest first.
pub(super) fn reads(qp: SiwQp<'_>) -> impl Iterator<Item = WorkRequest> + '_ {
    let raw = qp.raw();
    // SAFETY: `raw` is the borrowed `Qp`, which `SiwQp::new` found to be a `siw_qp`.
    let geometry = || unsafe { (peek!((*raw).orq), peek!((*raw).attrs.orq_size)) };
    // Connecting again puts a new ring in place, then its size, and only then enters RTS.
    let (ring, size) = geometry();
    smp_rmb();
    let connected = qp.state() >= bindings::SIW_QP_STATE_RTS;
    smp_rmb();
    let size = if connected && geometry() == (ring, size) {
        size
    } else {
        0
    };
    // SAFETY: The ring and its size belong together, and no ring is freed before the queue pair.
    unsafe {
        in_use(ring, size, peek!((*raw).orq_get)).map(|sqe| send_request(sqe, Some(Progress::Sent)))
    }
}

/// Returns the sends that have not completed, oldest first.
pub(super) fn sends(qp: SiwQp<'_>) -> impl Iterator<Item = WorkRequest> + '_ {
    let raw = qp.raw();
    // SAFETY: `raw` is the borrowed `Qp`, which `SiwQp::new` found to be a `siw_qp` that still has
    // its queues. `sendq` is never resized, and `in_use` returns only entries that are mapped.
    unsafe {
        let wqe = &raw const (*raw).tx_ctx.wqe_active;
        let status = peek!((*wqe).wr_status);
        // A read that is on its way out is among those that await their data.
        let listed = |opcode| {
            matches!(
                opcode,
                Opcode::Send(SendOpcode::RdmaRead | SendOpcode::RdmaReadWithInv)
            ) && status != bindings::SIW_WR_QUEUED
        };
        let active = (status != bindings::SIW_WR_IDLE)
            .then(|| {
                send_request(
                    &raw const (*wqe).__bindgen_anon_1.sqe,
                    Some(Progress::Sending),
                )
            })
            // A response to the peer's read is none of the owner's requests.
            .filter(|request| request.opcode.is_some_and(|opcode| !listed(opcode)));
        let posted = in_use((*raw).sendq, (*raw).attrs.sq_size, peek!((*raw).sq_get))
            .map(|sqe| send_request(sqe, Some(Progress::Posted)));
        reads(qp).chain(active).chain(posted)
    }
}

pub(super) fn oldest_send(reference: &QpRef) -> Option<Head> {
    let qp = SiwQp::new(reference).filter(|qp| qp.state() == bindings::SIW_QP_STATE_RTS)?;
    let raw = qp.raw();
    // SAFETY: `raw` is the borrowed `Qp`, which `SiwQp::new` found to be a `siw_qp`.
    let position = unsafe {
        let sent = peek!((*raw).tx_ctx.wqe_active.processed);
        let read = peek!((*raw).rx_tagged.wqe_active.processed);
        [
            peek!((*raw).sq_get),
            peek!((*raw).orq_get),
            sent.wrapping_add(read),
        ]
    };
    Some(Head::at(position, sends(qp).next().is_some()))
}

pub(super) fn contents(reference: &QpRef) -> Option<Contents> {
    let qp = SiwQp::new(reference)?;
    let raw = qp.raw();
    // SAFETY: The reference keeps the queues and the SRQ, and none of them is ever resized.
    unsafe {
        let receives = || match (*raw).srq {
            srq if srq.is_null() => {
                in_use((*raw).recvq, (*raw).attrs.rq_size, peek!((*raw).rq_get))
            }
            srq => in_use((*srq).recvq, (*srq).num_rqe, peek!((*srq).rq_get)),
        };
        let sending = peek!((*raw).tx_ctx.wqe_active.wr_status);
        Some(Contents {
            wqe_size: size_of::<siw_sqe>(),
            sends: Excerpt::new(sends(qp).count() as u32, sends(qp)),
            receives: Some(Excerpt::new(
                receives().count() as u32,
                receives().map(|rqe| receive_request(rqe)),
            )),
            send_completions: None,
            recv_completions: None,
            transport: None,
            waiting: (sending == bindings::SIW_WR_INPROGRESS).then_some(Wait::Transmit),
        })
    }
}
