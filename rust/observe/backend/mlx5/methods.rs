// SPDX-License-Identifier: GPL-2.0

//! The methods of DEVX with which a process sets things up, and its doorbells, for [`VerbEvents`].

use super::{command::Command, hooks::MODULE};
use crate::{
    bindings,
    event::{Call, Verb, VerbEvents},
    uverbs::{self, exit_of, Bundle},
};
use kernel::{error::to_result, page::PAGE_SIZE, prelude::*};
use support::probe::{always, Arguments, Exit, Plan, ReturnValue};

pub(super) fn plan<O: VerbEvents>(plan: &mut Plan<O>) -> Result {
    #[rustfmt::skip]
    let methods: [(_, Exit<O>); 3] = [
        (c"mlx5_ib_handler_MLX5_IB_METHOD_DEVX_UMEM_REG", exit_of!(RegMr, umem)),
        (c"mlx5_ib_handler_MLX5_IB_METHOD_DEVX_OBJ_CREATE", created),
        (c"mlx5_ib_handler_MLX5_IB_METHOD_DEVX_OBJ_MODIFY", modified),
    ];
    for (symbol, exit) in methods {
        // SAFETY: Each handler is paired with the method that its safety section names.
        unsafe { plan.add(MODULE, symbol, always, Some(exit))? };
    }
    // SAFETY: The handler only reads the `int` that this function returns.
    unsafe { plan.add(MODULE, c"mlx5_ib_db_map_user", always, Some(doorbell)) }
}

/// For the return from `mlx5_ib_db_map_user`, which pins a page in a way of its own.
fn doorbell<O: VerbEvents>(observer: &O, _: &Arguments, result: ReturnValue) {
    if let Err(error) = to_result(result.int()) {
        observer.not_pinned(PAGE_SIZE as u64, error);
    }
}

/// # Safety
///
/// The bundle is of the method `DEVX_UMEM_REG`.
unsafe fn umem(bundle: &Bundle) -> Option<Call> {
    // SAFETY: The method declares this attribute as a plain input.
    let length = unsafe { bundle.attribute::<u64>(bindings::MLX5_IB_ATTR_DEVX_UMEM_REG_LEN) };
    Some(Call::default().with("length", length))
}

/// # Safety
///
/// For the return from a method whose attribute `id` is a firmware command.
unsafe fn returned(
    observer: &impl VerbEvents,
    arguments: &Arguments,
    result: ReturnValue,
    id: u32,
    other: Verb,
) {
    use bindings::*;
    let (bundle, mut length) = (arguments.pointer::<0, uverbs_attr_bundle>(), 0);
    // SAFETY: uverbs keeps the bundle until it resumes, and with it the kernel's copy of the
    // command, which has `length` bytes.
    let opcode = unsafe {
        let bytes = rdma_helper_uverbs_bytes(bundle, id as u16, &mut length).cast::<u8>();
        (!bytes.is_null()).then(|| Command(core::slice::from_raw_parts(bytes, length)).opcode())
    };
    let verb = match opcode.flatten() {
        Some(MLX5_CMD_OP_CREATE_CQ) => Verb::CreateCq,
        Some(MLX5_CMD_OP_MODIFY_CQ) => Verb::ModifyCq,
        Some(MLX5_CMD_OP_CREATE_QP | MLX5_CMD_OP_CREATE_DCT) => Verb::CreateQp,
        Some(MLX5_CMD_OP_RST2INIT_QP..=MLX5_CMD_OP_2RST_QP) => Verb::ModifyQp,
        _ => other,
    };
    let Err(error) = to_result(result.int()) else {
        return observer.granted(verb);
    };
    let call = Call::default().with("firmware_command", opcode.flatten());
    // SAFETY: The bundle is of this task's call.
    observer.refused(unsafe { uverbs::device(bundle) }, verb, error, &call);
}

/// # Safety
///
/// For the return from the method `DEVX_OBJ_CREATE`.
unsafe fn created<O: VerbEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    let id = bindings::MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN;
    // SAFETY: That is the method's command.
    unsafe { returned(observer, arguments, result, id, Verb::CreateObject) }
}

/// # Safety
///
/// For the return from the method `DEVX_OBJ_MODIFY`.
unsafe fn modified<O: VerbEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    let id = bindings::MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN;
    // SAFETY: That is the method's command.
    unsafe { returned(observer, arguments, result, id, Verb::ModifyObject) }
}
