// SPDX-License-Identifier: GPL-2.0

//! One agent, its requests and its replies.

use crate::{
    address::{Header, Origin, Path},
    bindings,
    device::Device,
};
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{Arc, Mutex},
};
use support::{with_class, MaySleep};

/// The bytes of a MAD.
pub type Mad = [u8; size_of::<bindings::ib_mad>()];

/// The requests that an agent takes, whatever their method.
pub struct Filter {
    /// The management class, from 0x30 to 0x4f.
    pub class: u8,
    /// The version of the class.
    pub version: u8,
    /// The vendor.
    pub oui: [u8; 3],
}

/// What an agent does. Both calls hold up every other MAD of the port, so they must not wait.
pub trait Handler: Send + Sync + 'static {
    /// Takes a request.
    fn received(&self, request: Request, sleep: &MaySleep);

    /// Called once for each [`Request::reply`] that succeeded, when the reply has left or failed.
    fn sent(&self, success: bool);

    /// Called after [`Handler::sent`]. Dropping `reply` destroys its address handle, which can
    /// wait for firmware. Unregistering the agent waits for it.
    fn retire(&self, reply: Reply, _: &MaySleep) {
        drop(reply);
    }
}

/// The agent, for as long as it is registered.
struct Registered(NonNull<bindings::ib_mad_agent>);

// SAFETY: Any thread may use an agent.
unsafe impl Send for Registered {}

type Link = Mutex<Option<Registered>>;

struct Context<H> {
    handler: H,
    link: Arc<Link>,
}

/// A registered agent on the GSI queue pair of one port.
///
/// # Invariants
///
/// `context.link` holds the agent from the end of `register` to the start of `drop`. The agent's
/// context points to `*context` for as long as it is registered. Its port is open.
pub(super) struct Agent<H: Handler> {
    context: Arc<Context<H>>,
}

impl<H: Handler> Agent<H> {
    /// Registers an agent. Fails with `EINVAL` if another has taken these requests.
    ///
    /// # Safety
    ///
    /// The result is dropped, and not leaked, before the MAD core closes the port. Until it is
    /// dropped, a [`Request`] replies through the port's queue pair.
    pub(super) unsafe fn register(
        device: &Device,
        port: u32,
        filter: &Filter,
        handler: H,
    ) -> Result<Self> {
        if !device.has_qp1(port) {
            return Err(ENODEV);
        }
        let mut request = bindings::ib_mad_reg_req {
            mgmt_class: filter.class,
            mgmt_class_version: filter.version,
            oui: filter.oui,
            method_mask: [usize::MAX; 2],
        };
        let link = Arc::pin_init(with_class!(Mutex, None), GFP_KERNEL)?;
        let context = Arc::new(Context { handler, link }, GFP_KERNEL)?;

        // Requests can arrive before the call returns; their replies wait for the lock.
        let mut link = context.link.lock();
        // SAFETY: `device` has this port, and `drop` unregisters before `context` is freed.
        let raw = from_err_ptr(unsafe {
            bindings::ib_register_mad_agent(
                device.as_raw(),
                port,
                bindings::IB_QPT_GSI,
                &mut request,
                0,
                Some(Self::sent),
                Some(Self::received),
                Arc::as_ptr(&context).cast_mut().cast(),
                0,
            )
        })?;
        // INVARIANT: The agent was just registered with that context.
        *link = NonNull::new(raw).map(Registered);
        drop(link);
        Ok(Self { context })
    }

    /// # Safety
    ///
    /// Only for the receive handler of an agent from `register`.
    unsafe extern "C" fn received(
        agent: *mut bindings::ib_mad_agent,
        _: *mut bindings::ib_mad_send_buf,
        raw: *mut bindings::ib_mad_recv_wc,
    ) {
        // SAFETY: The core hands `raw` over to the handler, which has to free it.
        unsafe {
            // A local SMP that poses as a response to us. Its completion is on the caller's stack.
            if (*raw).recv_buf.grh.is_null() {
                return bindings::ib_free_recv_mad(raw);
            }
        }
        // SAFETY: `register` made its `Context<H>` the context of `agent`. `Agent` keeps that until
        // it has unregistered, which waits for handlers.
        let context: &Context<H> = unsafe { &*(*agent).context.cast() };
        let link = context.link.clone();
        // SAFETY: The agent is unregistered before its device goes. The MAD came through a queue
        // pair, so its completion and its header are in its own buffer.
        let origin = unsafe {
            let (device, port) = (Device::from_raw((*agent).device), (*agent).port_num.into());
            let header = &*(*raw).recv_buf.grh.cast::<Header>();
            Origin::new(device, port, &*(*raw).wc, header)
        };
        // INVARIANT: The core hands the MAD over to the handler.
        let request = Request { raw, origin, link };
        // SAFETY: The core calls receive handlers from workqueues, with no spinlock held.
        let sleep = unsafe { MaySleep::assume() };
        context.handler.received(request, &sleep);
    }

    /// # Safety
    ///
    /// Only for the send handler of an agent from `register`.
    unsafe extern "C" fn sent(
        agent: *mut bindings::ib_mad_agent,
        completion: *mut bindings::ib_mad_send_wc,
    ) {
        // SAFETY: `register` made its `Context<H>` the context of `agent`. `Agent` keeps that until
        // it has unregistered, which waits for handlers.
        let context: &Context<H> = unsafe { &*(*agent).context.cast() };
        // SAFETY: The core keeps `completion` during the call.
        let (buffer, status) = unsafe { ((*completion).send_buf, (*completion).status) };
        // INVARIANT: The core hands back the buffer that `Reply::post` gave it.
        let reply = Reply(buffer);
        context.handler.sent(status == bindings::IB_WC_SUCCESS);
        // SAFETY: The core calls send handlers in process context, with no spinlock held.
        let sleep = unsafe { MaySleep::assume() };
        context.handler.retire(reply, &sleep);
    }
}

impl<H: Handler> Drop for Agent<H> {
    fn drop(&mut self) {
        let agent = self.context.link.lock().take();
        if let Some(Registered(agent)) = agent {
            // SAFETY: The agent is registered, and no new reply can reach it. The call waits for
            // the handlers and for every `Reply` there is.
            unsafe { bindings::ib_unregister_mad_agent(agent.as_ptr()) }
        }
    }
}

/// A received MAD. It frees itself, and may outlive its agent.
///
/// # Invariants
///
/// It owns `raw`, which nothing else changes.
pub struct Request {
    raw: *mut bindings::ib_mad_recv_wc,
    origin: Origin,
    link: Arc<Link>,
}

// SAFETY: Any thread may read and free a received MAD.
unsafe impl Send for Request {}

impl Request {
    /// Returns the MAD, unless fewer bytes arrived than a MAD has.
    ///
    /// The core passes short datagrams on, padded with whatever the buffer held before.
    pub fn mad(&self) -> Option<&Mad> {
        const WHOLE: usize = size_of::<bindings::ib_grh>() + size_of::<Mad>();
        // SAFETY: `self` has owned `raw` since `received`. Its completion and its MAD are in the
        // same allocation, which has room for a `Mad`.
        unsafe {
            ((*(*self.raw).wc).byte_len as usize >= WHOLE)
                .then(|| &*(*self.raw).recv_buf.__bindgen_anon_1.mad.cast())
        }
    }

    /// Returns where it came from.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Sends `mad` to the sender. If this succeeds, [`Handler::sent`] follows.
    ///
    /// Fails with `ENODEV` once the agent is gone.
    pub fn reply(&self, mad: &Mad, path: &Path<'_>, sleep: &MaySleep) -> Result {
        const HEADER: c_int = size_of::<bindings::ib_mad_hdr>() as c_int;
        const DATA: c_int = size_of::<Mad>() as c_int - HEADER;

        let link = self.link.lock();
        let agent = link.as_ref().ok_or(ENODEV)?.0.as_ptr();
        // SAFETY: `agent` is from `link`, whose lock keeps it registered.
        let buffer = from_err_ptr(unsafe {
            bindings::ib_create_send_mad(
                agent,
                self.origin.qpn(),
                self.origin.pkey_index(),
                0,
                HEADER,
                DATA,
                kernel::bindings::GFP_KERNEL,
                bindings::IB_MGMT_BASE_VERSION as u8,
            )
        })?;
        // INVARIANT: The buffer is new, and has no address handle yet.
        let reply = Reply(buffer);
        drop(link);

        // SAFETY: The buffer is ours and has room for a `Mad`. Unregistering the agent waits for
        // it, and comes before the core closes the port with its queue pair and PD.
        unsafe {
            (*buffer).mad.cast::<Mad>().write(*mad);
            (*buffer).ah = path.create_handle((*(*agent).qp).pd, sleep)?;
        }
        reply.post()
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: `self` owns the MAD. Freeing it touches neither the agent nor the device.
        unsafe { bindings::ib_free_recv_mad(self.raw) }
    }
}

/// A MAD that is ready to send, or has been sent. Unregistering its agent waits for it.
///
/// # Invariants
///
/// It owns a send buffer, and the buffer's address handle if that is not null.
pub struct Reply(*mut bindings::ib_mad_send_buf);

// SAFETY: Any thread may destroy an address handle and free a send buffer.
unsafe impl Send for Reply {}

impl Reply {
    fn post(self) -> Result {
        // SAFETY: The buffer is complete. On success the core owns it until the send handler.
        to_result(unsafe { bindings::ib_post_send_mad(self.0, core::ptr::null_mut()) })?;
        let _ = ManuallyDrop::new(self);
        Ok(())
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: `self` owns both. The handle goes first, while the buffer keeps the port open.
        unsafe {
            if !(*self.0).ah.is_null() {
                bindings::rdma_helper_destroy_ah((*self.0).ah);
            }
            bindings::ib_free_send_mad(self.0);
        }
    }
}
