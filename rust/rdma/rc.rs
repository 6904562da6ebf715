// SPDX-License-Identifier: GPL-2.0

//! A reliable connection between two queue pairs on one port.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{
    bindings,
    device::Device,
    names::Status,
    queues::{Config, Queues, Work},
};
use core::ptr;
use kernel::{
    bindings::ENETDOWN,
    error::{from_err_ptr, to_result},
    prelude::*,
};
use support::{compat::error, MaySleep};

/// A work request that has ended.
pub struct Done {
    /// The buffer that was posted; that of a receive is cut to what came.
    pub buffer: KVec<u8>,
    /// Whether it was a receive.
    pub receive: bool,
    /// How it ended.
    pub status: Status,
}

/// One end of a connection. A buffer belongs to it from its post until [`End::poll`] returns it.
pub struct End<'a> {
    /// The ID of a work request is its slot.
    queues: Queues,
    /// Dropping it sleeps.
    sleep: &'a MaySleep,
}

impl<'a> End<'a> {
    /// Whether `port` is up, and speaks InfiniBand or RoCE.
    pub fn can_pair(device: &Device, port: u32, _: &MaySleep) -> bool {
        own_path(device, port).is_ok()
    }

    /// Connects two ends, each with room for `depth` sends and as many receives.
    ///
    /// A send that finds no receive fails at once, so the users need flow control of their own.
    pub fn pair(
        owner: &'static CStr,
        device: &'a Device,
        port: u32,
        depth: u16,
        sleep: &'a MaySleep,
    ) -> Result<[Self; 2]> {
        let path = own_path(device, port)?;
        let new = || -> Result<Self> {
            let config = Config {
                kind: bindings::IB_QPT_RC,
                receives: depth,
                sends: depth,
                context: None,
            };
            let queues = Queues::new(owner, device, config, sleep)?;
            Ok(Self { queues, sleep })
        };
        let (a, b) = (new()?, new()?);
        a.connect(&path, b.number())?;
        b.connect(&path, a.number())?;
        Ok([a, b])
    }

    fn connect(&self, path: &bindings::rdma_ah_attr, peer: u32) -> Result {
        use bindings::*;

        const INITIAL: u32 = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS;
        const READY_TO_RECEIVE: u32 = IB_QP_AV
            | IB_QP_PATH_MTU
            | IB_QP_DEST_QPN
            | IB_QP_RQ_PSN
            | IB_QP_MAX_DEST_RD_ATOMIC
            | IB_QP_MIN_RNR_TIMER;
        const READY_TO_SEND: u32 = IB_QP_SQ_PSN
            | IB_QP_TIMEOUT
            | IB_QP_RETRY_CNT
            | IB_QP_RNR_RETRY
            | IB_QP_MAX_QP_RD_ATOMIC;
        let attr = ib_qp_attr {
            port_num: path.port_num,
            ah_attr: *path,
            path_mtu: IB_MTU_1024,
            dest_qp_num: peer,
            // About a second for each of the tries.
            timeout: 18,
            retry_cnt: 6,
            ..Default::default()
        };
        let masks = [INITIAL, READY_TO_RECEIVE, READY_TO_SEND];
        // SAFETY: The path is from `own_path`, which keeps no GID entry in it.
        unsafe { self.queues.start(attr, masks, self.sleep) }
    }

    /// Returns the number of the queue pair.
    pub fn number(&self) -> u32 {
        self.queues.number()
    }

    /// Sends all of `buffer`. Fails with `ENOSPC` if the queue is full.
    pub fn send(&mut self, buffer: KVec<u8>) -> Result {
        self.post(buffer, Work::Send)
    }

    /// Offers `buffer` for a message. Fails with `ENOSPC` if the queue is full.
    pub fn receive(&mut self, buffer: KVec<u8>) -> Result {
        self.post(buffer, Work::Receive)
    }

    fn post(&mut self, buffer: KVec<u8>, work: Work<'_>) -> Result {
        // SAFETY: Only `poll` polls the CQ, and it takes an ID for a slot.
        unsafe { self.queues.post(buffer, 0, work, |slot| slot as u64) }
    }

    /// Returns a work request that has ended, if there is one.
    pub fn poll(&mut self) -> Option<Done> {
        let mut wc = bindings::ib_wc::default();
        // SAFETY: `queues` owns the CQ, and `wc` is writable. A completion's ID is the slot of its
        // request.
        let (slot, mut buffer) = unsafe {
            let polled = bindings::rdma_helper_poll_cq(self.queues.cq(), &mut wc) == 1;
            let slot = polled.then_some(wc.__bindgen_anon_1.wr_id as usize)?;
            (slot, self.queues.take(slot)?)
        };
        let receive = self.queues.is_receive(slot);
        if receive {
            buffer.truncate(wc.byte_len as usize);
        }
        let status = wc.status.try_into().unwrap_or(Status::GeneralErr);
        Some(Done {
            buffer,
            receive,
            status,
        })
    }
}

/// Returns the path from a port to itself.
fn own_path(device: &Device, port: u32) -> Result<bindings::rdma_ah_attr> {
    use bindings::*;

    let mut state = ib_port_attr::default();
    // SAFETY: `device` is borrowed, `state` is writable, and the function checks `port`.
    to_result(unsafe { ib_query_port(device.as_raw(), port, &mut state) })?;
    if state.state != IB_PORT_ACTIVE || !device.has_mads(port) {
        return Err(error(ENETDOWN));
    }
    let mut path = rdma_ah_attr {
        port_num: port,
        ..Default::default()
    };
    if !device.is_roce(port) {
        path.type_ = RDMA_AH_ATTR_TYPE_IB;
        path.__bindgen_anon_1.ib.dlid = state.lid as u16;
        return Ok(path);
    }
    // The first GIDs are made from the MAC address, and need not be configured anywhere.
    let gids = (0..=u8::MAX).filter_map(|index| Some((index, device.gid(port, index)?.address)));
    let (index, address) = gids
        .min_by_key(|gid| gid.1.is_unicast_link_local())
        .ok_or(error(ENETDOWN))?;
    (path.type_, path.ah_flags) = (RDMA_AH_ATTR_TYPE_ROCE, IB_AH_GRH as u8);
    (path.grh.dgid.raw, path.grh.sgid_index, path.grh.hop_limit) = (address.octets(), index, 1);
    // SAFETY: The entry is referenced until the last call, and `dmac` has room for an address.
    unsafe {
        let entry =
            from_err_ptr(rdma_get_gid_attr(device.as_raw(), port, index.into()).cast_mut())?;
        let mac = (&raw mut path.__bindgen_anon_1.roce.dmac).cast();
        let error = rdma_read_gid_l2_fields(entry, ptr::null_mut(), mac);
        rdma_put_gid_attr(entry);
        to_result(error).map(|()| path)
    }
}
