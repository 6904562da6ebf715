// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair. The Q_Key is left out: it grants access.

use crate::{
    bindings,
    device::{Device, Gid},
    names::QpState,
    transition::Mask,
};
use core::net::Ipv6Addr;

/// Where a connected queue pair sends to.
#[derive(Clone, Copy)]
pub struct Path {
    /// The peer's LID, on InfiniBand.
    pub dlid: Option<u16>,
    /// The service level.
    pub service_level: u8,
    /// The global route, which RoCE always has.
    pub route: Option<Route>,
}

/// The global part of a [`Path`].
#[derive(Clone, Copy)]
pub struct Route {
    /// The peer's GID.
    pub destination: Ipv6Addr,
    /// The index of our GID.
    pub source_index: u8,
    /// What the GID table held at that index when the attributes were read.
    pub source: Option<Gid>,
    /// The traffic class.
    pub traffic_class: u8,
    /// The flow label, or 0 if that is not known.
    pub flow_label: u32,
    /// Whether it is known.
    pub has_flow_label: bool,
    /// The hop limit.
    pub hop_limit: u8,
}

/// The attributes that are known, named as in `struct ib_qp_attr`.
#[derive(Clone, Copy, Default)]
#[expect(missing_docs)]
pub struct Attributes {
    pub state: Option<QpState>,
    pub port: Option<u32>,
    pub pkey_index: Option<u16>,
    pub access_flags: Option<u32>,
    pub dest_qpn: Option<u32>,
    pub path: Option<Path>,
    /// In bytes.
    pub mtu: Option<u32>,
    pub sq_psn: Option<u32>,
    pub rq_psn: Option<u32>,
    pub timeout: Option<u8>,
    pub retry_cnt: Option<u8>,
    pub rnr_retry: Option<u8>,
    pub min_rnr_timer: Option<u8>,
    pub max_rd_atomic: Option<u8>,
    pub max_dest_rd_atomic: Option<u8>,
    pub max_send_wr: Option<u32>,
    pub max_recv_wr: Option<u32>,
}

impl Attributes {
    /// Fills in what was `given` to the queue pair over what its driver has said of it.
    ///
    /// Many drivers leave settings at 0 in a query. The state and the PSNs move on by themselves,
    /// so of those the query knows better.
    pub fn with_settings(self, given: &Self) -> Self {
        macro_rules! prefer {
            ($($field:ident),+) => {
                Self { $($field: given.$field.or(self.$field),)+ ..self }
            };
        }
        prefer!(
            port,
            pkey_index,
            access_flags,
            dest_qpn,
            path,
            mtu,
            timeout,
            retry_cnt,
            rnr_retry,
            min_rnr_timer,
            max_rd_atomic,
            max_dest_rd_atomic
        )
    }

    /// Takes over the fields of `raw` that `mask` selects. Not for NMI context.
    pub(crate) fn update(&mut self, device: &Device, raw: &bindings::ib_qp_attr, mask: u32) {
        macro_rules! take {
            ($($flag:ident => $field:ident = $value:expr,)+) => {
                $(if mask & bindings::$flag != 0 {
                    self.$field = $value;
                })+
            };
        }
        take! {
            IB_QP_STATE => state = raw.qp_state.try_into().ok(),
            IB_QP_PORT => port = Some(raw.port_num),
            IB_QP_PKEY_INDEX => pkey_index = Some(raw.pkey_index),
            IB_QP_ACCESS_FLAGS => access_flags = Some(raw.qp_access_flags as u32),
            IB_QP_DEST_QPN => dest_qpn = Some(raw.dest_qp_num),
            IB_QP_AV => path = Self::path(device, &raw.ah_attr, self.port),
            IB_QP_PATH_MTU => mtu = matches!(raw.path_mtu, 1..=7).then(|| 128 << raw.path_mtu),
            IB_QP_SQ_PSN => sq_psn = Some(raw.sq_psn),
            IB_QP_RQ_PSN => rq_psn = Some(raw.rq_psn),
            IB_QP_TIMEOUT => timeout = Some(raw.timeout),
            IB_QP_RETRY_CNT => retry_cnt = Some(raw.retry_cnt),
            IB_QP_RNR_RETRY => rnr_retry = Some(raw.rnr_retry),
            IB_QP_MIN_RNR_TIMER => min_rnr_timer = Some(raw.min_rnr_timer),
            IB_QP_MAX_QP_RD_ATOMIC => max_rd_atomic = Some(raw.max_rd_atomic),
            IB_QP_MAX_DEST_RD_ATOMIC => max_dest_rd_atomic = Some(raw.max_dest_rd_atomic),
            IB_QP_CAP => max_send_wr = Some(raw.cap.max_send_wr),
            IB_QP_CAP => max_recv_wr = Some(raw.cap.max_recv_wr),
        }
    }

    /// Returns `None` for a path that was never set.
    fn path(device: &Device, raw: &bindings::rdma_ah_attr, port: Option<u32>) -> Option<Path> {
        // SAFETY: Both unions hold plain integers, valid whichever member was written.
        let (dlid, destination) = unsafe { (raw.__bindgen_anon_1.ib.dlid, raw.grh.dgid.raw) };
        let dlid = (raw.type_ == bindings::RDMA_AH_ATTR_TYPE_IB && dlid != 0).then_some(dlid);
        let global = u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0 && destination != [0; 16];
        let route = global.then(|| Route {
            destination: destination.into(),
            source_index: raw.grh.sgid_index,
            source: device.gid(port.unwrap_or(raw.port_num), raw.grh.sgid_index),
            traffic_class: raw.grh.traffic_class,
            flow_label: raw.grh.flow_label,
            has_flow_label: true,
            hop_limit: raw.grh.hop_limit,
        });
        (dlid.is_some() || global).then_some(Path {
            dlid,
            service_level: raw.sl,
            route,
        })
    }
}

/// The arguments of one `ib_modify_qp`.
pub struct Change<'a> {
    device: &'a Device,
    raw: &'a bindings::ib_qp_attr,
    mask: u32,
}

impl<'a> Change<'a> {
    /// Describes the setting of those fields of `raw` that `mask` selects.
    #[inline]
    pub fn new(device: &'a Device, raw: &'a bindings::ib_qp_attr, mask: u32) -> Self {
        Self { device, raw, mask }
    }

    /// Returns the attributes that are being set.
    pub fn mask(&self) -> Mask {
        Mask(self.mask)
    }

    /// Returns the state that is asked for, if any.
    #[inline]
    pub fn state(&self) -> Option<QpState> {
        let asked = self.mask & bindings::IB_QP_STATE != 0;
        self.raw.qp_state.try_into().ok().filter(|_| asked)
    }

    /// Whether it sets a path with no global route, on a port that needs one.
    pub fn lacks_grh(&self) -> bool {
        let path = &self.raw.ah_attr;
        self.mask & bindings::IB_QP_AV != 0
            && u32::from(path.ah_flags) & bindings::IB_AH_GRH == 0
            && self.device.needs_grh(path.port_num)
    }

    /// Applies the change to a copy of the attributes.
    pub fn apply(&self, attributes: &mut Attributes) {
        // iWARP has none, and cxgb4's library rings its doorbells through them.
        let psns = bindings::IB_QP_SQ_PSN | bindings::IB_QP_RQ_PSN;
        let unused = if self.device.is_iwarp() { psns } else { 0 };
        attributes.update(self.device, self.raw, self.mask & !unused);
    }
}
