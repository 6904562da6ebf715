// SPDX-License-Identifier: GPL-2.0

//! The enums of the verbs and connection manager APIs.
//!
//! C headers: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h),
//! [`include/rdma/rdma_cm.h`](srctree/include/rdma/rdma_cm.h)

use crate::c_enum::c_enum;

c_enum! {
    /// The state of a queue pair.
    QpState, "IB_QPS_" {
        Reset = IB_QPS_RESET,
        Init = IB_QPS_INIT,
        Rtr = IB_QPS_RTR,
        Rts = IB_QPS_RTS,
        Sqd = IB_QPS_SQD,
        Sqe = IB_QPS_SQE,
        Error = IB_QPS_ERR,
    }
}

c_enum! {
    /// The transport of a queue pair.
    QpType, "IB_QPT_" {
        Smi = IB_QPT_SMI,
        Gsi = IB_QPT_GSI,
        Rc = IB_QPT_RC,
        Uc = IB_QPT_UC,
        Ud = IB_QPT_UD,
        RawPacket = IB_QPT_RAW_PACKET,
        XrcIni = IB_QPT_XRC_INI,
        XrcTgt = IB_QPT_XRC_TGT,
        Driver = IB_QPT_DRIVER,
    }
}

c_enum! {
    /// The status of a work completion.
    Status, "IB_WC_" {
        Success = IB_WC_SUCCESS,
        LocLenErr = IB_WC_LOC_LEN_ERR,
        LocQpOpErr = IB_WC_LOC_QP_OP_ERR,
        LocEecOpErr = IB_WC_LOC_EEC_OP_ERR,
        LocProtErr = IB_WC_LOC_PROT_ERR,
        WrFlushErr = IB_WC_WR_FLUSH_ERR,
        MwBindErr = IB_WC_MW_BIND_ERR,
        BadRespErr = IB_WC_BAD_RESP_ERR,
        LocAccessErr = IB_WC_LOC_ACCESS_ERR,
        RemInvReqErr = IB_WC_REM_INV_REQ_ERR,
        RemAccessErr = IB_WC_REM_ACCESS_ERR,
        RemOpErr = IB_WC_REM_OP_ERR,
        RetryExcErr = IB_WC_RETRY_EXC_ERR,
        RnrRetryExcErr = IB_WC_RNR_RETRY_EXC_ERR,
        LocRddViolErr = IB_WC_LOC_RDD_VIOL_ERR,
        RemInvRdReqErr = IB_WC_REM_INV_RD_REQ_ERR,
        RemAbortErr = IB_WC_REM_ABORT_ERR,
        InvEecnErr = IB_WC_INV_EECN_ERR,
        InvEecStateErr = IB_WC_INV_EEC_STATE_ERR,
        FatalErr = IB_WC_FATAL_ERR,
        RespTimeoutErr = IB_WC_RESP_TIMEOUT_ERR,
        GeneralErr = IB_WC_GENERAL_ERR,
    }
}

c_enum! {
    /// The operation of a send work request.
    SendOpcode, "IB_WR_" {
        RdmaWrite = IB_WR_RDMA_WRITE,
        RdmaWriteWithImm = IB_WR_RDMA_WRITE_WITH_IMM,
        Send = IB_WR_SEND,
        SendWithImm = IB_WR_SEND_WITH_IMM,
        RdmaRead = IB_WR_RDMA_READ,
        AtomicCmpAndSwp = IB_WR_ATOMIC_CMP_AND_SWP,
        AtomicFetchAndAdd = IB_WR_ATOMIC_FETCH_AND_ADD,
        BindMw = IB_WR_BIND_MW,
        SendWithInv = IB_WR_SEND_WITH_INV,
        RdmaReadWithInv = IB_WR_RDMA_READ_WITH_INV,
        LocalInv = IB_WR_LOCAL_INV,
        Flush = IB_WR_FLUSH,
        AtomicWrite = IB_WR_ATOMIC_WRITE,
        RegMr = IB_WR_REG_MR,
    }
}

c_enum! {
    /// The operation of a successful work completion.
    CompletionOpcode, "IB_WC_" {
        Send = IB_WC_SEND,
        RdmaWrite = IB_WC_RDMA_WRITE,
        RdmaRead = IB_WC_RDMA_READ,
        CompSwap = IB_WC_COMP_SWAP,
        FetchAdd = IB_WC_FETCH_ADD,
        BindMw = IB_WC_BIND_MW,
        LocalInv = IB_WC_LOCAL_INV,
        AtomicWrite = IB_WC_ATOMIC_WRITE,
        RegMr = IB_WC_REG_MR,
        Flush = IB_WC_FLUSH,
        Recv = IB_WC_RECV,
        RecvRdmaWithImm = IB_WC_RECV_RDMA_WITH_IMM,
    }
}

c_enum! {
    /// An asynchronous event.
    Event, "IB_EVENT_" {
        CqErr = IB_EVENT_CQ_ERR,
        QpFatal = IB_EVENT_QP_FATAL,
        QpReqErr = IB_EVENT_QP_REQ_ERR,
        QpAccessErr = IB_EVENT_QP_ACCESS_ERR,
        CommEst = IB_EVENT_COMM_EST,
        SqDrained = IB_EVENT_SQ_DRAINED,
        PathMig = IB_EVENT_PATH_MIG,
        PathMigErr = IB_EVENT_PATH_MIG_ERR,
        DeviceFatal = IB_EVENT_DEVICE_FATAL,
        PortActive = IB_EVENT_PORT_ACTIVE,
        PortErr = IB_EVENT_PORT_ERR,
        LidChange = IB_EVENT_LID_CHANGE,
        PkeyChange = IB_EVENT_PKEY_CHANGE,
        SmChange = IB_EVENT_SM_CHANGE,
        SrqErr = IB_EVENT_SRQ_ERR,
        SrqLimitReached = IB_EVENT_SRQ_LIMIT_REACHED,
        QpLastWqeReached = IB_EVENT_QP_LAST_WQE_REACHED,
        ClientReregister = IB_EVENT_CLIENT_REREGISTER,
        GidChange = IB_EVENT_GID_CHANGE,
        WqFatal = IB_EVENT_WQ_FATAL,
    }
}

c_enum! {
    /// The network header that goes with a GID.
    GidType, "IB_GID_TYPE_" {
        Ib = IB_GID_TYPE_IB,
        Roce = IB_GID_TYPE_ROCE,
        RoceUdpEncap = IB_GID_TYPE_ROCE_UDP_ENCAP,
    }
}

c_enum! {
    /// An event of the RDMA connection manager.
    CmEvent, "RDMA_CM_EVENT_" {
        AddrResolved = RDMA_CM_EVENT_ADDR_RESOLVED,
        AddrError = RDMA_CM_EVENT_ADDR_ERROR,
        RouteResolved = RDMA_CM_EVENT_ROUTE_RESOLVED,
        RouteError = RDMA_CM_EVENT_ROUTE_ERROR,
        ConnectRequest = RDMA_CM_EVENT_CONNECT_REQUEST,
        ConnectResponse = RDMA_CM_EVENT_CONNECT_RESPONSE,
        ConnectError = RDMA_CM_EVENT_CONNECT_ERROR,
        Unreachable = RDMA_CM_EVENT_UNREACHABLE,
        Rejected = RDMA_CM_EVENT_REJECTED,
        Established = RDMA_CM_EVENT_ESTABLISHED,
        Disconnected = RDMA_CM_EVENT_DISCONNECTED,
        DeviceRemoval = RDMA_CM_EVENT_DEVICE_REMOVAL,
        MulticastJoin = RDMA_CM_EVENT_MULTICAST_JOIN,
        MulticastError = RDMA_CM_EVENT_MULTICAST_ERROR,
        AddrChange = RDMA_CM_EVENT_ADDR_CHANGE,
        TimewaitExit = RDMA_CM_EVENT_TIMEWAIT_EXIT,
    }
}

impl Event {
    /// Whether the queue pair that it is raised on has failed.
    #[inline]
    pub fn is_fatal_to_qp(self) -> bool {
        matches!(self, Self::QpFatal | Self::QpReqErr | Self::QpAccessErr)
    }

    /// Whether the CQ or SRQ that it is raised on has failed.
    #[inline]
    pub fn is_fatal_to_queue(self) -> bool {
        matches!(self, Self::CqErr | Self::SrqErr)
    }

    /// Whether whatever it is raised on has failed.
    #[inline]
    pub fn is_fatal(self) -> bool {
        self.is_fatal_to_qp() || self.is_fatal_to_queue() || self == Self::DeviceFatal
    }
}

impl SendOpcode {
    /// Whether a request with this opcode names an address at the peer.
    #[inline]
    pub fn is_remote(self) -> bool {
        !matches!(
            self,
            Self::Send
                | Self::SendWithImm
                | Self::SendWithInv
                | Self::BindMw
                | Self::LocalInv
                | Self::RegMr
        )
    }
}
