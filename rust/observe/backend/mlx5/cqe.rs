// SPDX-License-Identifier: GPL-2.0

//! Completion entries.
//!
//! C header: [`include/linux/mlx5/device.h`](srctree/include/linux/mlx5/device.h)

use crate::bindings::{self, mlx5_err_cqe};
use core::mem::offset_of;
use kernel::prelude::*;
use rdma::names::Status;

/// The end of an entry of either size. Payload can be anywhere before it, but never here.
#[derive(Clone, Copy, PartialEq, FromBytes)]
#[repr(C)]
pub(super) struct Cqe {
    /// In a success, this and the next two fields are the time.
    _time: [u8; 6],
    pub(super) vendor_syndrome: u8,
    syndrome: u8,
    opcode_and_qpn: u32,
    wqe_counter: u16,
    _signature: u8,
    op_own: u8,
}

const _: () = {
    let start = size_of::<mlx5_err_cqe>() - size_of::<Cqe>();
    assert!(offset_of!(mlx5_err_cqe, syndrome) == start + offset_of!(Cqe, syndrome));
    assert!(offset_of!(mlx5_err_cqe, wqe_counter) == start + offset_of!(Cqe, wqe_counter));
};

/// Which work queue an entry is of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Queue {
    Send,
    Receive,
}

/// With this, libmlx5 posts an SRQ's receive again after a page fault, and reports nothing.
const PAGE_FAULT: u8 = 0x93;

impl Cqe {
    fn opcode(self) -> u32 {
        (self.op_own >> 4).into()
    }

    /// Whether the card has ever written it.
    pub(super) fn is_valid(self) -> bool {
        self.opcode() != bindings::MLX5_CQE_INVALID
    }

    /// Returns the bit that flips with each lap of the ring.
    pub(super) fn owner(self) -> bool {
        self.op_own & 1 != 0
    }

    /// Whether it begins a run of compressed entries, which leaves some slots unwritten.
    pub(super) fn is_compressed(self) -> bool {
        self.op_own & 0xc == 0xc
    }

    pub(super) fn is_error(self) -> bool {
        use bindings::{MLX5_CQE_REQ_ERR, MLX5_CQE_RESP_ERR};
        matches!(self.opcode(), MLX5_CQE_REQ_ERR | MLX5_CQE_RESP_ERR)
    }

    pub(super) fn is_sent(self) -> bool {
        self.opcode() == bindings::MLX5_CQE_REQ
    }

    pub(super) fn qpn(self) -> u32 {
        u32::from_be(self.opcode_and_qpn) & 0xff_ffff
    }

    /// Returns the opcode of a send's request.
    pub(super) fn wqe_opcode(self) -> u32 {
        u32::from_be(self.opcode_and_qpn) >> 24
    }

    pub(super) fn wqe_counter(self) -> u16 {
        u16::from_be(self.wqe_counter)
    }

    /// Returns the queue and the status, unless it completes no work request.
    pub(super) fn outcome(self) -> Option<(Queue, Status)> {
        use bindings::*;
        Some(match self.opcode() {
            MLX5_CQE_REQ => (Queue::Send, Status::Success),
            MLX5_CQE_RESP_WR_IMM..=MLX5_CQE_RESP_SEND_INV => (Queue::Receive, Status::Success),
            MLX5_CQE_REQ_ERR => (Queue::Send, self.status()?),
            MLX5_CQE_RESP_ERR => (Queue::Receive, self.status()?),
            _ => return None,
        })
    }

    fn status(self) -> Option<Status> {
        use bindings::*;
        Some(match self.syndrome.into() {
            0 => return None,
            MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR => Status::LocLenErr,
            MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR => Status::LocQpOpErr,
            MLX5_CQE_SYNDROME_LOCAL_PROT_ERR => Status::LocProtErr,
            MLX5_CQE_SYNDROME_WR_FLUSH_ERR => Status::WrFlushErr,
            MLX5_CQE_SYNDROME_MW_BIND_ERR => Status::MwBindErr,
            MLX5_CQE_SYNDROME_BAD_RESP_ERR => Status::BadRespErr,
            MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR => Status::LocAccessErr,
            MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR => Status::RemInvReqErr,
            MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR => Status::RemAccessErr,
            MLX5_CQE_SYNDROME_REMOTE_OP_ERR => Status::RemOpErr,
            MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR => Status::RetryExcErr,
            MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR => Status::RnrRetryExcErr,
            MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR if self.vendor_syndrome == PAGE_FAULT => {
                return None
            }
            MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR => Status::RemAbortErr,
            _ => Status::GeneralErr,
        })
    }
}
