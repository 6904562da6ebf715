// SPDX-License-Identifier: GPL-2.0

//! Watching the verbs with which processes set things up.
//!
//! Each handler of uverbs has a probe of its own. Two on `write()` and `ioctl()` would do, but
//! those also carry the doorbells of software devices.

use super::core_module::CORE;
use crate::{
    backend, bindings,
    event::{Call, Verb, VerbEvents},
    uverbs::{self, exit_of, no_arguments},
};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
};
use support::{
    identity::Identity,
    probe::{always, Arguments, Exit, Plan, ProbeSet, ReturnValue},
    MaySleep,
};

const UVERBS: &str = "ib_uverbs";

/// The probes that feed a [`VerbEvents`].
pub struct VerbProbes<O: VerbEvents>(Pin<KBox<ProbeSet<O>>>);

impl<O: VerbEvents> VerbProbes<O> {
    /// Starts to watch; with `backends`, the drivers' own methods too.
    pub fn new(observer: Arc<O>, backends: bool) -> Result<Self> {
        // A kernel can be built without user verbs, and so without any of these.
        let mut plan = Plan::new("");
        #[rustfmt::skip]
        let handlers: [(_, Exit<O>); 23] = [
            (c"ib_uverbs_open", opened),
            (c"ib_uverbs_get_context", exit_of!(OpenDevice, no_arguments)),
            (c"ib_uverbs_alloc_pd", exit_of!(AllocPd, no_arguments)),
            (c"ib_uverbs_reg_mr", exit_of!(RegMr, uverbs::reg_mr)),
            (c"ib_uverbs_rereg_mr", exit_of!(RegMr, uverbs::rereg_mr)),
            (c"ib_uverbs_create_cq", exit_of!(CreateCq, uverbs::create_cq)),
            (c"ib_uverbs_ex_create_cq", exit_of!(CreateCq, uverbs::ex_create_cq)),
            (c"ib_uverbs_resize_cq", exit_of!(ModifyCq, uverbs::resize_cq)),
            (c"ib_uverbs_ex_modify_cq", exit_of!(ModifyCq, no_arguments)),
            (c"ib_uverbs_create_qp", exit_of!(CreateQp, uverbs::create_qp)),
            (c"ib_uverbs_ex_create_qp", exit_of!(CreateQp, uverbs::ex_create_qp)),
            (c"ib_uverbs_modify_qp", exit_of!(ModifyQp, uverbs::modify_qp)),
            (c"ib_uverbs_ex_modify_qp", exit_of!(ModifyQp, uverbs::modify_qp)),
            (c"ib_uverbs_create_srq", exit_of!(CreateSrq, uverbs::create_srq)),
            (c"ib_uverbs_create_xsrq", exit_of!(CreateSrq, uverbs::create_xsrq)),
            (c"ib_uverbs_modify_srq", exit_of!(ModifySrq, uverbs::modify_srq)),
            (c"ib_uverbs_create_ah", exit_of!(CreateAh, uverbs::create_ah)),
            (c"ib_uverbs_handler_UVERBS_METHOD_GET_CONTEXT", exit_of!(OpenDevice, no_arguments)),
            (c"ib_uverbs_handler_UVERBS_METHOD_CQ_CREATE", exit_of!(CreateCq, uverbs::cq_method)),
            (c"ib_uverbs_handler_UVERBS_METHOD_QP_CREATE", exit_of!(CreateQp, uverbs::qp_method)),
            (c"ib_uverbs_handler_UVERBS_METHOD_SRQ_CREATE", exit_of!(CreateSrq, uverbs::srq_method)),
            (c"ib_uverbs_handler_UVERBS_METHOD_REG_MR", exit_of!(RegMr, uverbs::mr_method)),
            (
                c"ib_uverbs_handler_UVERBS_METHOD_REG_DMABUF_MR",
                exit_of!(RegDmabufMr, uverbs::dmabuf_method),
            ),
        ];
        // SAFETY: Each handler is paired with the function that its safety section names, and each
        // decoder with the command or the method that it is named for.
        unsafe {
            for (symbol, exit) in handlers {
                plan.add(UVERBS, symbol, always, Some(exit))?;
            }
            let handle = c"uverbs_get_uobject_from_file";
            plan.add("ib_uverbs_support", handle, is_new, Some(handle_made))?;
            // Drivers call these. The function that they share is static, and clang inlines it.
            let pinning: [(_, Exit<O>); 4] = [
                (c"ib_umem_get_attr", pinned::<3, O>),
                (c"ib_umem_get_attr_or_va", pinned::<4, O>),
                (c"ib_umem_get_cq_buf", pinned::<2, O>),
                (c"ib_umem_get_cq_buf_or_va", pinned::<3, O>),
            ];
            for (symbol, exit) in pinning {
                plan.add(CORE, symbol, always, Some(exit))?;
            }
        }
        if backends {
            backend::plan_verbs(&mut plan)?;
        }
        plan.attach(observer).map(Self)
    }

    /// Whether every verb of uverbs is being watched. None is while `ib_uverbs` is not loaded.
    pub fn is_complete(&self, _: &MaySleep) -> bool {
        self.0.covers(UVERBS)
    }

    /// Returns how many probed calls went unseen.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        self.0.missed()
    }
}

/// # Safety
///
/// For the return from `ib_uverbs_open(inode, file)`.
unsafe fn opened<O: VerbEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    if let Err(error) = to_result(result.int()) {
        // SAFETY: The caller keeps the inode, and the shim reads the rest in a way that may fault.
        let device =
            unsafe { bindings::rdma_helper_uverbs_inode_device(arguments.pointer::<0, _>()) };
        observer.refused(
            Identity::of(device),
            Verb::OpenDevice,
            error,
            &Call::default(),
        );
    }
}

/// For the entry to `uverbs_get_uobject_from_file(object_id, access, id, attrs)`.
fn is_new<O>(_: &O, arguments: &Arguments) -> bool {
    arguments.int::<1>() == bindings::UVERBS_ACCESS_NEW
}

/// A method's new object is charged to the cgroup before its handler is called.
///
/// # Safety
///
/// For the return from `uverbs_get_uobject_from_file(object_id, access, id, attrs)`.
unsafe fn handle_made<O: VerbEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    let Err(error) = from_err_ptr(result.pointer::<bindings::ib_uobject>()) else {
        return;
    };
    let verb = match arguments.int::<0>() & 0xffff {
        bindings::UVERBS_OBJECT_CQ => Verb::CreateCq,
        bindings::UVERBS_OBJECT_QP => Verb::CreateQp,
        bindings::UVERBS_OBJECT_SRQ => Verb::CreateSrq,
        bindings::UVERBS_OBJECT_MR => Verb::RegMr,
        _ => Verb::CreateObject,
    };
    // SAFETY: Argument 3 is the bundle of this task's call.
    let device = unsafe { uverbs::device(arguments.pointer::<3, _>()) };
    observer.refused(device, verb, error, &Call::default());
}

/// For the return from a function that makes an `ib_umem`, of as many bytes as argument `SIZE`.
fn pinned<const SIZE: usize, O: VerbEvents>(
    observer: &O,
    arguments: &Arguments,
    result: ReturnValue,
) {
    if let Err(error) = from_err_ptr(result.pointer::<bindings::ib_umem>()) {
        observer.not_pinned(arguments.pointer::<SIZE, u8>().addr() as u64, error);
    }
}
