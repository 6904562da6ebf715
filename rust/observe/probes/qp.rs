// SPDX-License-Identifier: GPL-2.0

//! Watching every queue pair in the system, with no help from its driver or its owner.

use super::{core_module::CORE, relay};
use crate::backend::outer::ib_qp_before;
use crate::{
    backend::{self, Absence, Backend},
    bindings,
    event::{Key, QpEvents},
};
use core::mem::offset_of;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
};
use rdma::{
    attr::Change,
    cm::{Endpoints, Notice},
    device::Device,
    driver::Quirk,
    names::Event,
    qp::{Qp, QpRef, SharedQueue},
};
use support::{
    probe::{always, Arguments, Callback, Entry, Exit, Plan, ProbeSet, ReturnValue, Tracepoint},
    MaySleep,
};

/// The probes that feed a [`QpEvents`].
///
/// # Examples
///
/// Logging fatal events. Only the probes that feed `qp_event` are attached.
///
/// ```
/// use kernel::{prelude::*, sync::Arc};
/// use observe::{event::QpEvents, probes::QpProbes};
/// use rdma::{names::Event, qp::Qp};
///
/// struct Logger;
///
/// #[vtable]
/// impl QpEvents for Logger {
///     fn qp_event(&self, qp: &Qp, event: Event) {
///         if event.is_fatal_to_qp() {
///             pr_info!("QP {}: {}\n", qp.number(), event.name());
///         }
///     }
/// }
///
/// fn attach() -> Result<QpProbes<Logger>> {
///     QpProbes::new(Arc::new(Logger, GFP_KERNEL)?, false)
/// }
/// ```
pub struct QpProbes<O: QpEvents> {
    probes: Pin<KBox<ProbeSet<O>>>,
    _cm: Option<Pin<KBox<Tracepoint<O>>>>,
    _relay: Option<Pin<KBox<Tracepoint<O>>>>,
}

impl<O: QpEvents> QpProbes<O> {
    /// Starts to watch; with `backends`, inside the drivers that have a [`Backend`] too.
    pub fn new(observer: Arc<O>, backends: bool) -> Result<Self> {
        let mut plan = Plan::new(CORE);
        #[rustfmt::skip]
        let points: [(_, _, _, Entry<O>, Option<Exit<O>>); 14] = [
            // Not `rdma_restrack_add`, which every registration of memory calls too.
            (O::HAS_CREATED, CORE, c"ib_create_qp_user", always, Some(created)),
            (O::HAS_CREATED, CORE, c"ib_create_qp_kernel", always, Some(created)),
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
            backend::plan(&mut plan)?;
        }

        let callback = cm_event::<O> as *mut c_void;
        // SAFETY: `cm_event` is written for this tracepoint.
        let cm = || unsafe { Callback::attach(c"cm_event_handler", callback, observer.clone()) };
        let relay = || relay::attach(observer.clone());
        Ok(Self {
            _relay: O::HAS_RELAYED.then(relay).transpose()?,
            _cm: O::HAS_CM_EVENT.then(cm).transpose()?,
            probes: plan.attach(observer)?,
        })
    }

    /// Returns the back end that reports on `device`, or why there is none.
    pub fn backend(&self, device: &Device, _: &MaySleep) -> Result<&'static dyn Backend, Absence> {
        let backend = backend::of(device)?;
        let covered = self.probes.covers(backend.module());
        covered.then_some(backend).ok_or(Absence::Off)
    }

    /// Returns how many probed calls went unseen, mostly by interrupting another probe's handler.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        self.probes.missed()
    }
}

/// # Safety
///
/// For the return from `ib_create_qp_user` and `ib_create_qp_kernel`.
unsafe fn created<O: QpEvents>(observer: &O, _: &Arguments, result: ReturnValue) {
    if let Ok(qp) = from_err_ptr(result.pointer::<bindings::ib_qp>()) {
        // SAFETY: Both functions return an error or a new queue pair, which this task has yet to
        // hand to anyone who could destroy it. `real_qp` is `qp` itself, or the XRC target that
        // `qp` holds open.
        observer.created(unsafe { Qp::from_raw((*qp).real_qp) });
    }
}

/// # Safety
///
/// For `_ib_modify_qp(qp, attr, mask, udata)`; `'a` ends with the handler.
unsafe fn change<'a>(arguments: &Arguments) -> (&'a Qp, Change<'a>) {
    // SAFETY: Arguments 0 and 1 are the queue pair and the attributes. The task that the handler
    // runs in passed them to `_ib_modify_qp`, and keeps both until that returns.
    let (qp, raw) = unsafe {
        let qp = arguments.pointer::<0, _>();
        (Qp::from_raw(qp), &*arguments.pointer::<1, _>())
    };
    (qp, Change::new(qp.device(), raw, arguments.int::<2>()))
}

/// # Safety
///
/// For the entry to `_ib_modify_qp`.
unsafe fn modifying<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: `arguments` are those of `_ib_modify_qp`, and the results do not leave this handler.
    let (qp, change) = unsafe { change(arguments) };
    observer.modifying(qp, &change);
    false
}

/// # Safety
///
/// For the return from `_ib_modify_qp`.
unsafe fn modified<O: QpEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    // SAFETY: `arguments` were saved at the entry to `_ib_modify_qp`, whose caller has yet to
    // resume. The results do not leave this handler.
    let (qp, change) = unsafe { change(arguments) };
    observer.modified(qp, &change, to_result(result.int()));
}

/// # Safety
///
/// For the entry to `rdma_restrack_begin_del(res)`.
unsafe fn destroying<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: Argument 0 is part of an object whose destruction begins with this call.
    if let Some(qp) = unsafe { Qp::from_resource(arguments.pointer::<0, _>()) } {
        observer.destroying(qp);
    }
    false
}

/// # Safety
///
/// For the entry to `rdma_restrack_commit_del(res)`.
unsafe fn destroyed<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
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
    // SAFETY: Whoever raises the event keeps `raw` until the probed function returns.
    Some((unsafe { (*raw).event }.try_into().ok()?, raw))
}

/// # Safety
///
/// For the entry to `__ib_qp_event_handler(event, context)`.
unsafe fn qp_event<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The driver keeps the queue pair while it raises an event on it.
    unsafe {
        if let Some((event, raw)) = event(arguments) {
            // cxgb4 raises this on the one queue pair that has failed.
            let event = if event == Event::DeviceFatal {
                Event::QpFatal
            } else {
                event
            };
            observer.qp_event(Qp::from_raw((*raw).element.qp), event);
        }
    }
    false
}

/// # Safety
///
/// For the entry to `__ib_shared_qp_event_handler(event, real_qp)`.
unsafe fn xrc_event<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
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
unsafe fn cq_event<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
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
unsafe fn srq_event<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    const { assert!(offset_of!(bindings::ib_srq, device) == offset_of!(bindings::ib_qp, device)) };
    // SAFETY: The driver keeps the element, and so its device, while it raises an event on it. That
    // is an SRQ, or with the quirk a queue pair, which keeps its SRQ.
    unsafe {
        if let Some((event, raw)) = event(arguments) {
            let device = Device::from_raw((*(*raw).element.srq).device);
            let srq = match event {
                Event::SrqErr if device.has_quirk(Quirk::SrqErrorWhenEmpty) => return false,
                // A later driver may have that put right.
                Event::SrqErr if device.has_quirk(Quirk::SrqErrorNamesQp) => {
                    let qp = ib_qp_before((*raw).element.qp, 0);
                    qp.map_or((*raw).element.srq, |qp| (*qp.as_raw()).srq)
                }
                _ => (*raw).element.srq,
            };
            if let Some(queue) = SharedQueue::of_srq(srq) {
                observer.queue_event(device, queue, event);
            }
        }
    }
    false
}

/// # Safety
///
/// For the entry to `ib_dispatch_event(event)`.
unsafe fn port_event<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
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
unsafe fn deregistering<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let mr = arguments.pointer::<0, bindings::ib_mr>();
    // SAFETY: `mr` is the argument of `ib_dereg_mr_user`, which has yet to destroy it. It keeps its
    // device.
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
unsafe fn connecting<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let id = arguments.pointer::<0, bindings::iw_cm_id>();
    let param = arguments.pointer::<1, bindings::iw_cm_conn_param>();
    // SAFETY: The caller keeps `id` and `param`, and `id` keeps its device. Both functions sleep,
    // so this is not an interrupt.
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
unsafe extern "C" fn cm_event<O: QpEvents>(
    observer: *mut c_void,
    id: *const bindings::rdma_id_private,
    event: *const bindings::rdma_cm_event,
) {
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps. `id` and `event` are
    // the tracepoint's arguments, and `notice` does not outlast it.
    unsafe {
        if let Some(notice) = Notice::from_raw(id, event) {
            (*observer.cast::<O>()).cm_event(&notice);
        }
    }
}
