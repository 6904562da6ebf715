// SPDX-License-Identifier: GPL-2.0

//! A reliable connection between two queue pairs on one port.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{bindings, device::Device, names::Status, ud::Posted, MaySleep};
use core::ptr;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};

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
///
/// # Invariants
///
/// It owns `pd`, `cq` and `qp`, those that are not null; after `new`, none is. A slot is full while
/// the work request with its index as ID is outstanding. The first `depth` are for receives.
pub struct End<'a> {
    device: &'a Device,
    pd: *mut bindings::ib_pd,
    cq: *mut bindings::ib_cq,
    qp: *mut bindings::ib_qp,
    depth: usize,
    slots: KVec<Option<Posted>>,
    /// Dropping it sleeps.
    _sleep: &'a MaySleep,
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
        let [a, b] = [(); 2].map(|()| Self::new(owner, device, depth, sleep));
        let (a, b) = (a?, b?);
        a.connect(&path, b.number())?;
        b.connect(&path, a.number())?;
        Ok([a, b])
    }

    fn new(
        owner: &'static CStr,
        device: &'a Device,
        depth: u16,
        _sleep: &'a MaySleep,
    ) -> Result<Self> {
        use bindings::*;

        let mut this = Self {
            device,
            pd: ptr::null_mut(),
            cq: ptr::null_mut(),
            qp: ptr::null_mut(),
            depth: depth.into(),
            slots: KVec::new(),
            _sleep,
        };
        (0..u32::from(depth) << 1).try_for_each(|_| this.slots.push(None, GFP_KERNEL))?;
        let (device, owner, size) = (device.as_raw(), owner.as_char_ptr(), this.slots.len());
        // SAFETY: Each call is given live objects, and `owner` is a static string.
        // INVARIANT: Each object is stored as soon as it exists.
        unsafe {
            this.pd = from_err_ptr(rdma_helper_alloc_pd(device, owner))?;
            this.cq = from_err_ptr(rdma_helper_alloc_direct_cq(device, size as c_int, owner))?;
            let mut init = ib_qp_init_attr {
                send_cq: this.cq,
                recv_cq: this.cq,
                qp_type: IB_QPT_RC,
                ..Default::default()
            };
            (init.cap.max_send_wr, init.cap.max_recv_wr) = (depth.into(), depth.into());
            (init.cap.max_send_sge, init.cap.max_recv_sge) = (1, 1);
            this.qp = from_err_ptr(ib_create_qp_kernel(this.pd, &mut init, owner))?;
        }
        Ok(this)
    }

    fn connect(&self, path: &bindings::rdma_ah_attr, peer: u32) -> Result {
        use bindings::*;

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
        for (qp_state, mask) in [
            (
                IB_QPS_INIT,
                IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
            ),
            (IB_QPS_RTR, READY_TO_RECEIVE),
            (IB_QPS_RTS, READY_TO_SEND),
        ] {
            let mut attr = ib_qp_attr {
                qp_state,
                port_num: path.port_num,
                ah_attr: *path,
                path_mtu: IB_MTU_1024,
                dest_qp_num: peer,
                // About a second for each of the tries.
                timeout: 18,
                retry_cnt: 6,
                ..Default::default()
            };
            // SAFETY: The queue pair is live, and the path refers to no GID entry.
            to_result(unsafe { ib_modify_qp(self.qp, &mut attr, (IB_QP_STATE | mask) as c_int) })?;
        }
        Ok(())
    }

    /// Returns the number of the queue pair.
    pub fn number(&self) -> u32 {
        // SAFETY: The queue pair is live.
        unsafe { (*self.qp).qp_num }
    }

    /// Sends all of `buffer`. Fails with `ENOSPC` if the queue is full.
    pub fn send(&mut self, buffer: KVec<u8>) -> Result {
        self.post(buffer, false)
    }

    /// Offers `buffer` for a message. Fails with `ENOSPC` if the queue is full.
    pub fn receive(&mut self, buffer: KVec<u8>) -> Result {
        self.post(buffer, true)
    }

    fn post(&mut self, buffer: KVec<u8>, receive: bool) -> Result {
        let mut slots = self.slots.iter_mut().enumerate();
        let free = slots.find(|(id, slot)| (*id < self.depth) == receive && slot.is_none());
        let (id, slot) = free.ok_or(ENOSPC)?;
        let length = u32::try_from(buffer.len())
            .ok()
            .filter(|&n| n != 0)
            .ok_or(EINVAL)?;
        // SAFETY: The device outlives `self`, and the objects are live. The segment is the mapping,
        // which stays until its completion has been polled or the queue pair has gone.
        unsafe {
            let posted = Posted::map(self.device, buffer)?;
            let (addr, lkey) = (posted.address, (*self.pd).local_dma_lkey);
            let mut segment = bindings::ib_sge { addr, length, lkey };
            to_result(if receive {
                let mut wr = bindings::ib_recv_wr::default();
                (wr.__bindgen_anon_1.wr_id, wr.sg_list, wr.num_sge) =
                    (id as u64, &raw mut segment, 1);
                bindings::rdma_helper_post_recv(self.qp, &wr)
            } else {
                let mut send = bindings::ib_ud_wr::default();
                let wr = &mut send.wr;
                (wr.__bindgen_anon_1.wr_id, wr.sg_list, wr.num_sge) =
                    (id as u64, &raw mut segment, 1);
                (wr.opcode, wr.send_flags) =
                    (bindings::IB_WR_SEND, bindings::IB_SEND_SIGNALED as c_int);
                bindings::rdma_helper_post_send(self.qp, &send)
            })?;
            // INVARIANT: The request has been posted.
            *slot = Some(posted);
        }
        Ok(())
    }

    /// Returns a work request that has ended, if there is one.
    pub fn poll(&mut self) -> Option<Done> {
        let mut wc = bindings::ib_wc::default();
        // SAFETY: The CQ is live and `wc` is writable. Any bits are valid for its ID.
        let id = unsafe {
            (bindings::rdma_helper_poll_cq(self.cq, &mut wc) == 1)
                .then_some(wc.__bindgen_anon_1.wr_id)
        }? as usize;
        let (mut buffer, receive) = (
            self.slots.get_mut(id)?.take()?.into_bytes(),
            id < self.depth,
        );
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

impl Drop for End<'_> {
    fn drop(&mut self) {
        // SAFETY: `self` owns the objects, and each goes before what it was made from. The slots
        // are dropped after this, when the device has let go of them.
        unsafe {
            if !self.qp.is_null() {
                bindings::rdma_helper_destroy_qp(self.qp);
            }
            if !self.cq.is_null() {
                bindings::ib_free_cq(self.cq);
            }
            if !self.pd.is_null() {
                bindings::rdma_helper_dealloc_pd(self.pd);
            }
        }
    }
}

/// Returns the path from a port to itself.
fn own_path(device: &Device, port: u32) -> Result<bindings::rdma_ah_attr> {
    use bindings::*;

    let mut state = ib_port_attr::default();
    // SAFETY: The device is valid, and the function checks the port.
    to_result(unsafe { ib_query_port(device.as_raw(), port, &mut state) })?;
    if state.state != IB_PORT_ACTIVE || !device.has_mads(port) {
        return Err(ENETDOWN);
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
        .ok_or(ENETDOWN)?;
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
