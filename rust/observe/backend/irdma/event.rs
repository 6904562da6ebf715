// SPDX-License-Identifier: GPL-2.0

//! What an asynchronous event (AE) of the hardware says.

use crate::{
    backend::reasons::look_up,
    event::{Check, Failure, Opcode, Site, WorkError, WorkRequest},
};
use kernel::bindings::{ECONNRESET, ETIMEDOUT};
use rdma::names::Status;

enum Meaning {
    /// No failure, or the sequel of one that an earlier event has told of.
    Routine,
    Reset,
    Unanswered,
    /// A request of this end has failed.
    Request(Status),
    /// The same, if the event is of the send queue.
    OnSend(Status),
    /// A key was refused. Unless the event is of a work queue, it may be either end's.
    Key,
    Refused(Check),
}

fn meaning(code: u32) -> (Option<&'static str>, Option<Meaning>) {
    use Meaning::*;

    look_up!(code, IRDMA_AE_, {
        AMP_UNALLOCATED_STAG => Key,
        AMP_INVALID_STAG => Key,
        AMP_BAD_QP => Key,
        AMP_BAD_PD => Key,
        AMP_BAD_STAG_KEY => Key,
        AMP_BAD_STAG_INDEX => Key,
        AMP_BOUNDS_VIOLATION => Key,
        AMP_RIGHTS_VIOLATION => Key,
        AMP_TO_WRAP => Key,
        AMP_MWBIND_VALID_STAG => Request(Status::MwBindErr),
        AMP_MWBIND_INVALID_RIGHTS => Request(Status::MwBindErr),
        AMP_MWBIND_INVALID_BOUNDS => Request(Status::MwBindErr),
        AMP_MWBIND_BIND_DISABLED => Request(Status::MwBindErr),
        UDA_XMIT_DGRAM_TOO_LONG => Request(Status::LocLenErr),
        BAD_CLOSE => Routine,
        RDMAP_ROE_BAD_LLP_CLOSE => Routine,
        IB_RREQ_AND_Q1_FULL => Refused(Check::NoResources),
        IB_INVALID_REQUEST => OnSend(Status::RemInvReqErr),
        WQE_UNEXPECTED_OPCODE => OnSend(Status::LocQpOpErr),
        IB_REMOTE_ACCESS_ERROR => Request(Status::RemAccessErr),
        IB_REMOTE_OP_ERROR => Request(Status::RemOpErr),
        DDP_UBE_DDP_MESSAGE_TOO_LONG_FOR_AVAILABLE_BUFFER => Refused(Check::ReceiveTooSmall),
        DDP_UBE_INVALID_MSN_NO_BUFFER_AVAILABLE => Refused(Check::NoReceive),
        LLP_CLOSE_COMPLETE => Routine,
        LLP_CONNECTION_RESET => Reset,
        LLP_FIN_RECEIVED => Routine,
        LLP_RECEIVED_MPA_CRC_ERROR => Refused(Check::Crc),
        LLP_TERMINATE_RECEIVED => Routine,
        LLP_TOO_MANY_RETRIES => Unanswered,
        LLP_DOUBT_REACHABILITY => Routine,
        LLP_CONNECTION_ESTABLISHED => Routine,
        LLP_TOO_MANY_RNRS => Request(Status::RnrRetryExcErr),
        RESOURCE_EXHAUSTION => Routine,
        RESET_SENT => Routine,
        TERMINATE_SENT => Routine,
        RESET_NOT_SENT => Routine,
        QP_SUSPEND_COMPLETE => Routine,
        AMP_FASTREG_VALID_STAG,
        AMP_FASTREG_MW_STAG,
        AMP_FASTREG_INVALID_RIGHTS,
        AMP_FASTREG_INVALID_LENGTH,
        AMP_INVALIDATE_SHARED,
        AMP_INVALIDATE_NO_REMOTE_ACCESS_RIGHTS,
        AMP_INVALIDATE_MR_WITH_BOUND_WINDOWS,
        AMP_MWBIND_OF_MR_STAG,
        AMP_MWBIND_TO_ZERO_BASED_STAG,
        AMP_MWBIND_TO_MW_STAG,
        AMP_MWBIND_TO_INVALID_PARENT,
        PRIV_OPERATION_DENIED,
        AMP_INVALIDATE_TYPE1_MW,
        AMP_MWBIND_ZERO_BASED_TYPE1_MW,
        AMP_FASTREG_INVALID_PBL_HPS_CFG,
        AMP_MWBIND_WRONG_TYPE,
        AMP_FASTREG_PBLE_MISMATCH,
        UDA_XMIT_BAD_PD,
        UDA_XMIT_DGRAM_TOO_SHORT,
        UDA_L4LEN_INVALID,
        RDMA_READ_WHILE_ORD_ZERO,
        STAG_ZERO_INVALID,
        WQE_INVALID_PARAMETER,
        WQE_INVALID_FRAG_DATA,
        WQE_LSMM_TOO_LONG,
        ATOMIC_ALIGNMENT,
        ATOMIC_MASK,
        INVALID_REQUEST,
        PCIE_ATOMIC_DISABLE,
        DDP_INVALID_MSN_GAP_IN_MSN,
        DDP_UBE_INVALID_DDP_VERSION,
        DDP_UBE_INVALID_MO,
        DDP_UBE_INVALID_QN,
        DDP_NO_L_BIT,
        RDMAP_ROE_INVALID_RDMAP_VERSION,
        RDMAP_ROE_UNEXPECTED_OPCODE,
        ROE_INVALID_RDMA_READ_REQUEST,
        ROE_INVALID_RDMA_WRITE_OR_READ_RESP,
        ROCE_RSP_LENGTH_ERROR,
        ROCE_EMPTY_MCG,
        ROCE_BAD_MC_IP_ADDR,
        ROCE_BAD_MC_QPID,
        MCG_QP_PROTOCOL_MISMATCH,
        INVALID_ARP_ENTRY,
        INVALID_TCP_OPTION_RCVD,
        STALE_ARP_ENTRY,
        INVALID_AH_ENTRY,
        LLP_RECEIVED_MARKER_AND_LENGTH_FIELDS_DONT_MATCH,
        LLP_SEGMENT_TOO_SMALL,
        LLP_SYN_RECEIVED,
        LLP_TOO_MANY_KEEPALIVE_RETRIES,
        LCE_QP_CATASTROPHIC,
        LCE_FUNCTION_CATASTROPHIC,
        LCE_CQ_CATASTROPHIC,
        REMOTE_QP_CATASTROPHIC,
        LOCAL_QP_CATASTROPHIC,
        RCE_QP_CATASTROPHIC,
        ADAPTER_CATASTROPHIC,
    })
}

pub(super) struct AsyncEvent {
    pub(super) code: u32,
    /// Whether it is of an entry of the send queue, and of the receive queue.
    pub(super) of_send: bool,
    pub(super) of_receive: bool,
}

impl AsyncEvent {
    /// Describes it, whatever it means, as having happened at `site`.
    pub(super) fn at(&self, site: Site) -> Failure {
        Failure::at(site).because(self.code, meaning(self.code).0)
    }

    pub(super) fn failure(&self, iwarp: bool) -> Option<Failure> {
        let (name, meaning) = meaning(self.code);
        let failed = |site, status, opcode| {
            let request = WorkRequest {
                opcode,
                ..WorkRequest::default()
            };
            Failure {
                error: Some(WorkError::new(status, request)),
                ..Failure::at(site)
            }
        };
        let request = |status| failed(Site::Requester, status, None);
        let lost = |errno: u32| Failure {
            socket_error: Some(errno as i32),
            ..Failure::at(Site::ConnectionLost)
        };
        let failure = match meaning {
            _ if self.code == 0 => return None,
            Some(Meaning::Routine) => return None,
            Some(Meaning::Reset) => lost(ECONNRESET),
            Some(Meaning::Unanswered) if iwarp => lost(ETIMEDOUT),
            Some(Meaning::Unanswered) => request(Status::RetryExcErr),
            Some(Meaning::Request(status)) => request(status),
            Some(Meaning::OnSend(status)) if self.of_send => request(status),
            Some(Meaning::Key) if self.of_send => request(Status::LocProtErr),
            Some(Meaning::Key) if self.of_receive => {
                failed(Site::Responder, Status::LocProtErr, Some(Opcode::Receive))
            }
            Some(Meaning::Refused(check)) => Failure::refused(check, None, None),
            _ if self.of_send => Failure::at(Site::Requester),
            _ if self.of_receive => Failure::at(Site::Responder),
            _ => Failure::at(Site::Device),
        };
        Some(failure.because(self.code, name))
    }
}
