// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagram queue pairs of our own, which only ever reply.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

mod address;

pub(crate) use address::Header;
pub use address::{Origin, Path, Sender};

use crate::{
    bindings,
    device::{Device, DeviceRef},
    lock::with_class,
    MaySleep,
};
use core::{mem::ManuallyDrop, ptr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{Arc, Mutex},
};

const HEADER: usize = size_of::<Header>();
/// The largest MTU. A datagram that does not fit can break the queue pair.
pub const MAX_PAYLOAD: usize = 4096;

const RECEIVES: usize = 16;
const SENDS: usize = 32;
/// The receives come first.
const SLOTS: usize = RECEIVES + SENDS;

/// What an [`Endpoint`] does. Its calls come one at a time, so they should not wait.
pub trait Handler: Send + Sync + 'static {
    /// Takes a datagram.
    fn received(&self, datagram: Datagram, sleep: &MaySleep);

    /// Called once for each [`Datagram::reply`] that succeeded, when the reply has left or failed.
    fn sent(&self, success: bool);
}

/// The memory and the address handle of a work request.
///
/// # Invariants
///
/// All of `bytes` is mapped for `device` at `address`. It owns `handle` if that is not null.
/// `device` and the handle's PD outlive it.
pub(crate) struct Posted {
    device: *mut bindings::ib_device,
    bytes: ManuallyDrop<KVec<u8>>,
    pub(crate) address: u64,
    handle: *mut bindings::ib_ah,
}

impl Posted {
    /// # Safety
    ///
    /// `device` outlives the result.
    pub(crate) unsafe fn map(device: &Device, mut bytes: KVec<u8>) -> Result<Self> {
        let (device, start, mut address) = (device.as_raw(), bytes.as_mut_ptr().cast(), 0);
        // SAFETY: The device is valid, and the memory is from `kmalloc`.
        to_result(unsafe {
            bindings::rdma_helper_dma_map(device, start, bytes.len(), &mut address)
        })?;
        // INVARIANT: Just mapped.
        Ok(Self {
            device,
            bytes: ManuallyDrop::new(bytes),
            address,
            handle: ptr::null_mut(),
        })
    }

    /// # Safety
    ///
    /// `self` is not used again.
    unsafe fn release(&mut self) -> KVec<u8> {
        // SAFETY: By the type's invariants, and this happens once.
        unsafe {
            if !self.handle.is_null() {
                bindings::rdma_helper_destroy_ah(self.handle);
            }
            bindings::rdma_helper_dma_unmap(self.device, self.address, self.bytes.len());
            ManuallyDrop::take(&mut self.bytes)
        }
    }

    pub(crate) fn into_bytes(self) -> KVec<u8> {
        // SAFETY: `self` is consumed, and not dropped.
        unsafe { ManuallyDrop::new(self).release() }
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        // SAFETY: This is the last use.
        drop(unsafe { self.release() });
    }
}

/// # Invariants
///
/// `qp` is null, or a live queue pair. A slot is full while a work request refers to it.
struct Queues {
    qp: *mut bindings::ib_qp,
    slots: KVec<Option<Posted>>,
    broken: bool,
}

// SAFETY: Any thread may use a queue pair, unmap memory and destroy an address handle.
unsafe impl Send for Queues {}

/// What a [`Datagram`] needs in order to reply.
#[pin_data]
struct Link {
    device: DeviceRef,
    port: u32,
    qkey: u32,
    /// A work request names its slot by pointing to one of these. The core only reads them.
    completions: [bindings::ib_cqe; SLOTS],
    #[pin]
    queues: Mutex<Queues>,
}

impl Link {
    /// Posts `bytes` from `offset` on: as a send if there is a destination, else as a receive.
    fn post(
        &self,
        bytes: KVec<u8>,
        offset: usize,
        to: Option<(&Path<'_>, u32)>,
        sleep: &MaySleep,
    ) -> Result {
        let queues = &mut *self.queues.lock();
        let qp = queues.qp;
        if qp.is_null() || queues.broken {
            return Err(ENODEV);
        }
        let slots = queues.slots.iter_mut().zip(&self.completions).enumerate();
        let mut own = slots.filter(|(index, _)| (*index >= RECEIVES) == to.is_some());
        let (_, (slot, completion)) = own.find(|(_, (slot, _))| slot.is_none()).ok_or(ENOSPC)?;
        let wr_cqe = ptr::from_ref(completion).cast_mut();
        let length = bytes.len().checked_sub(offset).ok_or(EINVAL)? as u32;

        // SAFETY: The lock keeps the queue pair, and so its PD. `Endpoint::drop` empties the slots
        // after the queue pair has gone, and before the PD does. The segment lies within the
        // mapping, and a completion waits for the lock before it looks at the slot.
        unsafe {
            let (pd, mut posted) = ((*qp).pd, Posted::map(&self.device, bytes)?);
            let mut segment = bindings::ib_sge {
                addr: posted.address.wrapping_add(offset as u64),
                length,
                lkey: (*pd).local_dma_lkey,
            };
            if let Some((path, qpn)) = to {
                posted.handle = path.create_handle(pd, sleep)?;
                let mut send = bindings::ib_ud_wr {
                    ah: posted.handle,
                    remote_qpn: qpn,
                    remote_qkey: self.qkey,
                    ..Default::default()
                };
                send.wr.__bindgen_anon_1.wr_cqe = wr_cqe;
                (send.wr.sg_list, send.wr.num_sge) = (&raw mut segment, 1);
                send.wr.opcode = bindings::IB_WR_SEND;
                send.wr.send_flags = bindings::IB_SEND_SIGNALED as c_int;
                to_result(bindings::rdma_helper_post_send(qp, &send))?;
            } else {
                let mut receive = bindings::ib_recv_wr::default();
                receive.__bindgen_anon_1.wr_cqe = wr_cqe;
                (receive.sg_list, receive.num_sge) = (&raw mut segment, 1);
                to_result(bindings::rdma_helper_post_recv(qp, &receive))?;
            }
            // INVARIANT: The request has been posted.
            *slot = Some(posted);
        }
        Ok(())
    }

    fn post_receive(&self, sleep: &MaySleep) -> Result {
        let bytes = KVec::from_elem(0, HEADER + MAX_PAYLOAD, GFP_KERNEL | __GFP_NOWARN)?;
        self.post(bytes, 0, None, sleep)
    }
}

struct Context<H> {
    handler: H,
    link: Arc<Link>,
}

/// A UD queue pair in RTS, in the port's first partition. It keeps its device registered.
///
/// # Invariants
///
/// It owns `pd`, `cq` and the link's queue pair, those that are not null. The context of `cq`
/// points to `*context`.
pub struct Endpoint<H: Handler> {
    context: Arc<Context<H>>,
    pd: *mut bindings::ib_pd,
    cq: *mut bindings::ib_cq,
    number: u32,
}

// SAFETY: Any thread may destroy the objects.
unsafe impl<H: Handler> Send for Endpoint<H> {}

impl<H: Handler> Endpoint<H> {
    /// Creates one in the name of the module `owner`. It receives and replies with `qkey`.
    pub fn new(
        owner: &'static CStr,
        device: &Device,
        port: u32,
        qkey: u32,
        handler: H,
        sleep: &MaySleep,
    ) -> Result<Self> {
        let mut slots = KVec::with_capacity(SLOTS, GFP_KERNEL)?;
        (0..SLOTS).try_for_each(|_| slots.push(None, GFP_KERNEL))?;
        let queues = Queues {
            qp: ptr::null_mut(),
            slots,
            broken: false,
        };
        let link = try_pin_init!(Link {
            device: device.try_get().ok_or(ENODEV)?,
            port,
            qkey,
            completions: [bindings::ib_cqe { done: Some(Self::completed) }; SLOTS],
            queues <- with_class!(Mutex, queues),
        });
        let link = Arc::pin_init(link, GFP_KERNEL)?;
        let mut this = Self {
            context: Arc::new(Context { handler, link }, GFP_KERNEL)?,
            pd: ptr::null_mut(),
            cq: ptr::null_mut(),
            number: 0,
        };
        this.start(owner.as_char_ptr())?;
        (0..RECEIVES).try_for_each(|_| this.context.link.post_receive(sleep))?;
        Ok(this)
    }

    fn start(&mut self, owner: *const c_char) -> Result {
        use bindings::*;
        let link = &self.context.link;
        let (device, context) = (link.device.as_raw(), Arc::as_ptr(&self.context));
        // SAFETY: Each call is given live objects, and `owner` is a static string.
        // INVARIANT: Each object is stored as soon as it exists.
        unsafe {
            self.pd = from_err_ptr(rdma_helper_alloc_pd(device, owner))?;
            let cq = rdma_helper_alloc_cq(device, context.cast_mut().cast(), SLOTS as c_int, owner);
            self.cq = from_err_ptr(cq)?;
            let mut init = ib_qp_init_attr {
                send_cq: self.cq,
                recv_cq: self.cq,
                cap: ib_qp_cap {
                    max_send_wr: SENDS as u32,
                    max_recv_wr: RECEIVES as u32,
                    max_send_sge: 1,
                    max_recv_sge: 1,
                    ..Default::default()
                },
                qp_type: IB_QPT_UD,
                ..Default::default()
            };
            let qp = from_err_ptr(ib_create_qp_kernel(self.pd, &mut init, owner))?;
            link.queues.lock().qp = qp;
            self.number = (*qp).qp_num;

            for (qp_state, mask) in [
                (IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY),
                (IB_QPS_RTR, 0),
                (IB_QPS_RTS, IB_QP_SQ_PSN),
            ] {
                let mut attr = ib_qp_attr {
                    qp_state,
                    port_num: link.port,
                    qkey: link.qkey,
                    ..Default::default()
                };
                to_result(ib_modify_qp(qp, &mut attr, (IB_QP_STATE | mask) as c_int))?;
            }
        }
        Ok(())
    }

    /// Returns the number of the queue pair.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Whether a work request has failed, after which it answers nothing.
    pub fn is_broken(&self) -> bool {
        self.context.link.queues.lock().broken
    }

    /// # Safety
    ///
    /// Only for the completions of an `Endpoint<H>`.
    unsafe extern "C" fn completed(cq: *mut bindings::ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: By the type's invariants; freeing the CQ waits for this call. The completion
        // points into `completions`.
        let (Context { handler, link }, wc, index) = unsafe {
            let context: &Context<H> = &*(*cq).cq_context.cast();
            let first = context.link.completions.as_ptr();
            let index = (*wc).__bindgen_anon_1.wr_cqe.offset_from(first) as usize;
            (context, &*wc, index)
        };
        let (sleep, success) = (MaySleep::assume(), wc.status == bindings::IB_WC_SUCCESS);
        let posted = {
            let mut queues = link.queues.lock();
            queues.broken |= !success;
            queues.slots.get_mut(index).and_then(Option::take)
        };
        let Some(mut bytes) = posted.map(Posted::into_bytes) else {
            return;
        };
        if index >= RECEIVES {
            return handler.sent(success);
        }
        if link.post_receive(&sleep).is_err() {
            link.queues.lock().broken = true;
        }
        bytes.truncate(wc.byte_len as usize);
        if let Some(header) = bytes.first_chunk().filter(|_| success) {
            let datagram = Datagram {
                origin: Origin::new(&link.device, link.port, wc, header),
                bytes,
                link: link.clone(),
            };
            handler.received(datagram, &sleep);
        }
    }
}

impl<H: Handler> Drop for Endpoint<H> {
    /// Does not drain: `ib_drain_sq` posts an RDMA write, which a UD queue pair may refuse.
    fn drop(&mut self) {
        let Context { handler, link } = &*self.context;
        let qp = core::mem::replace(&mut link.queues.lock().qp, ptr::null_mut());
        // SAFETY: `self` owns both, and nothing can post any more. After this the device leaves the
        // slots alone, and no completion is being handled.
        unsafe {
            if !qp.is_null() {
                bindings::rdma_helper_destroy_qp(qp);
            }
            if !self.cq.is_null() {
                bindings::ib_free_cq(self.cq);
            }
        }
        let slots = core::mem::take(&mut link.queues.lock().slots);
        let unsent = slots.iter().skip(RECEIVES).flatten();
        unsent.for_each(|_| handler.sent(false));
        drop(slots);
        if !self.pd.is_null() {
            // SAFETY: `self` owns the PD, and all that was made from it has gone.
            unsafe { bindings::rdma_helper_dealloc_pd(self.pd) }
        }
    }
}

/// A received datagram. It may outlive its endpoint, and keeps the device registered.
pub struct Datagram {
    origin: Origin,
    /// The network header, then the payload.
    bytes: KVec<u8>,
    link: Arc<Link>,
}

impl Datagram {
    /// Returns where it came from.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Returns what it carries.
    pub fn payload(&mut self) -> &mut [u8] {
        self.bytes.get_mut(HEADER..).unwrap_or_default()
    }

    /// Sends at most `length` bytes of the payload back. If this succeeds, [`Handler::sent`]
    /// follows.
    ///
    /// Fails with `ENOSPC` if the send queue is full, and with `ENODEV` once the endpoint is broken
    /// or gone.
    pub fn reply(mut self, length: usize, path: &Path<'_>, sleep: &MaySleep) -> Result {
        self.bytes.truncate(HEADER.saturating_add(length));
        let to = Some((path, self.origin.qpn()));
        self.link.post(self.bytes, HEADER, to, sleep)
    }
}
