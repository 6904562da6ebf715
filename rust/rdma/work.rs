// SPDX-License-Identifier: GPL-2.0

//! Watching work requests from their posting to their completion.
//!
//! This puts probes on the data path of every driver. Only kernel users pass them on hardware; on
//! rxe, processes do too.

use crate::{
    bindings,
    client::{Client, Registration},
    device::Device,
    driver,
    names::{CompletionOpcode, SendOpcode, Status},
    polling,
    probe::{
        always,
        set::{Plan, ProbeSet},
        Arguments, Entry, Exit, Function, Point,
    },
    qp::Qp,
    secret::Identity,
    shared_probe::{Share, Shared},
    MaySleep,
};
use kernel::{prelude::*, sync::Arc};

/// The most requests of one call that are reported.
pub(crate) const MAX_BATCH: usize = 4096;

/// What tells a work request from the others of its queue pair.
#[derive(Clone, Copy)]
pub struct Request {
    /// The identity of the queue pair.
    pub qp: Identity,
    /// Its `wr_id`, which may be a kernel address and may repeat.
    pub id: u64,
    /// Whether it is a receive. Hardware does not say so of one that fails.
    pub receive: bool,
    /// Its place in the send queue, if that is known both at its post and at its success.
    pub slot: Option<u32>,
}

/// A work request that is being posted. The driver may yet refuse it.
pub struct Post {
    /// Which one.
    pub request: Request,
    /// What a send does, unless that is the driver's own.
    pub opcode: Option<SendOpcode>,
    /// The sum of its segments' lengths.
    pub length: u32,
    /// Whether it completes even if it succeeds.
    pub signalled: bool,
}

/// A work completion.
pub struct Completion {
    /// Of which request.
    pub request: Request,
    /// The number of the queue pair. A polled completion can outlive that, so it has none.
    pub qpn: Option<u32>,
    /// Its status.
    pub status: Status,
    /// What was done, if it succeeded.
    pub opcode: Option<CompletionOpcode>,
    /// What the driver gives as its length, if it succeeded.
    pub length: u32,
}

/// What a [`Tap`] reports to. No call may sleep, and any may come in an interrupt or be skipped.
pub trait Observer: Send + Sync + 'static {
    /// A request is being posted.
    fn posted(&self, qp: &Qp, post: &Post);

    /// A request has completed on rxe, or its completion has been polled elsewhere.
    fn completed(&self, device: &Device, completion: &Completion);

    /// Keeps an index of 24 bits for `qp`: atomically replaces it with what `next` makes of it.
    ///
    /// It is 0 for a queue pair that is new, and may be forgotten. `next` can be
    /// called more than once, and its last call counts.
    fn update_index(&self, qp: &Qp, next: impl FnMut(Option<u32>) -> u32);
}

/// The probes that feed an [`Observer`]. Dropping it sleeps until the last call has returned.
pub struct Tap<O: Observer> {
    _registration: Pin<KBox<Registration<Drivers<O>>>>,
    drivers: Arc<Drivers<O>>,
}

#[pin_data]
struct Drivers<O: Observer> {
    #[pin]
    operations: Shared<O>,
    backends: Option<Pin<KBox<ProbeSet<O>>>>,
}

impl<O: Observer> Tap<O> {
    /// Starts to watch; with `backends`, inside rxe too.
    pub fn new(observer: Arc<O>, backends: bool) -> Result<Self> {
        let backends = backends.then(|| {
            #[allow(unused_mut)]
            let mut plan = Plan::new();
            #[cfg(RDMA_PRIVATE_RXE)]
            driver::rxe::work::plan(&mut plan)?;
            plan.attach(observer.clone())
        });
        let backends = backends.transpose()?;
        let drivers = pin_init!(Drivers { operations <- Shared::new(observer), backends });
        let drivers = Arc::pin_init(drivers, GFP_KERNEL)?;
        let registration = Registration::new(c"rdmadiag_work", drivers.clone());
        Ok(Self {
            _registration: KBox::pin_init(registration, GFP_KERNEL)?,
            drivers,
        })
    }

    /// Returns how many probed calls went unseen.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        let backends = self.drivers.backends.as_ref().map_or(0, |set| set.missed());
        self.drivers.operations.missed().saturating_add(backends)
    }
}

impl<O: Observer> Client for Drivers<O> {
    type Data<'a> = KVec<Share<'a, O>>;

    fn add<'a>(&'a self, device: &'a Device, _: &MaySleep) -> Result<Self::Data<'a>> {
        let ops = device.ops();
        let rxe = driver::Backend::Rxe;
        let inside = driver::Backend::of(device) == Ok(rxe)
            && (self.backends.as_ref()).is_some_and(|set| set.covers(rxe.module()));
        let outside = |address: Option<usize>| address.filter(|_| !inside);
        let points: [(_, Entry<O>, Option<Exit<O>>); 3] = [
            (ops.post_recv.map(|f| f as usize), receiving, None),
            (outside(ops.post_send.map(|f| f as usize)), sending, None),
            (
                outside(ops.poll_cq.map(|f| f as usize)),
                always,
                Some(polled),
            ),
        ];
        let mut shares = KVec::new();
        for (address, entry, exit) in points {
            let Some(address) = address else { continue };
            // SAFETY: Each handler is paired with the operation that its safety section names.
            let point = unsafe { Point::new(Function::At(address), entry, exit) };
            shares.push(self.operations.share(address, point)?, GFP_KERNEL)?;
        }
        Ok(shares)
    }
}

/// Returns the total length of a request's segments, or 0 if the driver would not look at them.
///
/// # Safety
///
/// If `count` is within `1..=most`, `segments` points to that many.
unsafe fn length(segments: *const bindings::ib_sge, count: c_int, most: u32) -> u32 {
    let count = u32::try_from(count).ok().filter(|&count| count <= most);
    (0..count.unwrap_or(0) as usize)
        // SAFETY: By this function's requirements.
        .map(|n| unsafe { (*segments.add(n)).length })
        .fold(0, u32::saturating_add)
}

/// Reports a list of sends.
///
/// # Safety
///
/// `wr` is null, or a list that is being posted to `qp`.
pub(crate) unsafe fn report_sends(
    observer: &impl Observer,
    qp: &Qp,
    mut wr: *const bindings::ib_send_wr,
    signal_all: bool,
) {
    for _ in 0..MAX_BATCH {
        if wr.is_null() {
            return;
        }
        // SAFETY: The poster keeps the list. It need not set the segments of a request that moves
        // no data, so those are not read.
        let post = unsafe {
            let opcode = SendOpcode::try_from((*wr).opcode).ok();
            let most = (*qp.device().as_raw()).attrs.max_send_sge;
            let length = match opcode {
                None | Some(SendOpcode::RegMr | SendOpcode::LocalInv | SendOpcode::BindMw) => 0,
                _ => length((*wr).sg_list, (*wr).num_sge, most),
            };
            Post {
                request: Request::new(qp.identity(), (*wr).__bindgen_anon_1.wr_id, false),
                opcode,
                length,
                signalled: signal_all
                    || (*wr).send_flags as u32 & bindings::IB_SEND_SIGNALED as u32 != 0,
            }
        };
        observer.posted(qp, &post);
        // SAFETY: As above.
        wr = unsafe { (*wr).next };
    }
}

impl Request {
    pub(crate) fn new(qp: Identity, id: u64, receive: bool) -> Self {
        let slot = None;
        Self {
            qp,
            id,
            receive,
            slot,
        }
    }
}

/// # Safety
///
/// For the entry to a driver's `post_send(qp, wr, bad_wr)`.
unsafe fn sending<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The poster keeps the queue pair and the list.
    unsafe {
        let qp = Qp::from_raw(arguments.pointer::<0, _>());
        report_sends(observer, qp, arguments.pointer::<1, _>(), false);
    }
    false
}

/// # Safety
///
/// For the entry to a driver's `post_recv(qp, wr, bad_wr)`.
unsafe fn receiving<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The poster keeps the queue pair and the list.
    unsafe {
        let qp = Qp::from_raw(arguments.pointer::<0, _>());
        let most = (*qp.device().as_raw()).attrs.max_recv_sge;
        let first = arguments.pointer::<1, bindings::ib_recv_wr>().as_ref();
        for wr in core::iter::successors(first, |wr| wr.next.as_ref()).take(MAX_BATCH) {
            let post = Post {
                request: Request::new(qp.identity(), wr.__bindgen_anon_1.wr_id, true),
                opcode: None,
                length: length(wr.sg_list, wr.num_sge, most),
                signalled: true,
            };
            observer.posted(qp, &post);
        }
    }
    false
}

/// # Safety
///
/// For the return from a driver's `poll_cq(cq, num_entries, wc)`.
unsafe fn polled<O: Observer>(observer: &O, arguments: &Arguments, result: c_int) {
    // SAFETY: By this function's requirements.
    let (device, completions) = unsafe { polling::result_of_poll(arguments, result) };
    for wc in completions {
        // SAFETY: The driver has filled in the ID, the status and the queue pair, and after a
        // success the opcode. The length is read only where verbs defines it.
        unsafe {
            let status = (*wc).status.try_into().unwrap_or(Status::GeneralErr);
            let opcode = (status == Status::Success).then(|| (*wc).opcode);
            let receive = opcode.is_some_and(|opcode| opcode & bindings::IB_WC_RECV != 0);
            let sized = receive || opcode == Some(bindings::IB_WC_RDMA_READ);
            let completion = Completion {
                request: Request::new(
                    Identity::of((*wc).qp),
                    (*wc).__bindgen_anon_1.wr_id,
                    receive,
                ),
                qpn: None,
                status,
                opcode: opcode.and_then(|opcode| opcode.try_into().ok()),
                length: if sized { (*wc).byte_len } else { 0 },
            };
            observer.completed(device, &completion);
        }
    }
}
