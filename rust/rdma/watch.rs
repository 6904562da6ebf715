// SPDX-License-Identifier: GPL-2.0

//! Watching every queue pair in the system, with no help from its driver or its owner.

use crate::{
    attr::Change,
    bindings,
    cm::{Endpoints, Notice},
    device::Device,
    driver::{self, Backend, Failure, Retry},
    names::Event,
    probe::{
        always,
        set::{Plan, ProbeSet, CORE},
        tracepoint::{Callback, Tracepoint},
        Arguments, Entry, Exit,
    },
    qp::{Qp, QpRef, SharedQueue},
    secret::{Identity, Key},
    MaySleep,
};
use kernel::{error::to_result, prelude::*, sync::Arc};

/// What a [`Watch`] reports to. Only the probes that an implementation needs are attached.
///
/// No call may sleep, and each may come in an interrupt unless it speaks of the current task. Any
/// call may be skipped; see [`Watch::missed`].
#[vtable]
#[expect(unused_variables)]
pub trait Observer: Send + Sync + 'static {
    /// Whether to glance at each of rxe's packets, which only one module can afford.
    ///
    /// Without that, a refusal has only the broad kind of its check, and no error is reported that
    /// a queue pair survives.
    const PACKETS: bool = false;

    /// The current task has created a queue pair.
    fn created(&self, qp: &Qp) {}

    /// The current task is about to modify a queue pair.
    fn modifying(&self, qp: &Qp, change: &Change<'_>) {}

    /// The current task has tried to modify a queue pair.
    fn modified(&self, qp: &Qp, change: &Change<'_>, result: Result) {}

    /// The current task is about to destroy a queue pair. A [`QpRef`] taken now holds that up.
    fn destroying(&self, qp: &Qp) {}

    /// The driver has destroyed a queue pair.
    fn destroyed(&self, device: &Device, qp: Identity, number: u32) {}

    /// The driver has raised an event on a queue pair.
    fn qp_event(&self, qp: &Qp, event: Event) {}

    /// The driver has raised an event on a process's CQ or SRQ.
    fn queue_event(&self, device: &Device, queue: SharedQueue, event: Event) {}

    /// The driver has raised an event on a port, or on the whole device.
    fn port_event(&self, device: &Device, port: Option<u32>, event: Event) {}

    /// The current task is about to deregister a memory region or free a window.
    fn revoking(&self, device: &Device, lkey: Key, rkey: Key) {}

    /// `rdma_cm` is about to deliver an event.
    fn cm_event(&self, notice: &Notice<'_>) {}

    /// The current task is connecting an iWARP queue pair, whose attributes have no addresses.
    fn connecting(&self, qp: &Qp, endpoints: Endpoints) {}

    /// A [`Backend`] has seen a queue pair go wrong. One failure can be reported more than once.
    fn failing(&self, qp: &Qp, failure: &Failure) {}

    /// A [`Backend`] has completed a work request with a flush.
    fn flushed(&self, qp: &Qp) {}

    /// A [`Backend`] is about to flush what has been posted, which [`Backend::posted`] counts.
    fn flushing(&self, qp: &Qp) {}

    /// A [`Backend`] has lost a completion to a full CQ. If `fatal`, the queue pair fails too.
    fn overrun(&self, qp: &Qp, cq: SharedQueue, fatal: bool) {}

    /// A [`Backend`] is trying a request again.
    fn retrying(&self, qp: &Qp, retry: Retry) {}
}

/// The probes that feed an [`Observer`]. Dropping it sleeps until the last call has returned.
pub struct Watch<O: Observer> {
    probes: Pin<KBox<ProbeSet<O>>>,
    _cm: Option<Pin<KBox<Tracepoint<O>>>>,
}

impl<O: Observer> Watch<O> {
    /// Starts to watch; with `backends`, inside the drivers that have a [`Backend`] too.
    pub fn new(observer: Arc<O>, backends: bool) -> Result<Self> {
        let mut plan = Plan::new();
        #[rustfmt::skip]
        let points: [(_, _, _, Entry<O>, Option<Exit<O>>); 13] = [
            (O::HAS_CREATED, CORE, c"rdma_restrack_add", always, Some(created)),
            // The exported wrappers are inlined into `ib_drain_qp`. The entry has a probe of its
            // own, since too many sleeping calls make a return probe skip both its handlers.
            (O::HAS_MODIFYING, CORE, c"_ib_modify_qp", modifying, None),
            (O::HAS_MODIFIED, CORE, c"_ib_modify_qp", always, Some(modified)),
            (O::HAS_DESTROYING, CORE, c"rdma_restrack_begin_del", destroying, None),
            (O::HAS_DESTROYED, CORE, c"rdma_restrack_commit_del", destroyed, None),
            (O::HAS_QP_EVENT, CORE, c"__ib_qp_event_handler", qp_event, None),
            (O::HAS_QP_EVENT, CORE, c"__ib_shared_qp_event_handler", xrc_event, None),
            (O::HAS_PORT_EVENT, CORE, c"ib_dispatch_event", port_event, None),
            (O::HAS_REVOKING && backends, CORE, c"ib_dereg_mr_user", deregistering, None),
            (O::HAS_QUEUE_EVENT, "ib_uverbs", c"ib_uverbs_cq_event_handler", cq_event, None),
            (O::HAS_QUEUE_EVENT, "ib_uverbs", c"ib_uverbs_srq_event_handler", srq_event, None),
            (O::HAS_CONNECTING, "iw_cm", c"iw_cm_connect", connecting, None),
            (O::HAS_CONNECTING, "iw_cm", c"iw_cm_accept", connecting, None),
        ];
        for (_, module, symbol, entry, exit) in points.into_iter().filter(|point| point.0) {
            // SAFETY: Each handler is paired with a function that its safety section names.
            unsafe { plan.add(module, symbol, entry, exit)? };
        }
        if backends {
            driver::plan(&mut plan)?;
        }

        let callback = cm_event::<O> as *mut c_void;
        // SAFETY: `cm_event` is written for this tracepoint.
        let cm = || unsafe { Callback::attach(c"cm_event_handler", callback, observer.clone()) };
        Ok(Self {
            _cm: O::HAS_CM_EVENT.then(cm).transpose()?,
            probes: plan.attach(observer)?,
        })
    }

    /// Returns the back end that reports on `device`, or why there is none.
    pub fn backend(&self, device: &Device, _: &MaySleep) -> Result<Backend, driver::Absence> {
        let backend = Backend::of(device)?;
        let covered = self.probes.covers(backend.module());
        covered.then_some(backend).ok_or(driver::Absence::Off)
    }

    /// Returns how many probed calls went unseen, mostly by interrupting another probe's handler.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        self.probes.missed()
    }
}

/// # Safety
///
/// For the return from `rdma_restrack_add(res)`.
unsafe fn created<O: Observer>(observer: &O, arguments: &Arguments, _: c_int) {
    // SAFETY: The creator still owns the object, and others can only take references.
    if let Some(qp) = unsafe { Qp::from_resource(arguments.pointer::<0, _>()) } {
        observer.created(qp);
    }
}

/// # Safety
///
/// For `_ib_modify_qp(qp, attr, mask, udata)`; `'a` ends with the handler.
unsafe fn change<'a>(arguments: &Arguments) -> (&'a Qp, Change<'a>) {
    // SAFETY: The caller of the function keeps both, and is the task that the handler runs in.
    let (qp, raw) = unsafe {
        let qp = arguments.pointer::<0, _>();
        (Qp::from_raw(qp), &*arguments.pointer::<1, _>())
    };
    let (device, mask) = (qp.device(), arguments.int::<2>());
    (qp, Change { device, raw, mask })
}

/// # Safety
///
/// For the entry to `_ib_modify_qp`.
unsafe fn modifying<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: By this function's requirements.
    let (qp, change) = unsafe { change(arguments) };
    observer.modifying(qp, &change);
    false
}

/// # Safety
///
/// For the return from `_ib_modify_qp`.
unsafe fn modified<O: Observer>(observer: &O, arguments: &Arguments, result: c_int) {
    // SAFETY: By this function's requirements.
    let (qp, change) = unsafe { change(arguments) };
    observer.modified(qp, &change, to_result(result));
}

/// # Safety
///
/// For the entry to `rdma_restrack_begin_del(res)`.
unsafe fn destroying<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: Nothing of the object has been destroyed yet.
    if let Some(qp) = unsafe { Qp::from_resource(arguments.pointer::<0, _>()) } {
        observer.destroying(qp);
    }
    false
}

/// # Safety
///
/// For the entry to `rdma_restrack_commit_del(res)`.
unsafe fn destroyed<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The `ib_qp` is freed only after the call, which uses its device itself. Its PD and
    // CQs may be gone, so `qp` does not leave this function.
    if let Some(qp) = unsafe { Qp::from_resource(arguments.pointer::<0, _>()) } {
        observer.destroyed(qp.device(), qp.identity(), qp.number());
    }
    false
}

/// # Safety
///
/// For the entry to a function whose first argument is a `struct ib_event`.
unsafe fn event(arguments: &Arguments) -> Option<(Event, *mut bindings::ib_event)> {
    let raw = arguments.pointer::<0, bindings::ib_event>();
    // SAFETY: By this function's requirements.
    Some((unsafe { (*raw).event }.try_into().ok()?, raw))
}

/// # Safety
///
/// For the entry to `__ib_qp_event_handler(event, context)`.
unsafe fn qp_event<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The driver keeps the queue pair while it raises an event on it.
    unsafe {
        if let Some((event, raw)) = event(arguments) {
            observer.qp_event(Qp::from_raw((*raw).element.qp), event);
        }
    }
    false
}

/// # Safety
///
/// For the entry to `__ib_shared_qp_event_handler(event, real_qp)`.
unsafe fn xrc_event<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The driver keeps the queue pair while it raises an event on it.
    unsafe {
        if let Some((event, _)) = event(arguments) {
            observer.qp_event(Qp::from_raw(arguments.pointer::<1, _>()), event);
        }
    }
    false
}

/// # Safety
///
/// For the entry to `ib_uverbs_cq_event_handler(event, context)`.
unsafe fn cq_event<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The driver keeps the CQ, and so its device, while it raises an event on it.
    unsafe {
        if let Some((event, raw)) = event(arguments) {
            let cq = (*raw).element.cq;
            if let Some(queue) = SharedQueue::of_cq(cq) {
                observer.queue_event(Device::from_raw((*cq).device), queue, event);
            }
        }
    }
    false
}

/// # Safety
///
/// For the entry to `ib_uverbs_srq_event_handler(event, context)`.
unsafe fn srq_event<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The driver keeps the SRQ, and so its device, while it raises an event on it.
    unsafe {
        if let Some((event, raw)) = event(arguments) {
            let srq = (*raw).element.srq;
            if let Some(queue) = SharedQueue::of_srq(srq) {
                observer.queue_event(Device::from_raw((*srq).device), queue, event);
            }
        }
    }
    false
}

/// # Safety
///
/// For the entry to `ib_dispatch_event(event)`.
unsafe fn port_event<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The driver keeps its device. Every event but the fatal one carries a port.
    unsafe {
        if let Some((event, raw)) = event(arguments) {
            let port = (event != Event::DeviceFatal).then(|| (*raw).element.port_num);
            observer.port_event(Device::from_raw((*raw).device), port, event);
        }
    }
    false
}

/// # Safety
///
/// For the entry to `ib_dereg_mr_user(mr, udata)`.
unsafe fn deregistering<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    let mr = arguments.pointer::<0, bindings::ib_mr>();
    // SAFETY: The region is still whole.
    unsafe {
        observer.revoking(
            Device::from_raw((*mr).device),
            Key((*mr).lkey),
            Key((*mr).rkey),
        )
    };
    false
}

/// # Safety
///
/// For the entry to `iw_cm_connect(id, param)` and `iw_cm_accept(id, param)`.
unsafe fn connecting<O: Observer>(observer: &O, arguments: &Arguments) -> bool {
    let id = arguments.pointer::<0, bindings::iw_cm_id>();
    let param = arguments.pointer::<1, bindings::iw_cm_conn_param>();
    // SAFETY: The caller keeps both, and the ID keeps its device. Both functions sleep, so this
    // is not an interrupt.
    unsafe {
        if let Some(qp) = QpRef::find_in_task(Device::from_raw((*id).device), (*param).qpn) {
            let (local, remote) = (&raw const (*id).local_addr, &raw const (*id).remote_addr);
            observer.connecting(&qp, Endpoints::from_raw(local, remote));
        }
    }
    false
}

/// # Safety
///
/// For the `cm_event_handler` tracepoint, with a pointer to an `O` as its data.
unsafe extern "C" fn cm_event<O: Observer>(
    observer: *mut c_void,
    id: *const bindings::rdma_id_private,
    event: *const bindings::rdma_cm_event,
) {
    // SAFETY: By this function's requirements.
    unsafe {
        if let Some(notice) = Notice::from_raw(id, event) {
            (*observer.cast::<O>()).cm_event(&notice);
        }
    }
}
