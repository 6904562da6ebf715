// SPDX-License-Identifier: GPL-2.0

//! Working out why an iWARP connection is being terminated, by this end or by the peer.

use super::{qp::SiwQp, queues};
use crate::{
    bindings::{self, *},
    event::{
        Access, Check, Failure, Incoming, Key, KeyCheck, KeyFault, KeyRole, Operation, Region,
        Site, Terminate, WorkError, WorkRequest,
    },
};
use core::mem::offset_of;
use rdma::names::Status;
use support::{compat::smp_rmb, memory::read_nofault, peek};

/// Copies the `siw_mem` at `mem`, if that points back to the device of `qp`.
fn region_at(mem: usize, qp: SiwQp<'_>) -> Option<Region> {
    macro_rules! field {
        ($name:ident: $type:ty) => {
            read_nofault::<$type>(mem.wrapping_add(offset_of!(siw_mem, $name)))?
        };
    }
    // SAFETY: `qp` is a `siw_qp`, whose PD is fixed at its creation.
    let pd = unsafe { (*qp.raw()).pd };
    (field!(sdev: usize) == qp.0.device().as_raw().addr()).then_some(Region {
        window: false,
        grants: field!(perms: u32),
        length: Some(field!(len: u64)),
        start: field!(va: u64),
        key: Key(field!(stag: u32)),
        same_pd: field!(pd: usize) == pd.addr(),
        state_fault: (field!(stag_valid: u8) == 0).then_some(KeyFault::Invalidated),
    })
}

/// Returns why siw refuses `access` on `qp`, if it does.
fn check(qp: SiwQp<'_>, access: Access) -> Option<KeyCheck> {
    let device = qp.0.device().as_raw().cast::<siw_device>();
    let arrays = [
        offset_of!(siw_device, qp_xa),
        offset_of!(siw_device, mem_xa),
    ];
    let is_array = |offset: usize| {
        let flags = offset.wrapping_add(offset_of!(xarray, xa_flags));
        read_nofault(device.addr().wrapping_add(flags)).is_some_and(|flags: u32| {
            flags & RDMA_HELPER_XA_FLAGS_ALLOC1 == RDMA_HELPER_XA_FLAGS_ALLOC1
        })
    };
    if !arrays.into_iter().all(is_array) {
        return None;
    }
    let index = (access.key.0 >> 8) as usize;
    // SAFETY: The device's array is where we expect it. The result is not dereferenced.
    let look_up = || unsafe { bindings::xa_load(&raw mut (*device).mem_xa, index) }.addr();
    let mem = look_up();
    if mem == 0 {
        return access.check(None);
    }
    let region = region_at(mem, qp)?;
    // siw may free a region as soon as it is out of the array, with no grace period.
    smp_rmb();
    let region = (look_up() == mem).then_some(region);
    access.check(region)
}

/// Returns the driver's own copy of a request, which a process cannot change.
///
/// # Safety
///
/// `wqe` is readable.
unsafe fn active(wqe: *const siw_wqe) -> (siw_sqe, siw_rqe) {
    // SAFETY: The caller keeps `wqe` readable, and any bytes are valid for both members.
    unsafe {
        (
            peek!((*wqe).__bindgen_anon_1.sqe),
            peek!((*wqe).__bindgen_anon_1.rqe),
        )
    }
}

/// Finds a bad key among the segments of a send.
fn check_send(qp: SiwQp<'_>, sqe: siw_sqe, writes: bool) -> Option<KeyCheck> {
    if u32::from(sqe.flags) & SIW_WQE_INLINE != 0 {
        return None;
    }
    // SAFETY: Any bytes are valid for the segments.
    queues::segments(unsafe { sqe.__bindgen_anon_2.sge }, sqe.num_sge)
        .filter(|sge| sge.length != 0)
        .find_map(|sge| check(qp, Access::segment(KeyRole::Local, writes, sge)))
}

/// Returns the frame that the receive path is at.
pub(super) fn incoming(qp: SiwQp<'_>) -> Incoming {
    let raw = qp.raw();
    // SAFETY: `raw` is the borrowed `Qp`, which `SiwQp::new` found to be a `siw_qp`. Any bytes are
    // valid for each form of header.
    unsafe {
        let mut header = peek!((*raw).rx_stream.hdr);
        let wire_opcode = bindings::rdma_helper_siw_opcode(&mut header.ctrl);
        // The frame's length counts all of its header but the length field itself.
        let payload = |header_size: usize| {
            let length = u32::from(u16::from_be(header.ctrl.mpa_len)).saturating_add(2);
            length.saturating_sub(header_size as u32)
        };
        let last = header.ctrl.ddp_rdmap_ctrl & 0x4000u16.to_be() != 0;
        let mut incoming = Incoming {
            wire_opcode,
            ..Incoming::default()
        };
        match wire_opcode.into() {
            RDMAP_RDMA_WRITE => {
                incoming.operation = Some(Operation::Write);
                incoming.payload = Some(payload(size_of::<iwarp_rdma_write>()));
                incoming.length = incoming.payload;
                incoming.address = Some(u64::from_be(header.rwrite.sink_to));
                incoming.partial = !last;
            }
            RDMAP_RDMA_READ_REQ => {
                incoming.operation = Some(Operation::Read);
                incoming.length = Some(u32::from_be(header.rreq.read_size));
                incoming.address = Some(u64::from_be(header.rreq.source_to));
            }
            RDMAP_RDMA_READ_RESP => incoming.operation = Some(Operation::ReadResponse),
            RDMAP_SEND..=RDMAP_SEND_SE_INVAL => {
                let payload = payload(size_of::<iwarp_send>());
                incoming.operation = Some(Operation::Send);
                incoming.payload = Some(payload);
                incoming.length = Some(payload.saturating_add(u32::from_be(header.send.ddp_mo)));
                incoming.partial = !last;
            }
            _ => {}
        }
        incoming
    }
}

fn by_key(key: Option<KeyCheck>, otherwise: Check) -> (Check, Option<KeyCheck>) {
    (key.map_or(otherwise, |_| Check::Key), key)
}

/// The send path has failed, with a request of ours or with the response to a read.
fn while_sending(qp: SiwQp<'_>) -> Failure {
    // SAFETY: `wqe_active` lies within the `siw_qp` that `qp` borrows.
    let (sqe, _) = unsafe { active(&raw const (*qp.raw()).tx_ctx.wqe_active) };
    if u32::from(sqe.opcode) != SIW_OP_READ_RESPONSE {
        return Failure {
            key: check_send(qp, sqe, false),
            ..Failure::at(Site::Requester)
        };
    }
    // SAFETY: Any bytes are valid for the segments.
    let [source, ..] = unsafe { sqe.__bindgen_anon_2.sge };
    let (address, length) = (source.laddr, source.length);
    let access = Access::new(
        KeyRole::Remote,
        source.lkey,
        IB_ACCESS_REMOTE_READ,
        address,
        length,
    );
    let (refused, key) = by_key(check(qp, access), Check::MemoryFault);
    let incoming = Incoming {
        operation: Some(Operation::Read),
        wire_opcode: RDMAP_RDMA_READ_REQ as u8,
        length: Some(length),
        address: Some(address),
        ..Incoming::default()
    };
    Failure {
        key,
        ..Failure::refused(refused, Some(incoming), None)
    }
}

/// The receive path has refused a frame. The codes alone do not tell every check apart.
fn while_receiving(qp: SiwQp<'_>, codes: Terminate) -> Failure {
    const RDMAP: u32 = TERM_ERROR_LAYER_RDMAP;
    const DDP: u32 = TERM_ERROR_LAYER_DDP;
    const UNTAGGED: u32 = DDP_ETYPE_UNTAGGED_BUF;

    let (raw, mut frame) = (qp.raw(), incoming(qp));
    // SAFETY: All that is read lies within `*raw`, the `siw_qp` that `qp` borrows. Any bytes are
    // valid for each form of header.
    let (stag, (_, receive), (read, _), posted) = unsafe {
        let untagged = &raw const (*raw).rx_untagged.wqe_active;
        let filling = peek!((*untagged).wr_status) != SIW_WR_IDLE;
        (
            // A send has its key to invalidate in the same place.
            u32::from_be(peek!((*raw).rx_stream.hdr.rwrite.sink_stag)),
            active(untagged),
            active(&raw const (*raw).rx_tagged.wqe_active),
            filling.then(|| peek!((*untagged).bytes)),
        )
    };
    let posted = posted.filter(|_| frame.operation == Some(Operation::Send));
    let plain = |check| (check, None);
    let (refused, key) = match (codes.layer.into(), codes.kind.into(), codes.code.into()) {
        (TERM_ERROR_LAYER_LLP, _, LLP_ECODE_RECEIVED_CRC) => plain(Check::Crc),
        (TERM_ERROR_LAYER_LLP, _, LLP_ECODE_FPDU_START) => plain(Check::ShortFrame),
        // The connection's set-up has failed, and there is no frame.
        (TERM_ERROR_LAYER_LLP, ..) => return Failure::refused(Check::Protocol, None, None),
        (DDP, DDP_ETYPE_TAGGED_BUF, DDP_ECODE_T_VERSION)
        | (DDP, UNTAGGED, DDP_ECODE_UT_VERSION) => plain(Check::DdpVersion),
        (DDP, UNTAGGED, DDP_ECODE_UT_INVALID_QN) => plain(Check::QueueNumber),
        (DDP, UNTAGGED, DDP_ECODE_UT_INVALID_MSN_RANGE) => plain(Check::Sequence),
        (DDP, UNTAGGED, DDP_ECODE_UT_INVALID_MO) => plain(Check::Offset),
        (DDP, UNTAGGED, _) if posted.is_some() => plain(Check::ReceiveTooSmall),
        (DDP, UNTAGGED, _) => plain(Check::NoReceive),
        (RDMAP, _, RDMAP_ECODE_VERSION) => plain(Check::RdmapVersion),
        (RDMAP, _, RDMAP_ECODE_OPCODE) => plain(Check::Opcode),
        (RDMAP, _, RDMAP_ECODE_CATASTROPHIC_STREAM) => plain(Check::NoResources),
        (RDMAP, _, RDMAP_ECODE_CANNOT_INVALIDATE) => {
            by_key(check(qp, Access::invalidate(stag)), Check::Protocol)
        }
        (_, kind, _) => match frame.operation {
            Some(Operation::Write) => {
                let (address, length) = (frame.address.unwrap_or(0), frame.payload.unwrap_or(0));
                let access = Access::new(
                    KeyRole::Remote,
                    stag,
                    IB_ACCESS_REMOTE_WRITE,
                    address,
                    length,
                );
                let tagged = kind == DDP_ETYPE_TAGGED_BUF;
                by_key(
                    check(qp, access),
                    if tagged {
                        Check::Offset
                    } else {
                        Check::MemoryFault
                    },
                )
            }
            Some(Operation::Send) => {
                let key = queues::segments(receive.sge, receive.num_sge)
                    .filter(|sge| sge.length != 0)
                    .find_map(|sge| check(qp, Access::segment(KeyRole::Receive, true, sge)));
                by_key(key, Check::MemoryFault)
            }
            Some(Operation::ReadResponse) => {
                let expected = queues::reads(qp).next().is_some();
                by_key(
                    check_send(qp, read, true).filter(|_| expected),
                    Check::BadResponse,
                )
            }
            _ => plain(Check::Protocol),
        },
    };
    // These come before the rest of the header has been read, or mean that it cannot be trusted.
    if matches!(
        refused,
        Check::DdpVersion | Check::RdmapVersion | Check::Opcode | Check::ShortFrame
    ) {
        frame = Incoming {
            wire_opcode: frame.wire_opcode,
            ..Incoming::default()
        };
    }
    Failure {
        key,
        ..Failure::refused(refused, Some(frame), posted)
    }
}

/// Returns the failure for which this end is about to send a Terminate.
pub(super) fn local_failure(qp: SiwQp<'_>, codes: Terminate, sending: bool) -> Failure {
    let failure = if sending {
        while_sending(qp)
    } else {
        while_receiving(qp, codes)
    };
    Failure {
        terminate: Some(codes),
        keeps_state: sending || failure.key.is_some_and(|k| k.role == KeyRole::Invalidate),
        ..failure
    }
}

/// Returns the failure that the peer's Terminate reports. The owner will see only flushes.
pub(super) fn peer_failure(qp: SiwQp<'_>) -> Failure {
    // SAFETY: `hdr` lies within the `siw_qp` that `qp` borrows, and any bytes are valid for it. The
    // shims read only the copy.
    let codes = unsafe {
        let header = &mut peek!((*qp.raw()).rx_stream.hdr.terminate);
        Terminate {
            layer: bindings::rdma_helper_siw_term_layer(header),
            kind: bindings::rdma_helper_siw_term_etype(header),
            code: bindings::rdma_helper_siw_term_ecode(header),
        }
    };
    // A write or send has completed once it is in the socket, so only a read can be named.
    let unknown = WorkRequest::default();
    let (status, request) = match (codes.layer.into(), codes.kind.into()) {
        (TERM_ERROR_LAYER_RDMAP, RDMAP_ETYPE_REMOTE_PROTECTION) => {
            let read = queues::reads(qp).next().unwrap_or(unknown);
            (
                Status::RemAccessErr,
                WorkRequest {
                    progress: None,
                    ..read
                },
            )
        }
        (TERM_ERROR_LAYER_DDP, DDP_ETYPE_TAGGED_BUF) => (Status::RemAccessErr, unknown),
        (TERM_ERROR_LAYER_DDP, DDP_ETYPE_UNTAGGED_BUF) => (Status::RemInvReqErr, unknown),
        _ => (Status::RemOpErr, unknown),
    };
    let error = WorkError {
        hidden: true,
        ..WorkError::new(status, request)
    };
    Failure {
        error: Some(error),
        terminate: Some(codes),
        ..Failure::at(Site::PeerTerminated)
    }
}
