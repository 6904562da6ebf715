// SPDX-License-Identifier: GPL-2.0

//! Work queue entries. Their keys, local addresses and inline payload are never read.
//!
//! C header: [`include/linux/mlx5/qp.h`](srctree/include/linux/mlx5/qp.h)

use super::cqe::Queue;
use crate::backend::buffer::{Buffer, Doorbell};
use crate::{
    bindings,
    event::{Contents, Excerpt, Opcode, WorkRequest},
};
use kernel::prelude::*;
use rdma::{
    attr::{Path, Route},
    names::SendOpcode,
};

/// A send takes whole slots of this size.
const SLOT: usize = 64;
/// Every segment of an entry is a multiple of this.
const UNIT: usize = 16;
const MAX_RECEIVE_STRIDE: usize = UNIT << 7;
/// The most outstanding sends that are counted.
const MAX_COUNTED: usize = 1024;
/// In a data segment's length: the payload follows. In a destination: so does a global route.
const TOP_BIT: u32 = 1 << 31;
/// In the third word of a control segment: `MLX5_WQE_CTRL_CQ_UPDATE`.
const SIGNALLED: u32 = 2 << 2;

/// What comes between the control segment of a send and the segments of its operation.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Header {
    None,
    /// The address vector of UD and DC.
    Address,
    /// That, and then segments for offloads, of a length that we do not know.
    Offloads,
}

/// The sizes of the queues. The receive queue comes first in their memory.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) receives: usize,
    pub(super) receive_stride: usize,
    pub(super) send_slots: usize,
    pub(super) header: Header,
}

impl Shape {
    fn send_offset(&self) -> usize {
        self.receives.saturating_mul(self.receive_stride)
    }
}

pub(super) struct WorkQueues {
    buffer: Buffer,
    doorbell: Doorbell,
    shape: Shape,
    qpn: u32,
}

/// A send whose control segment names its queue pair and its place in the queue.
#[derive(Clone, Copy)]
pub(super) struct Send<'a> {
    queues: &'a WorkQueues,
    counter: u16,
    control: [u32; 2],
}

pub(super) fn send_opcode(opcode: u32) -> Option<SendOpcode> {
    use bindings::*;
    Some(match opcode {
        MLX5_OPCODE_SEND => SendOpcode::Send,
        MLX5_OPCODE_SEND_IMM => SendOpcode::SendWithImm,
        MLX5_OPCODE_SEND_INVAL => SendOpcode::SendWithInv,
        MLX5_OPCODE_RDMA_WRITE => SendOpcode::RdmaWrite,
        MLX5_OPCODE_RDMA_WRITE_IMM => SendOpcode::RdmaWriteWithImm,
        MLX5_OPCODE_RDMA_READ => SendOpcode::RdmaRead,
        MLX5_OPCODE_ATOMIC_CS => SendOpcode::AtomicCmpAndSwp,
        MLX5_OPCODE_ATOMIC_FA => SendOpcode::AtomicFetchAndAdd,
        _ => return None,
    })
}

impl WorkQueues {
    pub(super) fn new(
        memory: &Buffer,
        offset: usize,
        shape: Shape,
        doorbell: Doorbell,
        qpn: u32,
    ) -> Option<Self> {
        // The driver takes any stride from a process, and tells the card only its low bits.
        if shape.receives != 0 && shape.receive_stride > MAX_RECEIVE_STRIDE {
            return None;
        }
        let sends = shape.send_slots.checked_mul(SLOT)?;
        Some(Self {
            buffer: memory.part(offset, shape.send_offset().checked_add(sends)?)?,
            doorbell,
            shape,
            qpn,
        })
    }

    /// Returns how many slots have been posted from `counter` on, if the first is still there.
    fn posted_from(&self, queue: Queue, counter: u16) -> Option<u16> {
        let (posted, size) = match (queue, self.doorbell.read()?) {
            (Queue::Send, [_, sends]) => (sends, self.shape.send_slots),
            (Queue::Receive, [receives, _]) => (receives, self.shape.receives),
        };
        let ahead = (posted as u16).wrapping_sub(counter);
        (1..=size).contains(&ahead.into()).then_some(ahead)
    }

    pub(super) fn send(&self, counter: u16) -> Option<Send<'_>> {
        let mut send = Send {
            queues: self,
            counter,
            control: [0; 2],
        };
        send.control = [send.word(0)?, send.word(4)?];
        let [index, qpn] = send.control.map(|word| word >> 8);
        (index as u16 == counter && qpn == self.qpn).then_some(send)
    }

    /// Returns the size of a receive, unless a later one has taken its slot.
    fn receive_length(&self, counter: u16) -> Option<u32> {
        let Shape {
            receives,
            receive_stride,
            ..
        } = self.shape;
        let slot = usize::from(counter).checked_rem(receives)?;
        let start = slot.checked_mul(receive_stride)?;
        let mut total = 0u32;
        for offset in (start..start.checked_add(receive_stride)?).step_by(UNIT) {
            match u32::from_be(self.buffer.read(offset)?) {
                0 => break,
                length => total = total.checked_add(length)?,
            }
        }
        self.posted_from(Queue::Receive, counter)?;
        (total != 0).then_some(total)
    }

    pub(super) fn receive(&self, counter: u16) -> WorkRequest {
        WorkRequest {
            opcode: Some(Opcode::Receive),
            length: self.receive_length(counter),
            ..WorkRequest::default()
        }
    }

    /// Whether anything has been posted to a queue since the last reset, as far as we can tell.
    pub(super) fn is_used(&self, queue: Queue) -> bool {
        self.doorbell
            .read()
            .is_none_or(|[receives, sends]| match queue {
                Queue::Send => sends != 0,
                Queue::Receive => receives != 0,
            })
    }

    /// Returns the counter of the slot that the next send will take.
    pub(super) fn posted(&self) -> Option<u16> {
        self.doorbell.read().map(|[_, sends]| sends as u16)
    }

    /// Looks from `counter` on for a send that asks for a completion. Returns where it got to, and
    /// whether that is one.
    pub(super) fn next_signalled(&self, counter: u16) -> Option<(u16, bool)> {
        let Some(posted) = self.posted_from(Queue::Send, counter) else {
            return Some((self.posted()?, false));
        };
        let limit = posted.min(MAX_COUNTED as u16);
        let mut sends = (0..limit).filter_map(|ahead| self.send(counter.wrapping_add(ahead)));
        let signalled = sends.find(|send| send.word(8).is_some_and(|word| word & SIGNALLED != 0));
        Some(
            signalled.map_or((counter.wrapping_add(limit), false), |send| {
                (send.counter, true)
            }),
        )
    }

    fn sends_from(&self, counter: u16) -> Option<Excerpt<WorkRequest>> {
        let posted = self.posted_from(Queue::Send, counter)?;
        let following = |send: &Send<'_>| {
            let next = send.counter.wrapping_add(send.slots());
            (next.wrapping_sub(counter) < posted).then(|| self.send(next))?
        };
        let sends = || core::iter::successors(self.send(counter), following).take(MAX_COUNTED);
        Some(Excerpt::new(
            sends().count() as u32,
            sends().map_while(Send::request),
        ))
    }

    fn receives_from(&self, counter: u16) -> Option<Excerpt<WorkRequest>> {
        let posted = self.posted_from(Queue::Receive, counter)?;
        let receives = (0..posted).map(|ahead| self.receive(counter.wrapping_add(ahead)));
        Some(Excerpt::new(posted.into(), receives))
    }

    /// Copies the sends and the receives that have been posted from these counters on.
    pub(super) fn contents(&self, [send, receive]: [Option<u16>; 2]) -> Contents {
        let sends = send.and_then(|counter| self.sends_from(counter));
        Contents {
            wqe_size: 0,
            sends: sends.unwrap_or_else(|| Excerpt::new(0, core::iter::empty())),
            receives: receive.and_then(|counter| self.receives_from(counter)),
            send_completions: None,
            recv_completions: None,
            transport: None,
            waiting: None,
        }
    }
}

impl Send<'_> {
    /// Reads at `offset` in the entry, which wraps around the end of the queue.
    fn read<T: FromBytes>(&self, offset: usize) -> Option<T> {
        let shape = &self.queues.shape;
        let start = usize::from(self.counter).checked_mul(SLOT)?;
        let size = shape.send_slots.checked_mul(SLOT)?;
        let offset = start.checked_add(offset)?.checked_rem(size)?;
        self.queues
            .buffer
            .read(shape.send_offset().checked_add(offset)?)
    }

    fn word(&self, offset: usize) -> Option<u32> {
        self.read(offset).map(u32::from_be)
    }

    fn units(&self) -> u16 {
        let [_, qpn_and_units] = self.control;
        qpn_and_units as u16 & 0x3f
    }

    fn slots(&self) -> u16 {
        self.units().div_ceil((SLOT / UNIT) as u16).max(1)
    }

    /// Whether the owner has not written another entry here meanwhile.
    fn is_intact(&self) -> bool {
        let now = self.queues.send(self.counter);
        now.is_some_and(|now| now.control == self.control)
    }

    /// Returns where the segments of the operation begin.
    fn body(&self) -> Option<usize> {
        match self.queues.shape.header {
            Header::None => Some(UNIT),
            Header::Address if self.word(UNIT + 8)? & TOP_BIT != 0 => Some(4 * UNIT),
            Header::Address => Some(2 * UNIT),
            Header::Offloads => None,
        }
    }

    /// Adds up the data segments from `offset` on.
    fn data_length(&self, mut offset: usize) -> Option<u32> {
        let mut total = 0u32;
        while offset < usize::from(self.units()).checked_mul(UNIT)? {
            // To the card, a pointer with a length of 0 is one to 2 GiB.
            let word = self.word(offset).filter(|&word| word != 0)?;
            let length = word & !TOP_BIT;
            let inline = if word == length { 0 } else { length as usize };
            total = total.checked_add(length)?;
            offset = offset.checked_add(inline.checked_add(4)?.checked_next_multiple_of(UNIT)?)?;
        }
        (offset == usize::from(self.units()).checked_mul(UNIT)?).then_some(total)
    }

    pub(super) fn request(self) -> Option<WorkRequest> {
        let [index_and_opcode, _] = self.control;
        let opcode = send_opcode(index_and_opcode & 0xff);
        let mut request = WorkRequest {
            opcode: opcode.map(Opcode::Send),
            ..WorkRequest::default()
        };
        if let Some((opcode, body)) = opcode.zip(self.body()) {
            let (remote, atomic) = match opcode {
                SendOpcode::AtomicCmpAndSwp | SendOpcode::AtomicFetchAndAdd => (UNIT, UNIT),
                _ if opcode.is_remote() => (UNIT, 0),
                _ => (0, 0),
            };
            request.length = self.data_length(body.checked_add(remote)?.checked_add(atomic)?);
            // An entry that ends early leaves what an older one had there, perhaps its payload.
            if remote != 0 && request.length.is_some() {
                request.remote_addr = self.read(body).map(u64::from_be);
            }
        }
        self.is_intact().then_some(request)
    }

    /// Returns the destination in the address vector, if there is one.
    pub(super) fn peer(self, roce: bool) -> Option<(u32, Option<Path>)> {
        let [index_and_opcode, _] = self.control;
        send_opcode(index_and_opcode & 0xff)?;
        if self.queues.shape.header == Header::None {
            return None;
        }
        let destination = self.word(UNIT + 8)?;
        let extended = destination & TOP_BIT != 0;
        if self.units() < if extended { 4 } else { 2 } {
            return None;
        }
        let [rate_and_level, _, lid @ ..] = self.read::<[u8; 4]>(UNIT + 12)?;
        let [_, _, traffic_class, hop_limit] = self.read::<[u8; 4]>(UNIT + 24)?;
        let (flow, gid) = (self.word(UNIT + 28)?, self.read::<[u8; 16]>(UNIT + 32)?);
        let global = extended && (roce || flow & (1 << 30) != 0) && gid != [0; 16];
        let path = Path {
            // On RoCE that field is the UDP port, and the level is shifted.
            dlid: Some(u16::from_be_bytes(lid)).filter(|&lid| !roce && lid != 0),
            service_level: (rate_and_level & 0xf) >> u8::from(roce),
            route: global.then(|| Route {
                destination: gid.into(),
                source_index: (flow >> 20) as u8,
                source: None,
                traffic_class,
                flow_label: flow & 0xf_ffff,
                has_flow_label: true,
                hop_limit,
            }),
        };
        let path = (path.dlid.is_some() || global).then_some(path);
        self.is_intact().then_some((destination & 0xff_ffff, path))
    }
}
