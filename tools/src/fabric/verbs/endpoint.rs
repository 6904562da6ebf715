// SPDX-License-Identifier: GPL-2.0

//! A UD queue pair with its buffers.

use super::{
    device::Device,
    library::{check, provider, Owned},
};
use crate::fabric::{packet::GRH_SIZE, sys::*};
use std::{
    ffi::c_int,
    io,
    os::fd::{AsFd, BorrowedFd},
    ptr,
    rc::Rc,
};

/// The work requests that each queue holds.
const RECEIVES: usize = 32;
const SENDS: usize = 16;
const SLOTS: usize = RECEIVES + SENDS;
/// One send in this many asks for a completion, which wakes us in the middle of a round trip.
/// A send that fails has one anyway.
const SIGNAL_EVERY: usize = SENDS / 2;
/// A network header and the largest MTU, since a datagram that does not fit can break the QP.
const SLOT_SIZE: usize = GRH_SIZE + 4096;

/// The slots to receive into, then those to send from. A work request's ID is its slot.
///
/// The device writes here at any time, so no reference covers a slot that is posted.
struct Slots(*mut [u8]);

impl Slots {
    const SIZE: usize = SLOTS * SLOT_SIZE;

    fn new() -> Self {
        Self(Box::into_raw(vec![0; Self::SIZE].into_boxed_slice()))
    }

    /// Returns a pointer that is good for `SLOT_SIZE` bytes.
    fn start(&self, slot: usize) -> *mut u8 {
        assert!(slot < SLOTS);
        self.0.cast::<u8>().wrapping_add(slot * SLOT_SIZE)
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: The pointer is the box from `new`, and the QP that used it is gone.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

/// What arrived.
pub struct Datagram {
    pub source_qpn: u32,
    pub source_lid: u16,
    /// The 40 bytes for the network header, then the payload.
    pub bytes: Vec<u8>,
}

/// A UD queue pair in RTS that sends to one host. Its descriptor is the completion channel's.
pub struct Endpoint {
    // In the order in which they must be destroyed.
    qp: Owned<ibv_qp>,
    ah: Option<Owned<ibv_ah>>,
    cq: Owned<ibv_cq>,
    channel: Owned<ibv_comp_channel>,
    mr: Owned<ibv_mr>,
    pd: Owned<ibv_pd>,
    slots: Slots,
    device: Rc<Device>,

    /// The send slots are used in turn. This counts from the first of them.
    next_send: usize,
    /// How many slots before `next_send` the device may still be reading.
    sending: usize,
    qkey: u32,
    failed: bool,
}

impl Endpoint {
    /// Fails with `EPERM` if `qkey` is a controlled one and the process lacks `CAP_NET_RAW`.
    pub fn new(device: Rc<Device>, port: u8, pkey_index: u16, qkey: u32) -> io::Result<Self> {
        let (verbs, context, slots) = (device.verbs, device.context.as_ptr(), Slots::new());
        let (buffer, access) = (slots.start(0).cast(), IBV_ACCESS_LOCAL_WRITE as c_int);
        let mut init = ibv_qp_init_attr {
            qp_type: IBV_QPT_UD,
            cap: ibv_qp_cap {
                max_send_wr: SENDS as u32,
                max_recv_wr: RECEIVES as u32,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: 0,
            },
            ..Default::default()
        };
        // SAFETY: `device` keeps the context open, each other object is made just before its use,
        // and `buffer` has `SIZE` bytes. Both as locals and as fields, the objects are dropped
        // before what they were made from, and before `slots`.
        let this = unsafe {
            let pd = Owned::new(verbs.ibv_alloc_pd(context), verbs.ibv_dealloc_pd)?;
            let mr = verbs.ibv_reg_mr(pd.as_ptr(), buffer, Slots::SIZE, access);
            let mr = Owned::new(mr, verbs.ibv_dereg_mr)?;
            let channel = verbs.ibv_create_comp_channel(context);
            let channel = Owned::new(channel, verbs.ibv_destroy_comp_channel)?;
            let cq = verbs.ibv_create_cq(
                context,
                SLOTS as c_int,
                ptr::null_mut(),
                channel.as_ptr(),
                0,
            );
            let cq = Owned::new(cq, verbs.ibv_destroy_cq)?;
            (init.send_cq, init.recv_cq) = (cq.as_ptr(), cq.as_ptr());
            let qp = Owned::new(
                verbs.ibv_create_qp(pd.as_ptr(), &mut init),
                verbs.ibv_destroy_qp,
            )?;
            Self {
                qp,
                ah: None,
                cq,
                channel,
                mr,
                pd,
                slots,
                device,
                next_send: 0,
                sending: 0,
                qkey,
                failed: false,
            }
        };
        this.start(port, pkey_index)?;
        this.arm()?;
        (0..RECEIVES).try_for_each(|slot| this.post_receive(slot))?;
        Ok(this)
    }

    /// Takes the QP from RESET to RTS.
    fn start(&self, port: u8, pkey_index: u16) -> io::Result<()> {
        for (qp_state, given) in [
            (IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
            (IBV_QPS_RTR, 0),
            (IBV_QPS_RTS, IBV_QP_SQ_PSN),
        ] {
            let mut attributes = ibv_qp_attr {
                qp_state,
                port_num: port,
                pkey_index,
                qkey: self.qkey,
                ..Default::default()
            };
            let (verbs, mask) = (self.device.verbs, (IBV_QP_STATE | given) as c_int);
            // SAFETY: `self` owns the QP, and `attributes` outlives the call.
            check(unsafe { verbs.ibv_modify_qp(self.qp.as_ptr(), &mut attributes, mask) })?;
        }
        Ok(())
    }

    /// Sets the host to send to. This waits for the neighbour, for up to a second.
    pub fn connect(&mut self, mut to: ibv_ah_attr) -> io::Result<()> {
        assert!(self.ah.is_none(), "a posted send may still use the handle");
        let (verbs, pd) = (self.device.verbs, self.pd.as_ptr());
        // SAFETY: `self` owns the PD, and drops `ah` before it.
        let ah = unsafe { Owned::new(verbs.ibv_create_ah(pd, &mut to), verbs.ibv_destroy_ah) };
        self.ah = Some(ah?);
        Ok(())
    }

    /// Whether it is connected, and no work request has failed.
    pub fn is_working(&self) -> bool {
        self.ah.is_some() && !self.failed
    }

    fn sge(&self, slot: usize, length: usize) -> ibv_sge {
        ibv_sge {
            addr: self.slots.start(slot) as u64,
            length: length as u32,
            // SAFETY: `self` owns the region, whose key is not written after the registration.
            lkey: unsafe { (*self.mr.as_ptr()).lkey },
        }
    }

    fn post_receive(&self, slot: usize) -> io::Result<()> {
        let (post_recv, mut sge) = (provider!(self.device, post_recv), self.sge(slot, SLOT_SIZE));
        let mut request = ibv_recv_wr {
            wr_id: slot as u64,
            sg_list: &mut sge,
            num_sge: 1,
            next: ptr::null_mut(),
        };
        // SAFETY: `self` owns the QP. The request is read only during the call, and its slot lies
        // in the region and outlives the QP.
        check(unsafe { post_recv(self.qp.as_ptr(), &mut request, &mut ptr::null_mut()) })
    }

    /// Sends `payload` with the endpoint's own Q_Key. It is lost if the send queue is full.
    pub fn send(&mut self, qpn: u32, payload: &[u8]) -> io::Result<()> {
        assert!(payload.len() <= SLOT_SIZE);
        let ah = self.ah.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        if self.sending == SENDS {
            return Ok(());
        }
        let slot = RECEIVES + self.next_send;
        let signalled = self.next_send % SIGNAL_EVERY == SIGNAL_EVERY - 1;
        let (post_send, mut sge) = (
            provider!(self.device, post_send),
            self.sge(slot, payload.len()),
        );
        let mut request = ibv_send_wr {
            wr_id: slot as u64,
            sg_list: &mut sge,
            num_sge: 1,
            opcode: IBV_WR_SEND,
            send_flags: if signalled { IBV_SEND_SIGNALED } else { 0 },
            ..Default::default()
        };
        request.wr.ud.ah = ah.as_ptr();
        request.wr.ud.remote_qpn = qpn;
        request.wr.ud.remote_qkey = self.qkey;
        // SAFETY: The slot is not among the `sending` ones, so the device is not reading it, and
        // the payload fits. `self` owns the QP, which it drops before the handle and the slot.
        check(unsafe {
            self.slots
                .start(slot)
                .copy_from_nonoverlapping(payload.as_ptr(), payload.len());
            post_send(self.qp.as_ptr(), &mut request, &mut ptr::null_mut())
        })?;
        self.next_send = (self.next_send + 1) % SENDS;
        self.sending += 1;
        Ok(())
    }

    fn arm(&self) -> io::Result<()> {
        let req_notify_cq = provider!(self.device, req_notify_cq);
        // SAFETY: `self` owns the CQ.
        check(unsafe { req_notify_cq(self.cq.as_ptr(), 0) })
    }

    /// Takes the event that made the descriptor readable, and asks for the next.
    ///
    /// Call [`Endpoint::receive`] until it has nothing before waiting again.
    pub fn rearm(&mut self) -> io::Result<()> {
        let (verbs, mut cq, mut tag) = (self.device.verbs, ptr::null_mut(), ptr::null_mut());
        // SAFETY: `self` owns the channel and its only CQ, so the event is for that.
        unsafe {
            check(verbs.ibv_get_cq_event(self.channel.as_ptr(), &mut cq, &mut tag))?;
            verbs.ibv_ack_cq_events(self.cq.as_ptr(), 1);
        }
        self.arm()
    }

    /// Returns the next datagram, without waiting.
    pub fn receive(&mut self) -> io::Result<Option<Datagram>> {
        while let Some(completion) = self.poll()? {
            let slot = completion.wr_id as usize;
            if slot >= RECEIVES {
                // Sends complete in order, so only those after this one are left.
                self.sending = (self.next_send + SLOTS - 1 - slot) % SENDS;
                continue;
            }
            let length = SLOT_SIZE.min(completion.byte_len as usize);
            // SAFETY: The completion hands the slot back, and `length` lies within it.
            let bytes = unsafe { std::slice::from_raw_parts(self.slots.start(slot), length) };
            let datagram = Datagram {
                source_qpn: completion.src_qp,
                source_lid: completion.slid,
                bytes: bytes.to_vec(),
            };
            self.post_receive(slot)?;
            return Ok(Some(datagram));
        }
        Ok(None)
    }

    /// Returns the next completion, unless that has failed.
    fn poll(&mut self) -> io::Result<Option<ibv_wc>> {
        let (poll_cq, mut completion) = (provider!(self.device, poll_cq), ibv_wc::default());
        // SAFETY: `self` owns the CQ, and there is room for the one entry that is asked for.
        match unsafe { poll_cq(self.cq.as_ptr(), 1, &mut completion) } {
            0 => Ok(None),
            1 if completion.status == IBV_WC_SUCCESS => Ok(Some(completion)),
            1 => {
                self.failed = true;
                Ok(None)
            }
            _ => Err(io::Error::other("cannot poll the completion queue")),
        }
    }
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: `self` owns the channel, which keeps its descriptor open until it is destroyed.
        unsafe { BorrowedFd::borrow_raw((*self.channel.as_ptr()).fd) }
    }
}
