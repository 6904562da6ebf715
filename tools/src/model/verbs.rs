// SPDX-License-Identifier: GPL-2.0

//! The enums and timers of the verbs API. Names are the kernel's, less their `IB_*_` prefix.

use super::named::named;

named! {
    /// `enum ib_qp_state`.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    QpState { Reset, Init, Rtr, Rts, Sqd, Sqe, #[strum(serialize = "ERR")] Error, }
}

named! {
    /// `enum ib_qp_type`.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    QpType { Smi, Gsi, Rc, Uc, Ud, RawPacket, XrcIni, XrcTgt, Driver, Dci, Dct, }
}

impl QpType {
    /// Whether the QP that it sends to has it as its one peer.
    pub fn is_one_to_one(&self) -> bool {
        !matches!(self, Self::Ud | Self::Dci | Self::Dct)
    }
}

named! {
    /// `enum ib_gid_type`.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    GidType { Ib, Roce, RoceUdpEncap, }
}

named! {
    /// `enum ib_wc_status`.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    WcStatus {
        Success, LocLenErr, LocQpOpErr, LocEecOpErr, LocProtErr, WrFlushErr, MwBindErr, BadRespErr,
        LocAccessErr, RemInvReqErr, RemAccessErr, RemOpErr, RetryExcErr, RnrRetryExcErr,
        LocRddViolErr, RemInvRdReqErr, RemAbortErr, InvEecnErr, InvEecStateErr, FatalErr,
        RespTimeoutErr, GeneralErr,
    }
}

impl WcStatus {
    pub fn of_number(number: u32) -> Self {
        // The variants are in the enum's order, and `Other` is the last.
        let known = &<Self as strum::VariantNames>::VARIANTS;
        let name = known[..known.len() - 1].get(number as usize);
        let status = name.and_then(|name| name.parse().ok());
        status.unwrap_or_else(|| Self::Other(format!("status {number}")))
    }

    /// Whether the responder reported it, with a NAK.
    pub fn is_remote(&self) -> bool {
        use WcStatus::*;
        matches!(
            self,
            RemInvReqErr | RemAccessErr | RemOpErr | RemInvRdReqErr | RemAbortErr
        )
    }
}

named! {
    /// The operation of a work request, a completion or an incoming message.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    Opcode {
        Send, SendWithImm, SendWithInv, Recv, RecvRdmaWithImm, RdmaWrite, RdmaWriteWithImm,
        RdmaRead, RdmaReadWithInv, RdmaReadResponse, Atomic, AtomicCmpAndSwp, AtomicFetchAndAdd,
        AtomicWrite, CompSwap, FetchAdd, BindMw, LocalInv, RegMr, Flush,
    }
}

impl Opcode {
    /// Whether a request of this kind takes one of the peer's receives.
    pub fn takes_receive(&self) -> bool {
        use Opcode::*;
        matches!(self, Send | SendWithImm | SendWithInv | RdmaWriteWithImm)
    }

    /// Whether a request of this kind counts against `max_rd_atomic`.
    pub fn is_read_or_atomic(&self) -> bool {
        use Opcode::*;
        matches!(
            self,
            RdmaRead | RdmaReadWithInv | Atomic | AtomicCmpAndSwp | AtomicFetchAndAdd | AtomicWrite
        )
    }
}

named! {
    /// `enum ib_event_type`.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    AsyncEvent {
        CqErr, QpFatal, QpReqErr, QpAccessErr, CommEst, SqDrained, PathMig, PathMigErr,
        DeviceFatal, PortActive, PortErr, LidChange, PkeyChange, SmChange, SrqErr,
        SrqLimitReached, QpLastWqeReached, ClientReregister, GidChange, WqFatal,
    }
}

impl AsyncEvent {
    /// Whether the QP that it is about has entered the error state.
    ///
    /// `tests/wording` holds this to the kernel's function of the same name.
    pub fn is_fatal_to_qp(&self) -> bool {
        matches!(self, Self::QpFatal | Self::QpReqErr | Self::QpAccessErr)
    }
}

named! {
    /// `enum rdma_cm_event_type`.
    #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
    CmEvent {
        AddrResolved, AddrError, RouteResolved, RouteError, ConnectRequest, ConnectResponse,
        ConnectError, Unreachable, Rejected, Established, Disconnected, DeviceRemoval,
        MulticastJoin, MulticastError, AddrChange, TimewaitExit,
    }
}

/// The `rnr_retry` that never runs out. Some drivers take `retry_cnt` the same way.
pub const ENDLESS_RETRIES: u8 = 7;

/// Returns the pause that a 5-bit RNR timer code stands for.
pub fn rnr_pause_ns(code: u8) -> u64 {
    // From 10 µs, the codes alternate between powers of two and one and a half times those.
    let code = match code & 0x1f {
        0 => 32,
        1 => return 10_000,
        code => code,
    };
    (10_000 + 5_000 * u64::from(code & 1)) << (code / 2)
}

/// Returns how long the sender waits for an acknowledgement; `None` for ever.
pub fn ack_timeout_ns(code: u8) -> Option<u64> {
    (code != 0).then(|| 4096 << (code & 0x1f))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rnr_codes_follow_the_specification() {
        let micros = [0, 1, 2, 3, 4, 5, 12, 14, 25, 31].map(|code| rnr_pause_ns(code) / 1000);
        assert_eq!(
            micros,
            [655_360, 10, 20, 30, 40, 60, 640, 1280, 61_440, 491_520]
        );
    }

    #[test]
    fn an_unknown_name_is_kept() {
        for (name, status) in [
            ("LOC_QP_OP_ERR", WcStatus::LocQpOpErr),
            ("NEW_ERR", WcStatus::Other("NEW_ERR".into())),
        ] {
            assert_eq!(status.to_string(), name);
            assert_eq!(name.parse(), Ok(status));
        }
    }
}
