// SPDX-License-Identifier: GPL-2.0

//! What the firmware's notification of a queue pair's error says.

use super::{qp::BnxtQp, queues};
use crate::{
    backend::reasons::look_up,
    bindings::{self, creq_qp_error_notification},
    event::{Check, Failure, KeyCheck, KeyFault, KeyRole, Site, WorkError},
};
use rdma::names::Status;
use support::memory::read_nofault;

/// What has happened to a responder.
enum Response {
    Rkey(KeyFault),
    Refused(Check),
    /// The message is longer than the receive.
    TooLong,
    /// The receive's buffer cannot be used.
    BadReceive,
}

fn of_requester(code: u32) -> (Option<&'static str>, Option<Status>) {
    look_up!(code, CREQ_QP_ERROR_NOTIFICATION_REQ_ERR_STATE_REASON_, {
        REQ_TIMEOUT_RETRY_LIMIT => Status::RetryExcErr,
        REQ_RNR_TIMEOUT_RETRY_LIMIT => Status::RnrRetryExcErr,
        REQ_NAK_ARRIVAL_1 => Status::RemInvReqErr,
        REQ_NAK_ARRIVAL_2 => Status::RemAccessErr,
        REQ_NAK_ARRIVAL_3 => Status::RemOpErr,
        REQ_RX_MEMORY_ERROR => Status::LocProtErr,
        REQ_TX_MEMORY_ERROR => Status::LocProtErr,
        REQ_INVALID_READ_RESP => Status::BadRespErr,
        REQ_ILLEGAL_BIND => Status::MwBindErr,
        REQ_WQE_FORMAT_ERROR => Status::LocQpOpErr,
        REQ_OPCODE_ERROR,
        REQ_NAK_ARRIVAL_4,
        REQ_READ_RESP_LENGTH,
        REQ_ILLEGAL_FAST_REG,
        REQ_ILLEGAL_INVALIDATE,
        REQ_CMP_ERROR,
        REQ_RETRAN_LOCAL_ERROR,
        REQ_ORRQ_FORMAT_ERROR,
        REQ_INVALID_AVID_ERROR,
        REQ_AV_DOMAIN_ERROR,
        REQ_CQ_LOAD_ERROR,
        REQ_SERV_TYPE_ERROR,
        REQ_INVALID_OP_ERROR,
        REQ_TX_PCI_ERROR,
        REQ_RX_PCI_ERROR,
        REQ_PROD_WQE_MSMTCH_ERROR,
        REQ_PSN_RANGE_CHECK_ERROR,
        REQ_RETX_SETUP_ERROR,
    })
}

fn of_responder(code: u32) -> (Option<&'static str>, Option<Response>) {
    use Response::*;

    look_up!(code, CREQ_QP_ERROR_NOTIFICATION_RES_ERR_STATE_REASON_, {
        RES_EXCEEDS_WQE => TooLong,
        RES_RX_INVALID_R_KEY => Rkey(KeyFault::Unknown),
        RES_RX_DOMAIN_ERROR => Rkey(KeyFault::WrongPd),
        RES_RX_NO_PERMISSION => Rkey(KeyFault::NoAccess),
        RES_RX_RANGE_ERROR => Rkey(KeyFault::OutOfBounds),
        RES_TX_INVALID_R_KEY => Rkey(KeyFault::Unknown),
        RES_TX_DOMAIN_ERROR => Rkey(KeyFault::WrongPd),
        RES_TX_NO_PERMISSION => Rkey(KeyFault::NoAccess),
        RES_TX_RANGE_ERROR => Rkey(KeyFault::OutOfBounds),
        RES_IRRQ_OFLOW => Refused(Check::NoResources),
        RES_UNALIGN_ATOMIC => Refused(Check::MisalignedAtomic),
        RES_MEMORY_ERROR => BadReceive,
        RES_EXCEED_MAX,
        RES_PAYLOAD_LENGTH_MISMATCH,
        RES_OPCODE_ERROR,
        RES_PSN_SEQ_ERROR_RETRY_LIMIT,
        RES_UNSUPPORTED_OPCODE,
        RES_REM_INVALIDATE,
        RES_SRQ_ERROR,
        RES_CMP_ERROR,
        RES_INVALID_DUP_RKEY,
        RES_WQE_FORMAT_ERROR,
        RES_IRRQ_FORMAT_ERROR,
        RES_CQ_LOAD_ERROR,
        RES_SRQ_LOAD_ERROR,
        RES_TX_PCI_ERROR,
        RES_RX_PCI_ERROR,
        RES_PSN_NOT_FOUND,
    })
}

pub(super) struct Notification(creq_qp_error_notification);

impl Notification {
    /// Reads an entry of the driver's event queue, unless it is of another kind.
    pub(super) fn at(address: usize) -> Option<Self> {
        let bytes: [u8; size_of::<creq_qp_error_notification>()] = read_nofault(address)?;
        // SAFETY: The structure is integers with no padding, so any bytes make a valid one.
        let raw: creq_qp_error_notification = unsafe { core::mem::transmute(bytes) };
        let kind = u32::from(raw.type_) & bindings::CREQ_QP_ERROR_NOTIFICATION_TYPE_MASK;
        (kind == bindings::CREQ_QP_ERROR_NOTIFICATION_TYPE_QP_EVENT
            && u32::from(raw.event)
                == bindings::CREQ_QP_ERROR_NOTIFICATION_EVENT_QP_ERROR_NOTIFICATION)
            .then_some(Self(raw))
    }

    /// A notification with no reason is of a move to ERR that was asked for.
    pub(super) fn failure(&self, qp: BnxtQp<'_>) -> Option<Failure> {
        // With both, the driver goes by the responder's too.
        match (self.0.req_err_state_reason, self.0.res_err_state_reason) {
            (0, 0) => None,
            (code, 0) => Some(self.requester(qp, code.into())),
            (_, code) => Some(self.responder(qp, code.into())),
        }
    }

    fn requester(&self, qp: BnxtQp<'_>, code: u32) -> Failure {
        let (name, status) = of_requester(code);
        let request = || queues::failed_send(qp, u16::from_le(self.0.sq_cons_idx));
        Failure {
            error: status.map(|status| WorkError::new(status, request().unwrap_or_default())),
            ..Failure::at(Site::Requester)
        }
        .because(code, name)
    }

    fn responder(&self, qp: BnxtQp<'_>, code: u32) -> Failure {
        let (name, response) = of_responder(code);
        let refused = |check| Failure::refused(check, None, None);
        let receive = |status| {
            let request = queues::failed_receive(qp, u16::from_le(self.0.rq_cons_idx));
            Some(WorkError::new(status, request))
        };
        let failure = match response {
            Some(Response::Rkey(fault)) => Failure {
                key: Some(KeyCheck {
                    role: KeyRole::Remote,
                    access: None,
                    fault,
                    region: None,
                }),
                ..refused(Check::Key)
            },
            Some(Response::Refused(check)) => refused(check),
            Some(Response::TooLong) => Failure {
                error: receive(Status::LocLenErr),
                ..refused(Check::ReceiveTooSmall)
            },
            Some(Response::BadReceive) => Failure {
                error: receive(Status::LocProtErr),
                ..Failure::at(Site::Responder)
            },
            None => Failure::at(Site::Responder),
        };
        failure.because(code, name)
    }
}
