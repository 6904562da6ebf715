// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagram queue pairs of our own, which only ever reply.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::{
    address::{Header, Origin, Path},
    bindings,
    device::{Device, DeviceRef},
    queues::{Config, Queues, Work},
};
use kernel::{
    prelude::*,
    sync::{Arc, Mutex},
};
use support::{with_class, MaySleep};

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

    /// Called for each datagram that came while there was no memory to take its place.
    fn dropped(&self);
}

struct State {
    /// `None` once the endpoint has gone.
    queues: Option<Queues>,
    broken: bool,
}

/// What a [`Datagram`] needs in order to reply.
#[pin_data]
struct Link {
    device: DeviceRef,
    port: u32,
    qkey: u32,
    /// A work request names its slot by pointing to one of these. The core only reads them.
    completions: [bindings::ib_cqe; SLOTS],
    #[pin]
    state: Mutex<State>,
}

impl Link {
    fn post(&self, bytes: KVec<u8>, offset: usize, work: Work<'_>) -> Result {
        let State { queues, broken } = &mut *self.state.lock();
        let queues = queues.as_mut().filter(|_| !*broken).ok_or(ENODEV)?;
        let id = |slot| {
            self.completions
                .as_ptr()
                .wrapping_add(slot)
                .expose_provenance() as u64
        };
        // SAFETY: There is one of `completions` for each slot, and they outlive the queues. A
        // completion waits for the lock before it looks at the slot.
        unsafe { queues.post(bytes, offset, work, id) }
    }
}

fn receive_buffer() -> Result<KVec<u8>> {
    Ok(KVec::from_elem(
        0,
        HEADER + MAX_PAYLOAD,
        GFP_KERNEL | __GFP_NOWARN,
    )?)
}

struct Context<H> {
    handler: H,
    link: Arc<Link>,
}

/// A UD queue pair in RTS. It keeps its device registered.
///
/// # Invariants
///
/// The context of the link's CQ points to `*context`.
///
/// # Examples
///
/// Echoing datagrams. A real responder also limits its rate, as senders can be forged.
///
/// ```
/// use kernel::prelude::*;
/// use rdma::{
///     device::{Device, DeviceRef},
///     ud::{Datagram, Endpoint, Handler},
///     MaySleep,
/// };
///
/// const QKEY: u32 = 0x1234;
///
/// struct Echo(DeviceRef);
///
/// impl Handler for Echo {
///     fn received(&self, mut datagram: Datagram, sleep: &MaySleep) {
///         if let Some(path) = datagram.origin().resolve_now(&self.0, sleep) {
///             let length = datagram.payload().len();
///             // If the send queue is full, the sender tries again.
///             let _ = datagram.reply(length, &path, sleep);
///         }
///     }
///
///     fn sent(&self, _: bool) {}
///
///     fn dropped(&self) {}
/// }
///
/// fn listen(device: &Device, port: u32, sleep: &MaySleep) -> Result<Endpoint<Echo>> {
///     let echo = Echo(device.try_get().ok_or(ENODEV)?);
///     Endpoint::new(c"echo", device, port, QKEY, echo, sleep)
/// }
/// ```
pub struct Endpoint<H: Handler> {
    context: Arc<Context<H>>,
    number: u32,
}

impl<H: Handler> Endpoint<H> {
    /// Is [`Endpoint::in_partition`] for the port's first partition.
    pub fn new(
        owner: &'static CStr,
        device: &Device,
        port: u32,
        qkey: u32,
        handler: H,
        sleep: &MaySleep,
    ) -> Result<Self> {
        Self::in_partition(owner, device, (port, 0), qkey, handler, sleep)
    }

    /// Creates one in the name of the module `owner`. It receives and replies with `qkey`.
    pub fn in_partition(
        owner: &'static CStr,
        device: &Device,
        (port, pkey_index): (u32, u16),
        qkey: u32,
        handler: H,
        sleep: &MaySleep,
    ) -> Result<Self> {
        use bindings::*;

        let link = try_pin_init!(Link {
            device: device.try_get().ok_or(ENODEV)?,
            port,
            qkey,
            completions: [ib_cqe { done: Some(Self::completed) }; SLOTS],
            state <- with_class!(Mutex, State { queues: None, broken: false }),
        });
        let link = Arc::pin_init(link, GFP_KERNEL)?;
        let context = Arc::new(Context { handler, link }, GFP_KERNEL)?;
        let config = Config {
            kind: IB_QPT_UD,
            receives: RECEIVES as u16,
            sends: SENDS as u16,
            context: Some(Arc::as_ptr(&context).cast_mut().cast()),
        };
        let queues = Queues::new(owner, device, config, sleep)?;
        let attr = ib_qp_attr {
            port_num: port,
            pkey_index,
            qkey,
            ..Default::default()
        };
        let masks = [IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY, 0, IB_QP_SQ_PSN];
        // SAFETY: `attr` has no path.
        unsafe { queues.start(attr, masks, sleep) }?;

        let number = queues.number();
        context.link.state.lock().queues = Some(queues);
        // INVARIANT: The CQ was made with that context.
        let this = Self { context, number };
        for _ in 0..RECEIVES {
            this.context
                .link
                .post(receive_buffer()?, 0, Work::Receive)?;
        }
        Ok(this)
    }

    /// Returns the number of the queue pair.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Whether a work request has failed, after which it answers nothing.
    pub fn is_broken(&self) -> bool {
        self.context.link.state.lock().broken
    }

    /// # Safety
    ///
    /// Only for the completions of an `Endpoint<H>`.
    unsafe extern "C" fn completed(cq: *mut bindings::ib_cq, wc: *mut bindings::ib_wc) {
        // SAFETY: `new` made its `Context<H>` the context of `cq`, and the endpoint keeps that
        // until it has closed the queues, which waits for this call. The core keeps `wc`, whose
        // `wr_cqe` `Link::post` took from `completions`.
        let (Context { handler, link }, wc, slot) = unsafe {
            let context: &Context<H> = &*(*cq).cq_context.cast();
            let first = context.link.completions.as_ptr();
            let slot = (*wc).__bindgen_anon_1.wr_cqe.offset_from(first) as usize;
            (context, &*wc, slot)
        };
        let success = wc.status == bindings::IB_WC_SUCCESS;
        let taken = {
            let state = &mut *link.state.lock();
            state.broken |= !success;
            let queues = state.queues.as_mut();
            // SAFETY: This is the completion of the request in that slot.
            queues.and_then(|queues| unsafe { queues.take(slot) })
        };
        let Some(mut bytes) = taken else {
            return;
        };
        if slot >= RECEIVES {
            return handler.sent(success);
        } else if !success {
            return;
        }

        let refill = |buffer| {
            if link.post(buffer, 0, Work::Receive).is_err() {
                link.state.lock().broken = true;
            }
        };
        let Ok(fresh) = receive_buffer() else {
            refill(bytes);
            return handler.dropped();
        };
        refill(fresh);
        bytes.truncate(wc.byte_len as usize);
        if let Some(header) = bytes.first_chunk() {
            let datagram = Datagram {
                origin: Origin::new(&link.device, link.port, wc, header),
                bytes,
                link: link.clone(),
            };
            // SAFETY: The CQ was made with a context, so a workqueue polls it.
            handler.received(datagram, &unsafe { MaySleep::assume() });
        }
    }
}

impl<H: Handler> Drop for Endpoint<H> {
    /// Does not drain: `ib_drain_sq` posts an RDMA write, which a UD queue pair may refuse.
    fn drop(&mut self) {
        // Closing waits for the completions, which take the lock.
        let queues = self.context.link.state.lock().queues.take();
        for _ in 0..queues.map_or(0, Queues::close) {
            self.context.handler.sent(false);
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
        let work = Work::SendTo(path, self.origin.qpn(), self.link.qkey, sleep);
        self.link.post(self.bytes, HEADER, work)
    }
}
