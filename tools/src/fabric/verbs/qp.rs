// SPDX-License-Identifier: GPL-2.0

//! An RC or UD queue pair that posts whatever it is given, wrong keys included.

use super::{
    library::{check, provider, Owned},
    memory::{Domain, Memory},
};
use crate::{
    fabric::sys::*,
    model::{selftest::Posted, verbs::Opcode},
};
use std::{ffi::c_int, io, ptr, rc::Rc};

/// The work requests that each queue holds.
const DEPTH: u32 = 16;

/// A request and its keys. Its local buffer is the start of the QP's memory.
pub struct Work {
    pub request: Posted,
    pub lkey: u32,
    pub rkey: u32,
}

/// Where a UD QP sends to.
struct Destination {
    ah: Owned<ibv_ah>,
    qpn: u32,
    qkey: u32,
}

/// A QP with a CQ of its own. Every request is signalled.
pub struct QueuePair {
    // In the order in which they must be destroyed.
    qp: Owned<ibv_qp>,
    destination: Option<Destination>,
    cq: Owned<ibv_cq>,
    memory: Rc<Memory>,
    domain: Rc<Domain>,
}

impl QueuePair {
    pub fn new(domain: &Rc<Domain>, memory: &Rc<Memory>, qp_type: ibv_qp_type) -> io::Result<Self> {
        let (verbs, context) = (domain.device.verbs, domain.device.context.as_ptr());
        // SAFETY: `domain` keeps the context open, and is dropped after the CQ.
        let cq = unsafe {
            let cq = verbs.ibv_create_cq(
                context,
                2 * DEPTH as c_int,
                ptr::null_mut(),
                ptr::null_mut(),
                0,
            );
            Owned::new(cq, verbs.ibv_destroy_cq)
        }?;
        let mut init = ibv_qp_init_attr {
            qp_type,
            send_cq: cq.as_ptr(),
            recv_cq: cq.as_ptr(),
            cap: ibv_qp_cap {
                max_send_wr: DEPTH,
                max_recv_wr: DEPTH,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: 0,
            },
            ..Default::default()
        };
        // SAFETY: The PD and the CQ are live, and are dropped after the QP.
        let qp = unsafe {
            Owned::new(
                verbs.ibv_create_qp(domain.pd.as_ptr(), &mut init),
                verbs.ibv_destroy_qp,
            )
        }?;
        Ok(Self {
            qp,
            destination: None,
            cq,
            memory: memory.clone(),
            domain: domain.clone(),
        })
    }

    pub fn number(&self) -> u32 {
        // SAFETY: `self` owns the QP, whose number is not written after its creation.
        unsafe { (*self.qp.as_ptr()).qp_num }
    }

    /// Moves it to a state, with the attributes that `given` names.
    pub fn modify(
        &self,
        qp_state: ibv_qp_state,
        attributes: &ibv_qp_attr,
        given: ibv_qp_attr_mask,
    ) -> io::Result<()> {
        let mut attributes = ibv_qp_attr {
            qp_state,
            ..*attributes
        };
        let (verbs, mask) = (self.domain.device.verbs, (IBV_QP_STATE | given) as c_int);
        // SAFETY: `self` owns the QP, and `attributes` outlives the call.
        check(unsafe { verbs.ibv_modify_qp(self.qp.as_ptr(), &mut attributes, mask) })
    }

    /// Sets where a UD QP sends to.
    pub fn send_to(&mut self, mut to: ibv_ah_attr, qpn: u32, qkey: u32) -> io::Result<()> {
        assert!(
            self.destination.is_none(),
            "a posted send may still use the handle"
        );
        let (verbs, pd) = (self.domain.device.verbs, self.domain.pd.as_ptr());
        // SAFETY: `self` keeps the PD, and drops the handle before it.
        let ah = unsafe { Owned::new(verbs.ibv_create_ah(pd, &mut to), verbs.ibv_destroy_ah) }?;
        self.destination = Some(Destination { ah, qpn, qkey });
        Ok(())
    }

    /// A provider may copy a small message itself, with no look at the key, so the range must hold.
    fn sge(&self, work: &Work) -> ibv_sge {
        assert!(work.request.length <= Memory::SIZE);
        ibv_sge {
            addr: self.memory.address(),
            length: work.request.length,
            lkey: work.lkey,
        }
    }

    pub fn post_receive(&self, work: &Work) -> io::Result<()> {
        let (post_recv, mut sge) = (provider!(self.domain.device, post_recv), self.sge(work));
        let mut request = ibv_recv_wr {
            wr_id: work.request.wr_id,
            sg_list: &mut sge,
            num_sge: 1,
            next: ptr::null_mut(),
        };
        // SAFETY: `self` owns the QP. The request is read only during the call, and its buffer
        // lies in `memory`, which outlives the QP.
        check(unsafe { post_recv(self.qp.as_ptr(), &mut request, &mut ptr::null_mut()) })
    }

    fn send_request(&self, work: &Work) -> io::Result<ibv_send_wr> {
        let opcode = match work.request.opcode {
            Opcode::Send => IBV_WR_SEND,
            Opcode::RdmaWrite => IBV_WR_RDMA_WRITE,
            Opcode::RdmaWriteWithImm => IBV_WR_RDMA_WRITE_WITH_IMM,
            Opcode::RdmaRead => IBV_WR_RDMA_READ,
            Opcode::AtomicCmpAndSwp => IBV_WR_ATOMIC_CMP_AND_SWP,
            Opcode::AtomicFetchAndAdd => IBV_WR_ATOMIC_FETCH_AND_ADD,
            _ => return Err(io::ErrorKind::InvalidInput.into()),
        };
        let mut request = ibv_send_wr {
            wr_id: work.request.wr_id,
            num_sge: 1,
            opcode,
            send_flags: IBV_SEND_SIGNALED,
            ..Default::default()
        };
        let remote_addr = work.request.remote_addr.unwrap_or(0);
        match (&self.destination, opcode) {
            (Some(to), _) => {
                request.wr.ud.ah = to.ah.as_ptr();
                request.wr.ud.remote_qpn = to.qpn;
                request.wr.ud.remote_qkey = to.qkey;
            }
            // SAFETY: `self` owns the QP, whose type is not written after its creation.
            _ if unsafe { (*self.qp.as_ptr()).qp_type } != IBV_QPT_RC => {
                return Err(io::ErrorKind::NotConnected.into());
            }
            (None, IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD) => {
                request.wr.atomic.remote_addr = remote_addr;
                request.wr.atomic.rkey = work.rkey;
            }
            (None, _) => {
                request.wr.rdma.remote_addr = remote_addr;
                request.wr.rdma.rkey = work.rkey;
            }
        }
        Ok(request)
    }

    /// Posts them as one list, so that all are in the queue before the first can fail.
    pub fn post_sends(&self, works: &[Work]) -> io::Result<()> {
        let post_send = provider!(self.domain.device, post_send);
        let mut sges = Vec::from_iter(works.iter().map(|work| self.sge(work)));
        let requests = works.iter().map(|work| self.send_request(work));
        let mut requests = requests.collect::<io::Result<Vec<_>>>()?;
        let mut first = ptr::null_mut();
        for (request, sge) in requests.iter_mut().zip(&mut sges).rev() {
            (request.sg_list, request.next) = (sge, first);
            first = request;
        }
        // SAFETY: `self` owns the QP. The list is read only during the call. Its buffers lie in
        // `memory`, which like the address handle outlives the QP.
        check(unsafe { post_send(self.qp.as_ptr(), first, &mut ptr::null_mut()) })
    }

    /// Returns the next completion, without waiting.
    pub fn poll(&self) -> io::Result<Option<ibv_wc>> {
        let (poll_cq, mut completion) = (provider!(self.domain.device, poll_cq), ibv_wc::default());
        // SAFETY: `self` owns the CQ, and there is room for the one entry that is asked for.
        match unsafe { poll_cq(self.cq.as_ptr(), 1, &mut completion) } {
            0 => Ok(None),
            1 => Ok(Some(completion)),
            _ => Err(io::Error::other("cannot poll the completion queue")),
        }
    }
}
