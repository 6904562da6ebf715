// SPDX-License-Identifier: GPL-2.0

//! The probes in mlx5_ib. None is on the data path.
//!
//! The loaded driver may not be the one that we know, so these follow only the core's structures.
//! A [`Notice`] reaches a reader only on a device that matches.

use crate::{
    bindings::{self, uverbs_attr_bundle},
    event::QpEvents,
};
use kernel::{error::to_result, prelude::*};
use rdma::names::Event;
use support::{
    identity::Identity,
    memory::read_nofault,
    probe::{always, Arguments, Entry, Exit, Plan, ReturnValue},
};

pub(super) const MODULE: &str = "mlx5_ib";

/// What a probe has seen.
///
/// # Invariants
///
/// Its pointers are valid, as what each variant says, for as long as it exists. Only this file
/// creates one, and lends it for one call.
pub(super) struct Notice(Kind);

impl Notice {
    pub(super) fn kind(&self) -> &Kind {
        &self.0
    }
}

pub(super) enum Kind {
    /// With its creation flags.
    CqCreated(*mut bindings::ib_cq, u32),
    Resizing(*mut bindings::ib_cq),
    Resized(*mut bindings::ib_cq, Result),
    /// A `struct devx_umem`.
    UmemCreated(*mut c_void),
    UmemDestroying(*mut c_void),
    /// A `struct devx_obj`, and its command.
    Created(*mut bindings::devx_obj, *const [u8]),
    /// The object of a DEVX command can be one that verbs has made.
    Modifying(Identity, *const [u8]),
    Modified(Identity, *const [u8], Result),
    /// A CQ or a DEVX object.
    Destroying(Identity),
    /// An event on the queue pair with this number.
    Event(u32, Event),
}

pub(super) fn plan<O: QpEvents>(plan: &mut Plan<O>) -> Result {
    const MODIFY: &CStr = c"mlx5_ib_handler_MLX5_IB_METHOD_DEVX_OBJ_MODIFY";
    // An entry that matters has a probe of its own, since a return probe can skip both handlers.
    #[rustfmt::skip]
    let points: [(_, Entry<O>, Option<Exit<O>>); 11] = [
        (c"mlx5_ib_create_user_cq", always, Some(cq_created)),
        (c"mlx5_ib_destroy_cq", cq_destroying, None),
        (c"mlx5_ib_resize_cq", resizing, None),
        (c"mlx5_ib_resize_cq", always, Some(resized)),
        (c"mlx5_ib_handler_MLX5_IB_METHOD_DEVX_UMEM_REG", always, Some(umem_created)),
        (c"devx_umem_cleanup", umem_destroying, None),
        (c"mlx5_ib_handler_MLX5_IB_METHOD_DEVX_OBJ_CREATE", always, Some(created)),
        (MODIFY, modifying, None),
        (MODIFY, always, Some(modified)),
        (c"devx_obj_cleanup", destroying, None),
        (c"devx_event_notifier", event, None),
    ];
    for (symbol, entry, exit) in points.into_iter().filter(|_| O::HAS_DRIVER_NOTICE) {
        // SAFETY: Each handler is paired with the function that its safety section names.
        unsafe { plan.add(MODULE, symbol, entry, exit)? };
    }
    Ok(())
}

/// # Safety
///
/// Argument 0 is a CQ that lasts until the handler returns, and that `kind` may describe.
unsafe fn on_cq<O: QpEvents>(
    observer: &O,
    arguments: &Arguments,
    kind: impl FnOnce(*mut bindings::ib_cq) -> Kind,
) -> bool {
    let cq = arguments.pointer::<0, bindings::ib_cq>();
    // SAFETY: The caller keeps `cq`.
    let device = Identity::of(unsafe { (*cq).device });
    // INVARIANT: The caller keeps `cq`.
    observer.driver_notice(device, &Notice(kind(cq)));
    false
}

/// # Safety
///
/// For the return from `mlx5_ib_create_user_cq(cq, attr, attrs)`.
unsafe fn cq_created<O: QpEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    if result.int() == 0 {
        // SAFETY: The CQ has been created, and this task has yet to hand it to its process. The
        // caller keeps `attr`.
        unsafe {
            let flags = (*arguments.pointer::<1, bindings::ib_cq_init_attr>()).flags;
            on_cq(observer, arguments, |cq| Kind::CqCreated(cq, flags))
        };
    }
}

/// # Safety
///
/// For the entry to `mlx5_ib_destroy_cq(cq, udata)`.
unsafe fn cq_destroying<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: The function has yet to destroy its argument.
    unsafe { on_cq(observer, arguments, |cq| Kind::Destroying(Identity::of(cq))) }
}

/// # Safety
///
/// For the entry to `mlx5_ib_resize_cq(cq, entries, udata)`.
unsafe fn resizing<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: uverbs holds the CQ across the call.
    unsafe { on_cq(observer, arguments, Kind::Resizing) }
}

/// # Safety
///
/// For the return from `mlx5_ib_resize_cq(cq, entries, udata)`.
unsafe fn resized<O: QpEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    let result = to_result(result.int());
    // SAFETY: uverbs holds the CQ until it has resumed.
    unsafe { on_cq(observer, arguments, |cq| Kind::Resized(cq, result)) };
}

/// Tells of the object behind a handle.
///
/// # Safety
///
/// `handle` is null, or one that this task holds and whose object `kind` may describe.
unsafe fn on_handle<O: QpEvents>(
    observer: &O,
    handle: *mut bindings::ib_uobject,
    kind: impl FnOnce(*mut c_void) -> Kind,
) -> bool {
    if !handle.is_null() {
        // SAFETY: The caller holds `handle`, which keeps its context.
        let (device, object) = unsafe { ((*(*handle).context).device, (*handle).object) };
        // INVARIANT: The handle keeps `object`.
        observer.driver_notice(Identity::of(device), &Notice(kind(object)));
    }
    false
}

/// Tells of the object and the command that are the attributes `ids` of a method.
///
/// # Safety
///
/// Argument 0 is the bundle of a method that has those attributes, and whose caller has yet to
/// resume. `kind` may describe its object.
unsafe fn on_method<O: QpEvents>(
    observer: &O,
    arguments: &Arguments,
    ids: [u32; 2],
    kind: impl FnOnce(*mut c_void, *const [u8]) -> Kind,
) -> bool {
    let (bundle, [handle, command]) = (arguments.pointer::<0, uverbs_attr_bundle>(), ids);
    let mut length = 0;
    // SAFETY: uverbs keeps the bundle until it resumes, and with it the handle and the kernel's
    // copy of the command, which has `length` bytes.
    unsafe {
        let bytes = bindings::rdma_helper_uverbs_bytes(bundle, command as u16, &mut length);
        let command = core::ptr::slice_from_raw_parts(bytes.cast::<u8>(), length);
        let handle = bindings::rdma_helper_uverbs_handle(bundle, handle as u16);
        !bytes.is_null() && on_handle(observer, handle, |object| kind(object, command))
    }
}

/// # Safety
///
/// For the return from the method `DEVX_UMEM_REG`.
unsafe fn umem_created<O: QpEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    let id = bindings::MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE as u16;
    if result.int() == 0 {
        // SAFETY: uverbs keeps the bundle and its handle until it resumes. The method has
        // succeeded, so the handle has its `devx_umem`.
        unsafe {
            let handle = bindings::rdma_helper_uverbs_handle(arguments.pointer::<0, _>(), id);
            on_handle(observer, handle, Kind::UmemCreated);
        }
    }
}

/// # Safety
///
/// For the entry to `devx_umem_cleanup(uobject, why, attrs)`.
unsafe fn umem_destroying<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    // SAFETY: This task holds the handle, whose `devx_umem` the function has yet to free.
    unsafe { on_handle(observer, arguments.pointer::<0, _>(), Kind::UmemDestroying) }
}

/// # Safety
///
/// For the return from the method `DEVX_OBJ_CREATE`.
unsafe fn created<O: QpEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    let ids = [
        bindings::MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
        bindings::MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN,
    ];
    let kind = |object: *mut c_void, command| Kind::Created(object.cast(), command);
    if result.int() == 0 {
        // SAFETY: The method has these attributes. It has succeeded, so there is a `devx_obj`.
        unsafe { on_method(observer, arguments, ids, kind) };
    }
}

const MODIFY_IDS: [u32; 2] = [
    bindings::MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE,
    bindings::MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN,
];

/// # Safety
///
/// For the entry to the method `DEVX_OBJ_MODIFY`.
unsafe fn modifying<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let kind = |object: *mut c_void, command| Kind::Modifying(Identity::of(object), command);
    // SAFETY: The method has these attributes, and the object is not followed.
    unsafe { on_method(observer, arguments, MODIFY_IDS, kind) }
}

/// # Safety
///
/// For the return from the method `DEVX_OBJ_MODIFY`.
unsafe fn modified<O: QpEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    let result = to_result(result.int());
    let kind = |object: *mut c_void, command| Kind::Modified(Identity::of(object), command, result);
    // SAFETY: The method has these attributes, and the object is not followed.
    unsafe { on_method(observer, arguments, MODIFY_IDS, kind) };
}

/// # Safety
///
/// For the entry to `devx_obj_cleanup(uobject, why, attrs)`.
unsafe fn destroying<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    let kind = |object: *mut c_void| Kind::Destroying(Identity::of(object));
    // SAFETY: This task holds the handle, and the object is not followed.
    unsafe { on_handle(observer, arguments.pointer::<0, _>(), kind) }
}

/// For the entry to `devx_event_notifier(nb, event_type, eqe)`.
fn event<O: QpEvents>(observer: &O, arguments: &Arguments) -> bool {
    use bindings::*;
    let event = match arguments.int::<1>() {
        MLX5_EVENT_TYPE_WQ_CATAS_ERROR => Event::QpFatal,
        MLX5_EVENT_TYPE_WQ_INVAL_REQ_ERROR => Event::QpReqErr,
        MLX5_EVENT_TYPE_WQ_ACCESS_ERROR => Event::QpAccessErr,
        MLX5_EVENT_TYPE_SRQ_LAST_WQE => Event::QpLastWqeReached,
        _ => return false,
    };
    let (block, eqe) = (arguments.pointer::<0, u8>(), arguments.pointer::<2, u8>());
    let device = Identity::of(block.wrapping_sub(RDMA_HELPER_MLX5_DEVX_NB as usize));
    let queue = eqe.wrapping_add(RDMA_HELPER_MLX5_EQE_QUEUE_TYPE as usize);
    // The type of the queue in the top byte of one word, and its number in the next.
    let words = read_nofault::<[u32; 2]>(queue.expose_provenance());
    if let Some([kind, number]) = words.map(|words| words.map(u32::from_be)) {
        if kind >> 24 == MLX5_EVENT_QUEUE_TYPE_QP {
            // INVARIANT: It has no pointers.
            observer.driver_notice(device, &Notice(Kind::Event(number & 0xff_ffff, event)));
        }
    }
    false
}
