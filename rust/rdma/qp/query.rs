// SPDX-License-Identifier: GPL-2.0

//! Asking a driver about a queue pair, where that does no harm.

use super::QpRef;
use crate::{
    attr::Attributes,
    bindings,
    driver::{Driver, Moment, Quirk},
    names::QpType,
};
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*, types::ScopeGuard};
use support::{peek, MaySleep};

/// Which hardware context to ask a driver for.
#[derive(Clone, Copy)]
pub enum Context {
    /// The queue pair's own.
    Qp,
    /// That of its send CQ.
    SendCq,
    /// That of its receive CQ.
    RecvCq,
}

impl QpRef {
    /// The most bytes that [`QpRef::raw_context`] returns. A CQ's has at most a quarter of that.
    pub const MAX_CONTEXT: usize = 2048;

    /// Whether its driver can be asked about it at this moment, and come to no harm.
    pub fn can_query(&self, moment: Moment) -> bool {
        (Driver::of(self.device()).harmless)(self, moment)
    }

    /// Is [`QpRef::query_at`] for a queue pair that is in use.
    pub fn query(&self, sleep: &MaySleep) -> Result<Attributes> {
        self.query_at(Moment::Live, sleep)
    }

    /// Asks the driver for the attributes. On hardware this is a firmware command.
    ///
    /// Those that it does not really report are absent. Fails with `ENOTSUPP` unless
    /// [`QpRef::can_query`].
    pub fn query_at(&self, moment: Moment, _: &MaySleep) -> Result<Attributes> {
        use bindings::*;
        const BASIC: u32 = IB_QP_STATE | IB_QP_PORT | IB_QP_CAP;
        const DATAGRAM: u32 = BASIC | IB_QP_PKEY_INDEX | IB_QP_SQ_PSN;
        const STREAM: u32 = BASIC
            | IB_QP_ACCESS_FLAGS
            | IB_QP_PATH_MTU
            | IB_QP_MAX_QP_RD_ATOMIC
            | IB_QP_MAX_DEST_RD_ATOMIC;
        const CONNECTED: u32 = DATAGRAM
            | STREAM
            | IB_QP_AV
            | IB_QP_DEST_QPN
            | IB_QP_RQ_PSN
            | IB_QP_TIMEOUT
            | IB_QP_RETRY_CNT
            | IB_QP_RNR_RETRY
            | IB_QP_MIN_RNR_TIMER;

        if !self.can_query(moment) {
            return Err(ENOTSUPP);
        }
        let driver = Driver::of(self.device());
        let wanted = match self.kind() {
            _ if self.device().is_iwarp() => STREAM,
            QpType::Rc | QpType::Uc | QpType::XrcIni | QpType::XrcTgt => CONNECTED,
            _ => DATAGRAM,
        };
        let mask = wanted & driver.reports;
        let (mut raw, mut init) = Default::default();
        // SAFETY: The reference keeps the queue pair whole, and both outputs are writable.
        to_result(unsafe { ib_query_qp(self.as_raw(), &mut raw, mask as c_int, &mut init) })?;
        let mut attributes = Attributes::default();
        attributes.update(self.device(), &raw, mask);
        // mlx4 and mlx5 do not tell that of a process's queue pair.
        attributes.max_send_wr.take_if(|&mut depth| depth == 0);
        if driver.has(Quirk::SwappedDepths) {
            core::mem::swap(
                &mut attributes.max_rd_atomic,
                &mut attributes.max_dest_rd_atomic,
            );
        }
        if let Some(route) = attributes
            .path
            .as_mut()
            .and_then(|path| path.route.as_mut())
        {
            if driver.has(Quirk::PortForFlowLabel) {
                (route.flow_label, route.has_flow_label) = (0, false);
            }
        }
        Ok(attributes)
    }

    /// Returns the bytes that `rdma resource show -r` would, if the driver has them.
    ///
    /// A context that is too long is left out, and never cut.
    pub fn raw_context(&self, which: Context, _: &MaySleep) -> Option<KVec<u8>> {
        let (device, qp) = (self.device().as_raw(), self.as_raw());
        // SAFETY: `qp` keeps `device`. mlx5 sets both after it has registered the device, so each
        // is null or its final value.
        let (fill_qp, fill_cq) = unsafe {
            (
                peek!((*device).ops.fill_res_qp_entry_raw),
                peek!((*device).ops.fill_res_cq_entry_raw),
            )
        };
        let of_cq = |cq: *mut bindings::ib_cq| {
            let fill = fill_cq.filter(|_| !cq.is_null())?;
            // SAFETY: The queue pair keeps its CQs, and `message` is a valid netlink buffer.
            Self::collect(Self::MAX_CONTEXT / 4, |message| unsafe {
                fill(message, cq)
            })
        };
        match which {
            Context::Qp => {
                // mlx5 goes by the number, which for these is that of something else.
                let other = matches!(
                    self.kind(),
                    QpType::RawPacket | QpType::Driver | QpType::Gsi
                );
                let fill = fill_qp.filter(|_| !other)?;
                // SAFETY: The core calls this too with just a resource tracking reference.
                Self::collect(Self::MAX_CONTEXT, |message| unsafe { fill(message, qp) })
            }
            // SAFETY: `self` holds a reference to `qp`.
            Context::SendCq => of_cq(unsafe { (*qp).send_cq }),
            // SAFETY: `self` holds a reference to `qp`.
            Context::RecvCq => of_cq(unsafe { (*qp).recv_cq }),
        }
    }

    /// Lets `fill` write a netlink message, and returns the raw attribute in it.
    fn collect(
        most: usize,
        fill: impl FnOnce(*mut bindings::sk_buff) -> c_int,
    ) -> Option<KVec<u8>> {
        // SAFETY: The function has no preconditions.
        let message = NonNull::new(unsafe { bindings::rdma_helper_nlmsg_new(3584) })?.as_ptr();
        // SAFETY: `message` was just allocated, and is not used after the guard has freed it.
        let _free = ScopeGuard::new(|| unsafe { bindings::rdma_helper_nlmsg_free(message) });
        to_result(fill(message)).ok()?;

        let mut length = 0;
        // SAFETY: `_free` keeps `message`. The attribute lies within it and has `length` bytes.
        let bytes = unsafe {
            let kind = bindings::RDMA_NLDEV_ATTR_RES_RAW as c_int;
            let data = NonNull::new(bindings::rdma_helper_nla_find(message, kind, &mut length))?;
            let length = usize::try_from(length)
                .ok()
                .filter(|&length| length <= most)?;
            core::slice::from_raw_parts(data.as_ptr().cast::<u8>(), length)
        };
        let mut copy = KVec::new();
        copy.extend_from_slice(bytes, GFP_KERNEL).ok()?;
        Some(copy)
    }
}
