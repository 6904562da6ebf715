// SPDX-License-Identifier: GPL-2.0

//! Working out which check made rxe's responder refuse a request.
//!
//! The driver keeps only a status that many checks share. So this goes through the same checks, in
//! the driver's order, before the packet is freed.

use super::{
    completions, keys,
    packet::{Packet, Target},
    qp::RxeQp,
};
use crate::{
    bindings::{self, *},
    event::{
        Access, Check, Failure, Incoming, KeyCheck, KeyRole, Operation, Site, WorkError,
        WorkRequest,
    },
};
use rdma::names::QpType;
use support::{lock::try_locked, peek};

/// The bytes of network header that a datagram puts at the start of a receive.
const GRH: u32 = size_of::<ib_grh>() as u32;

/// The responder's own copy of the receive that it is filling.
#[derive(Clone, Copy)]
struct Receive<'a> {
    length: u32,
    room: u32,
    segments: &'a [ib_sge],
}

impl Receive<'_> {
    fn bad_key(self, qp: RxeQp<'_>) -> Option<KeyCheck> {
        let used = self.segments.iter().filter(|sge| sge.length != 0);
        used.map(|&sge| Access::segment(KeyRole::Receive, true, sge))
            .find_map(|access| keys::check(qp, access))
    }
}

fn bad_rkey(qp: RxeQp<'_>, target: Target, needs: u32) -> Option<KeyCheck> {
    let Target {
        address,
        key,
        length,
    } = target;
    let access = Access::new(KeyRole::Remote, key, needs, address, length);
    keys::check(qp, access)
}

/// The state of the responder, and the packet that it refused.
struct Responder<'a> {
    qp: RxeQp<'a>,
    packet: Packet,
    status: u32,
    /// Whether the peer is told with a NAK.
    nak: bool,
    /// The opcode of the last packet that was accepted, or -1.
    previous: i32,
    mtu: u32,
    grants: u32,
    read_depth: u8,
    /// Where the packet's data goes; for a later packet, what is left of the message.
    target: Target,
    receive: Option<Receive<'a>>,
}

/// Returns why the responder has refused `packet`, which it has just finished with, if it has.
pub(super) fn refusal(qp: RxeQp<'_>, packet: Packet) -> Option<Failure> {
    // SAFETY: `qp.raw()` is the borrowed `Qp`, which `RxeQp::new` found to be an `rxe_qp`.
    let (fatal, psn) = unsafe {
        let state = &raw const (*qp.raw()).resp;
        (peek!((*state).goto_error) != 0, peek!((*state).psn))
    };
    // Only with an SRQ do the unreliable transports survive an error. Its status then stays while
    // the rest of the message is dropped.
    let survives = qp.0.kind() != QpType::Rc
        && qp.0.shared_queues().srq.is_some()
        && qp.state() != IB_QPS_ERR
        && (packet.has(RXE_START_MASK) || packet.psn == psn);
    (fatal || survives).then(|| examine(qp, Some(packet), fatal))?
}

/// Returns what still shows of the refusal that is putting `qp` into the error state, if one is.
pub(super) fn past_refusal(qp: RxeQp<'_>) -> Option<Failure> {
    let check = match qp.status() {
        IB_WC_SUCCESS => return None,
        IB_WC_REM_ACCESS_ERR => Check::Key,
        IB_WC_LOC_QP_OP_ERR => Check::BadReceive,
        _ => Check::Protocol,
    };
    Some(Failure {
        error: examine(qp, None, true)?.error,
        ..Failure::refused(check, None, None)
    })
}

/// Returns the refusal that the responder is in the middle of on another thread, if any.
pub(super) fn refusal_in_progress(qp: RxeQp<'_>) -> Option<Failure> {
    let raw = qp.raw();
    // SAFETY: `raw` is the borrowed `Qp`, which `RxeQp::new` found to be an `rxe_qp`. A packet
    // leaves `req_pkts`, under its lock, before it is freed. That of a refusal stays at the head
    // until the peer has been told.
    let packet = unsafe {
        if peek!((*raw).resp.goto_error) == 0 {
            return None;
        }
        let queue = &raw mut (*raw).req_pkts;
        let lock = &raw mut (*queue).lock;
        try_locked(lock, || {
            Packet::read(qp, bindings::rdma_helper_skb_peek(queue))
        })
        .flatten()
        .filter(|packet| qp.0.kind() != QpType::Rc || packet.psn == peek!((*raw).resp.psn))
    };
    examine(qp, packet, true)
}

fn examine(qp: RxeQp<'_>, packet: Option<Packet>, fatal: bool) -> Option<Failure> {
    let raw = qp.raw();
    // SAFETY: `raw` is the borrowed `Qp`, which `RxeQp::new` found to be an `rxe_qp`. Any bytes are
    // valid for `resp`, and none of its pointers is followed.
    let state = unsafe { peek!((*raw).resp) };
    let copy = &state.srq_wqe;
    // The copy of a receive outlasts its use, so only a completion tells that it has failed.
    let consumed = (fatal && !state.wqe.is_null())
        || completions::receive_failed(qp, copy.wqe.wr_id, state.status);
    if !fatal && !consumed {
        return None;
    }
    let receive = consumed.then(|| Receive {
        length: copy.wqe.dma.length,
        room: copy.wqe.dma.resid,
        segments: copy
            .sge
            .get(..copy.wqe.dma.num_sge as usize)
            .unwrap_or_default(),
    });

    let running = Target {
        address: state.va,
        key: state.rkey,
        length: state.resid,
    };
    // The packet can be out of reach, between its queue and the tracepoint. A key still shows.
    let without_packet = || {
        let key = match state.status {
            IB_WC_REM_ACCESS_ERR => bad_rkey(qp, running, 0),
            IB_WC_LOC_QP_OP_ERR => receive.and_then(|receive| receive.bad_key(qp)),
            _ => None,
        };
        let posted = receive.map(|receive| receive.length);
        key.map_or(Failure::at(Site::Responder), |_| Failure {
            key,
            ..Failure::refused(Check::Key, None, posted)
        })
    };
    let failure = packet.map_or_else(without_packet, |packet| {
        // SAFETY: `raw` is the `rxe_qp` that `qp` borrows, and these fields are plain integers.
        let (mtu, grants, read_depth) = unsafe {
            let attr = &raw const (*raw).attr;
            (
                peek!((*raw).mtu),
                peek!((*attr).qp_access_flags),
                peek!((*attr).max_dest_rd_atomic),
            )
        };
        let responder = Responder {
            qp,
            status: state.status,
            nak: u32::from(state.aeth_syndrome) >> 5 != 0,
            previous: state.opcode,
            mtu,
            grants: grants as u32,
            read_depth,
            target: packet.target().unwrap_or(running),
            packet,
            receive,
        };
        responder.failure()
    });
    let request = WorkRequest::receive(copy.wqe.wr_id, copy.wqe.dma.length);
    let status = state.status.try_into().ok().filter(|_| consumed);
    Some(Failure {
        fatal,
        error: status.map(|status| WorkError::new(status, request)),
        ..failure
    })
}

impl Responder<'_> {
    fn failure(&self) -> Failure {
        let by_key = |key: Option<KeyCheck>| (key.map_or(Check::MemoryFault, |_| Check::Key), key);
        let (check, key) = match (self.status, self.receive) {
            (IB_WC_REM_ACCESS_ERR, _) => {
                by_key(bad_rkey(self.qp, self.target, self.packet.needs()))
            }
            (IB_WC_LOC_QP_OP_ERR, None) => (Check::BadReceive, None),
            (IB_WC_LOC_QP_OP_ERR, Some(receive)) if self.packet.payload() > receive.room => {
                (Check::ReceiveTooSmall, None)
            }
            (IB_WC_LOC_QP_OP_ERR, Some(receive)) => by_key(receive.bad_key(self.qp)),
            // The one refusal that rxe keeps from the peer.
            _ => match self.packet.key_to_invalidate().filter(|_| !self.nak) {
                Some(key) => by_key(keys::check(self.qp, Access::invalidate(key))),
                None => (self.invalid_request(), None),
            },
        };
        let posted = self.receive.map(|receive| receive.length);
        Failure {
            key,
            ..Failure::refused(check, Some(self.incoming()), posted)
        }
    }

    fn is_datagram(&self) -> bool {
        matches!(self.qp.0.kind(), QpType::Ud | QpType::Gsi)
    }

    fn incoming(&self) -> Incoming {
        let (operation, payload) = (self.packet.operation(), self.packet.payload());
        let sends = operation == Some(Operation::Send);
        let length = match self.receive.filter(|_| sends) {
            _ if self.is_datagram() => Some(payload.saturating_add(GRH)),
            Some(receive) => {
                // A key is invalidated after the payload has been stored; all else fails before.
                let stored = self.packet.key_to_invalidate().is_some() && !self.nak;
                let so_far = receive.length.saturating_sub(receive.room);
                Some(so_far.saturating_add(if stored { 0 } else { payload }))
            }
            None => self.packet.target().map(|target| target.length),
        };
        Incoming {
            operation,
            wire_opcode: self.packet.opcode,
            psn: Some(self.packet.psn),
            payload: Some(payload),
            length,
            partial: sends && !self.packet.has(RXE_END_MASK),
            address: self.packet.target().map(|target| target.address),
        }
    }

    fn sequence(&self) -> Option<Check> {
        // The low five bits of an opcode are the same for RC and UC.
        let open = match u8::try_from(self.previous).map(|opcode| u32::from(opcode & 0x1f)) {
            Ok(IB_OPCODE_SEND_FIRST | IB_OPCODE_SEND_MIDDLE) => Some(Operation::Send),
            Ok(IB_OPCODE_RDMA_WRITE_FIRST | IB_OPCODE_RDMA_WRITE_MIDDLE) => Some(Operation::Write),
            _ => None,
        };
        match (open, self.packet.has(RXE_START_MASK)) {
            (None, true) => None,
            (None, false) => Some(Check::MissingFirst),
            (Some(_), false) if open == self.packet.operation() => None,
            (Some(_), _) => Some(Check::MissingLast),
        }
    }

    fn packet_size(&self) -> Option<Check> {
        let (packet, payload) = (&self.packet, self.packet.payload());
        match (packet.has(RXE_START_MASK), packet.has(RXE_END_MASK)) {
            _ if !packet.has(RXE_PAYLOAD_MASK) => None,
            (true, true) => (payload > self.mtu).then_some(Check::PacketTooLong),
            (false, true) => (payload == 0 || payload > self.mtu).then_some(Check::BadLastPacket),
            (_, false) => (payload != self.mtu).then_some(Check::MtuMismatch),
        }
    }

    /// The checks that end in `IB_WC_REM_INV_REQ_ERR`.
    fn invalid_request(&self) -> Check {
        use Operation::{Atomic, AtomicWrite, Read, Write};

        if self.is_datagram() {
            return Check::ReceiveTooSmall;
        }
        let (operation, needs) = (self.packet.operation(), self.packet.needs());
        let needs_depth = matches!(operation, Some(Read | Atomic | AtomicWrite));
        let announced = self.packet.target().map_or(0, |target| target.length);
        self.sequence()
            .or((self.grants & needs != needs).then_some(Check::QpAccess))
            .or((needs_depth && self.read_depth == 0).then_some(Check::NoResources))
            .or(self.packet_size())
            .or((announced > 1 << 31).then_some(Check::RequestTooLong))
            .unwrap_or(match operation {
                Some(AtomicWrite) if announced != 8 || self.packet.payload() != 8 => {
                    Check::AtomicWriteLength
                }
                Some(Atomic | AtomicWrite) => Check::MisalignedAtomic,
                Some(Write) => Check::WriteLength,
                _ => Check::ReceiveTooSmall,
            })
    }
}
