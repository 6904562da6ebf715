// SPDX-License-Identifier: GPL-2.0

//! The transport headers of a packet that rxe has received.

use super::qp::{RxeQp, Task};
use crate::{
    bindings::{self, *},
    event::Operation,
};

/// The size of the base transport header.
const BTH: usize = 12;

/// What a request's RETH or AtomicETH names.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) address: u64,
    pub(super) key: u32,
    pub(super) length: u32,
}

/// A copy of a packet's headers.
pub(super) struct Packet {
    pub(super) opcode: u8,
    pub(super) psn: u32,
    /// rxe's own description of the opcode.
    mask: u32,
    /// From the start of the BTH to the end of the ICRC.
    length: u32,
    /// Enough for the longest header that is looked into; zeros beyond the packet's end.
    bytes: [u8; 32],
}

impl Packet {
    /// If any buffer looks like a request or a negative acknowledgement that rxe has received,
    /// returns the queue pair that it names and the task that would deal with it.
    ///
    /// # Safety
    ///
    /// `skb` is valid, and nothing else uses it.
    #[inline]
    pub(super) unsafe fn classify(skb: *mut sk_buff) -> Option<(*mut rxe_qp, Task)> {
        // SAFETY: Any bytes of the control block are valid for the description. However little data
        // a buffer has, its shared part follows in the same allocation.
        unsafe {
            let info: &rxe_pkt_info = &*skb.byte_add(RDMA_HELPER_SKB_CB as usize).cast();
            if info.hdr != *skb.byte_add(RDMA_HELPER_SKB_DATA as usize).cast() {
                None
            } else if info.mask & RXE_REQ_MASK != 0 {
                Some((info.qp, Task::Receive))
            } else {
                let answer = u32::from(info.opcode) == IB_OPCODE_RC_ACKNOWLEDGE;
                (answer && info.hdr.add(BTH).read() >> 5 != 0).then_some((info.qp, Task::Send))
            }
        }
    }

    /// # Safety
    ///
    /// `skb` is null, or a packet that rxe has accepted for `qp` and that nothing frees meanwhile.
    pub(super) unsafe fn read(qp: RxeQp<'_>, skb: *mut sk_buff) -> Option<Self> {
        if skb.is_null() {
            return None;
        }
        // SAFETY: The description lies in the buffer's control block. The header pointer is only
        // followed as far as it is within the buffer's linear data.
        unsafe {
            let info: &rxe_pkt_info = &*skb.byte_add(RDMA_HELPER_SKB_CB as usize).cast();
            let head = bindings::rdma_helper_skb_head(skb).addr();
            let tail = bindings::rdma_helper_skb_tail_pointer(skb).addr();
            let available = tail.saturating_sub(info.hdr.addr());
            if info.qp != qp.raw() || info.hdr.addr() < head || available < BTH {
                return None;
            }
            let mut bytes = [0; 32];
            info.hdr
                .copy_to(bytes.as_mut_ptr(), available.min(bytes.len()));
            Some(Self {
                opcode: info.opcode,
                psn: info.psn,
                mask: info.mask,
                length: info.paylen.into(),
                bytes,
            })
        }
    }

    pub(super) fn has(&self, mask: u32) -> bool {
        self.mask & mask != 0
    }

    /// Returns `N` bytes from `offset` bytes past the BTH.
    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        let rest = self.bytes.get(BTH.saturating_add(offset)..);
        rest.and_then(<[u8]>::first_chunk)
            .copied()
            .unwrap_or([0; N])
    }

    pub(super) fn operation(&self) -> Option<Operation> {
        let operations = [
            (RXE_SEND_MASK, Operation::Send),
            (RXE_ATOMIC_WRITE_MASK, Operation::AtomicWrite),
            (RXE_WRITE_MASK, Operation::Write),
            (RXE_READ_MASK, Operation::Read),
            (RXE_ATOMIC_MASK, Operation::Atomic),
            (RXE_FLUSH_MASK, Operation::Flush),
        ];
        let found = operations.into_iter().find(|&(mask, _)| self.has(mask));
        found.map(|(_, operation)| operation)
    }

    pub(super) fn payload(&self) -> u32 {
        const ICRC: u32 = 4;
        let headers = [
            (RXE_DETH_MASK, 8),
            (RXE_FETH_MASK, 4),
            (RXE_RETH_MASK, 16),
            (RXE_ATMETH_MASK, 28),
            (RXE_IMMDT_MASK, 4),
            (RXE_IETH_MASK, 4),
        ];
        let [_, flags, ..] = self.bytes;
        let padding = u32::from(flags >> 4 & 3);
        let present = headers.into_iter().filter(|&(mask, _)| self.has(mask));
        let overhead = present
            .map(|(_, size)| size)
            .chain([BTH as u32, padding, ICRC]);
        overhead.fold(self.length, u32::saturating_sub)
    }

    /// Returns the target, which only the first packet of a message has.
    pub(super) fn target(&self) -> Option<Target> {
        let [address, key, length] = match self.has(RXE_FETH_MASK) {
            true => [4, 12, 16],
            false => [0, 8, 12],
        };
        self.has(RXE_RETH_MASK | RXE_ATMETH_MASK).then(|| Target {
            address: u64::from_be_bytes(self.field(address)),
            key: u32::from_be_bytes(self.field(key)),
            length: match self.has(RXE_RETH_MASK) {
                true => u32::from_be_bytes(self.field(length)),
                false => 8,
            },
        })
    }

    /// Returns the `ib_access_flags` that the request needs.
    pub(super) fn needs(&self) -> u32 {
        let [.., placement] = self.field::<4>(0);
        let flush = |kind, access| {
            if u32::from(placement) & kind != 0 {
                access
            } else {
                0
            }
        };
        match self.operation() {
            Some(Operation::Write | Operation::AtomicWrite) => IB_ACCESS_REMOTE_WRITE,
            Some(Operation::Read) => IB_ACCESS_REMOTE_READ,
            Some(Operation::Atomic) => IB_ACCESS_REMOTE_ATOMIC,
            Some(Operation::Flush) => {
                flush(IB_FLUSH_GLOBAL, IB_ACCESS_FLUSH_GLOBAL)
                    | flush(IB_FLUSH_PERSISTENT, IB_ACCESS_FLUSH_PERSISTENT)
            }
            _ => 0,
        }
    }

    pub(super) fn key_to_invalidate(&self) -> Option<u32> {
        self.has(RXE_IETH_MASK)
            .then(|| u32::from_be_bytes(self.field(0)))
    }

    /// Returns the timer code, if this is a receiver-not-ready answer.
    pub(super) fn rnr_timer(&self) -> Option<u8> {
        let [syndrome] = self.field(0);
        let acknowledges = u32::from(self.opcode) == IB_OPCODE_RC_ACKNOWLEDGE;
        (acknowledges && syndrome >> 5 == 1).then_some(syndrome & 0x1f)
    }
}
