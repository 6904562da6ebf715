// SPDX-License-Identifier: GPL-2.0

//! Which attributes a change of state takes.

use crate::{
    bindings,
    c_enum::c_enum,
    names::{QpState, QpType},
};

c_enum! {
    /// An attribute that `ib_modify_qp` can set.
    Attribute, "IB_QP_" {
        CurState = IB_QP_CUR_STATE,
        EnSqdAsyncNotify = IB_QP_EN_SQD_ASYNC_NOTIFY,
        AccessFlags = IB_QP_ACCESS_FLAGS,
        PkeyIndex = IB_QP_PKEY_INDEX,
        Port = IB_QP_PORT,
        Qkey = IB_QP_QKEY,
        Av = IB_QP_AV,
        PathMtu = IB_QP_PATH_MTU,
        Timeout = IB_QP_TIMEOUT,
        RetryCnt = IB_QP_RETRY_CNT,
        RnrRetry = IB_QP_RNR_RETRY,
        RqPsn = IB_QP_RQ_PSN,
        MaxQpRdAtomic = IB_QP_MAX_QP_RD_ATOMIC,
        AltPath = IB_QP_ALT_PATH,
        MinRnrTimer = IB_QP_MIN_RNR_TIMER,
        SqPsn = IB_QP_SQ_PSN,
        MaxDestRdAtomic = IB_QP_MAX_DEST_RD_ATOMIC,
        PathMigState = IB_QP_PATH_MIG_STATE,
        Cap = IB_QP_CAP,
        DestQpn = IB_QP_DEST_QPN,
    }
}

/// A set of [`Attribute`]s.
#[derive(Clone, Copy)]
pub struct Mask(pub u32);

impl Mask {
    /// Returns its members.
    pub fn iter(self) -> impl Iterator<Item = Attribute> {
        (0..u32::BITS).filter_map(move |bit| (self.0 & (1 << bit)).try_into().ok())
    }

    /// Whether the core's table lets a queue pair go from one state to the other with just these.
    pub fn is_valid_for(self, kind: QpType, from: QpState, to: QpState) -> bool {
        // The table has no column for a driver's own types.
        (kind as u32) < bindings::IB_QPT_MAX
            // SAFETY: The function only indexes the table, and all three are within it.
            && unsafe { bindings::ib_modify_qp_is_ok(from as u32, to as u32, kind as u32, self.0) }
    }

    /// Returns the attribute, or else the two, to add or to take away for it to be valid.
    pub fn correction(self, kind: QpType, from: QpState, to: QpState) -> Option<Self> {
        let bits = || Self(u32::MAX).iter().map(|attribute| attribute as u32);
        let pairs = bits().flat_map(|first| bits().map(move |second| first | second));
        Iterator::chain(bits(), pairs)
            .find(|bits| Self(self.0 ^ bits).is_valid_for(kind, from, to))
            .map(Self)
    }
}
