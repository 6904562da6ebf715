// SPDX-License-Identifier: GPL-2.0

//! Watching work requests from their posting to their completion.
//!
//! This puts probes on the data path of every driver. Only kernel users pass them on hardware; on
//! rxe, processes do too.

use super::core_module::CORE;
use crate::{
    backend, bindings,
    event::{Completion, Post, RequestId, WorkEvents},
    post::{length, report_sends, MAX_BATCH},
    wc,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    client::{Client, Registration},
    device::Device,
    names::Status,
    qp::Qp,
};
use support::{
    identity::Identity,
    probe::{
        always, Arguments, Entry, Exit, Function, Plan, Point, ProbeSet, ReturnValue, SharedProbe,
        SharedProbes,
    },
    MaySleep,
};

/// The probes that feed a [`WorkEvents`].
pub struct WorkProbes<O: WorkEvents> {
    _registration: Pin<KBox<Registration<Drivers<O>>>>,
    drivers: Arc<Drivers<O>>,
}

#[pin_data]
struct Drivers<O: WorkEvents> {
    #[pin]
    operations: SharedProbes<O>,
    backends: Option<Pin<KBox<ProbeSet<O>>>>,
}

impl<O: WorkEvents> WorkProbes<O> {
    /// Starts to watch; with `backends`, inside the drivers whose back ends see work too.
    pub fn new(observer: Arc<O>, backends: bool) -> Result<Self> {
        let backends = backends.then(|| {
            let mut plan = Plan::new(CORE);
            backend::plan_work(&mut plan)?;
            plan.attach(observer.clone())
        });
        let backends = backends.transpose()?;
        let drivers = pin_init!(Drivers { operations <- SharedProbes::new(observer), backends });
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

impl<O: WorkEvents> Client for Drivers<O> {
    type Data<'a> = KVec<SharedProbe<'a, O>>;

    fn add<'a>(&'a self, device: &'a Device, _: &MaySleep) -> Result<Self::Data<'a>> {
        let ops = device.ops();
        let backend = backend::of(device).ok().zip(self.backends.as_ref());
        let inside = backend.is_some_and(|(backend, set)| set.covers(backend.module()));
        let outside = |address: Option<usize>| address.filter(|_| !inside);
        let points: [(_, Entry<O>, Option<Exit<O>>); 3] = [
            (ops.post_recv, receiving, None),
            (outside(ops.post_send), sending, None),
            (outside(ops.poll_cq), always, Some(polled)),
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

/// # Safety
///
/// For the entry to a driver's `post_send(qp, wr, bad_wr)`.
unsafe fn sending<O: WorkEvents>(observer: &O, arguments: &Arguments) -> bool {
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
unsafe fn receiving<O: WorkEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The poster keeps the queue pair and the list.
    unsafe {
        let qp = Qp::from_raw(arguments.pointer::<0, _>());
        let max_sge = support::compat::unsigned((*qp.device().as_raw()).attrs.max_recv_sge) as u32;
        let first = arguments.pointer::<1, bindings::ib_recv_wr>().as_ref();
        for wr in core::iter::successors(first, |wr| wr.next.as_ref()).take(MAX_BATCH) {
            let post = Post {
                request: RequestId::new(qp.identity(), wr.__bindgen_anon_1.wr_id, true),
                opcode: None,
                length: length(wr.sg_list, wr.num_sge, max_sge),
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
unsafe fn polled<O: WorkEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    // SAFETY: `add` attaches this handler only to the return from a `poll_cq`.
    let (device, completions) = unsafe { wc::result_of_poll(arguments, result) };
    for wc in completions {
        // SAFETY: The driver has filled in the ID, the status and the queue pair, and after a
        // success the opcode. The length is read only where verbs defines it.
        unsafe {
            let status = (*wc).status.try_into().unwrap_or(Status::GeneralErr);
            let opcode = (status == Status::Success).then(|| (*wc).opcode);
            let receive = opcode.is_some_and(|opcode| opcode & bindings::IB_WC_RECV != 0);
            let sized = receive || opcode == Some(bindings::IB_WC_RDMA_READ);
            let completion = Completion {
                request: RequestId::new(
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
