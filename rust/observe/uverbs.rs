// SPDX-License-Identifier: GPL-2.0

//! Reading the arguments of a call to uverbs, as its handler returns.
//!
//! They are read from the process again, which may have changed them. It can only mislead about
//! itself by that.
//!
//! C header: [`include/rdma/uverbs_ioctl.h`](srctree/include/rdma/uverbs_ioctl.h)

use crate::{
    bindings::{self, *},
    event::{AddressVector, Call, Verb, VerbEvents},
};
use kernel::{error::to_result, page::PAGE_SIZE};
use support::{
    identity::Identity,
    probe::{Arguments, ReturnValue},
};

/// A type for which any bytes are valid.
///
/// # Safety
///
/// It holds only integers.
pub(crate) unsafe trait Plain: Default {}

macro_rules! plain {
    ($($name:ty),+) => {
        // SAFETY: Each is an integer, or a structure of the uverbs ABI, which has only those.
        $(unsafe impl Plain for $name {})+
    };
}

plain!(
    u32,
    u64,
    ib_uverbs_reg_mr,
    ib_uverbs_rereg_mr,
    ib_uverbs_create_cq,
    ib_uverbs_ex_create_cq,
    ib_uverbs_resize_cq,
    ib_uverbs_create_qp,
    ib_uverbs_ex_create_qp,
    ib_uverbs_qp_cap,
    ib_uverbs_modify_qp,
    ib_uverbs_create_srq,
    ib_uverbs_create_xsrq,
    ib_uverbs_modify_srq,
    ib_uverbs_create_ah
);

/// The call of a `write()` command or an `ioctl()` method.
///
/// # Invariants
///
/// It points to the bundle of a call that the current task is making, and whose handler has begun.
pub(crate) struct Bundle(*mut uverbs_attr_bundle);

impl Bundle {
    /// Returns the request of a command.
    ///
    /// # Safety
    ///
    /// The call is a command, since a method leaves `ucore` uninitialised.
    unsafe fn request<T: Plain>(&self) -> Option<T> {
        let mut request = T::default();
        let to = (&raw mut request).cast();
        // SAFETY: uverbs keeps the bundle, and the caller vouches for its `ucore`. `request` is
        // writable for its size, and any bytes are valid for it.
        let error = unsafe { bindings::rdma_helper_uverbs_request(self.0, to, size_of::<T>()) };
        (error == 0).then_some(request)
    }

    /// Returns an attribute of a method, if it was given.
    ///
    /// # Safety
    ///
    /// The method declares `id` as an input that uverbs does not copy in.
    pub(crate) unsafe fn attribute<T: Plain>(&self, id: u32) -> Option<T> {
        let mut value = T::default();
        let (to, size) = ((&raw mut value).cast(), size_of::<T>());
        // SAFETY: uverbs keeps the bundle, and the caller vouches for the kind of the attribute.
        // `value` is writable for its size, and any bytes are valid for it.
        let error = unsafe { bindings::rdma_helper_uverbs_attribute(self.0, id as u16, to, size) };
        (error == 0).then_some(value)
    }
}

/// Reads the arguments of one kind of call.
///
/// # Safety
///
/// The bundle is of that kind of call.
pub(crate) type Decoder = unsafe fn(&Bundle) -> Option<Call>;

/// Returns the identity of the device that a call is made on.
///
/// # Safety
///
/// `bundle` is that of a call that the current task is making.
pub(crate) unsafe fn device(bundle: *mut uverbs_attr_bundle) -> Identity {
    // SAFETY: uverbs keeps the bundle and its file. The shim reads the rest in a way that may fault.
    Identity::of(unsafe { bindings::rdma_helper_uverbs_device(bundle) })
}

/// Tells of the result of a handler.
///
/// # Safety
///
/// For the return from a handler of uverbs, whose arguments `decode` is written for.
#[inline]
pub(crate) unsafe fn returned(
    observer: &impl VerbEvents,
    arguments: &Arguments,
    result: ReturnValue,
    verb: Verb,
    decode: Decoder,
) {
    let Err(error) = to_result(result.int()) else {
        return observer.granted(verb);
    };
    // INVARIANT: Each handler takes its bundle, and its caller has yet to resume.
    let bundle = Bundle(arguments.pointer::<0, _>());
    // SAFETY: The caller vouches for `decode`, and the bundle is of this task's call.
    let (device, call) = unsafe { (device(bundle.0), decode(&bundle)) };
    observer.refused(device, verb, error, &call.unwrap_or_default());
}

/// Returns the [`Exit`](support::probe::Exit) handler for a verb and its [`Decoder`].
macro_rules! exit_of {
    ($verb:ident, $decode:expr) => {{
        /// # Safety
        ///
        /// As for `returned`.
        unsafe fn exit<O: $crate::event::VerbEvents>(
            observer: &O,
            arguments: &support::probe::Arguments,
            result: support::probe::ReturnValue,
        ) {
            let (verb, decode) = ($crate::event::Verb::$verb, $decode);
            // SAFETY: Whoever plans this probe pairs `decode` with its function.
            unsafe { $crate::uverbs::returned(observer, arguments, result, verb, decode) }
        }
        exit
    }};
}
pub(crate) use exit_of;

/// Defines a [`Decoder`] for each command, from its request.
macro_rules! commands {
    ($($name:ident($request:ident: $type:ty) => $call:expr;)+) => {$(
        /// # Safety
        ///
        /// The bundle is of a command.
        pub(crate) unsafe fn $name(bundle: &Bundle) -> Option<Call> {
            // SAFETY: The caller passes the bundle of a command.
            let $request: $type = unsafe { bundle.request() }?;
            Some($call)
        }
    )+};
}

/// Defines a [`Decoder`] for each method, from the attributes that it names.
macro_rules! methods {
    ($($name:ident($($value:ident: $type:ty = $id:ident),+) => $call:expr;)+) => {$(
        /// # Safety
        ///
        /// The bundle is of the method that has these attributes.
        pub(crate) unsafe fn $name(bundle: &Bundle) -> Option<Call> {
            $(
                // SAFETY: The method declares this attribute as a plain input.
                let $value = unsafe { bundle.attribute::<$type>($id) };
            )+
            Some($call)
        }
    )+};
}

pub(crate) fn no_arguments(_: &Bundle) -> Option<Call> {
    None
}

fn region(length: Option<u64>, access: Option<u32>) -> Call {
    let call = Call::default().with("length", length);
    call.with("access", access)
}

fn cq(entries: Option<u32>, vector: Option<u32>) -> Call {
    let call = Call::default().with("cqe", entries);
    call.with("comp_vector", vector)
}

fn srq(requests: Option<u32>, segments: Option<u32>) -> Call {
    let call = Call::default().with("max_wr", requests);
    call.with("max_sge", segments)
}

/// Takes the fields of `struct ib_uverbs_qp_cap` from anything that has them.
macro_rules! qp {
    ($kind:expr, $capacity:expr) => {{
        let mut call = Call::default()
            .with("max_send_wr", Some($capacity.max_send_wr))
            .with("max_recv_wr", Some($capacity.max_recv_wr))
            .with("max_send_sge", Some($capacity.max_send_sge))
            .with("max_recv_sge", Some($capacity.max_recv_sge))
            .with("max_inline_data", Some($capacity.max_inline_data));
        call.kind = u32::from($kind).try_into().ok();
        call
    }};
}

fn change(request: &ib_uverbs_modify_qp) -> Call {
    let (mask, to) = (request.attr_mask, &request.dest);
    let given = |flag: u32, value: u32| (mask & flag != 0).then_some(value);
    let (reads, room) = (request.max_rd_atomic, request.max_dest_rd_atomic);
    let mut call = Call::default()
        .with("attr_mask", Some(mask))
        .with("port_num", given(IB_QP_PORT, request.port_num.into()))
        .with(
            "pkey_index",
            given(IB_QP_PKEY_INDEX, request.pkey_index.into()),
        )
        .with("path_mtu", given(IB_QP_PATH_MTU, request.path_mtu.into()))
        .with("max_rd_atomic", given(IB_QP_MAX_QP_RD_ATOMIC, reads.into()))
        .with(
            "max_dest_rd_atomic",
            given(IB_QP_MAX_DEST_RD_ATOMIC, room.into()),
        );
    call.state = given(IB_QP_STATE, request.qp_state.into()).and_then(|s| s.try_into().ok());
    call.address = (mask & IB_QP_AV != 0).then(|| AddressVector {
        port: to.port_num,
        dlid: to.dlid,
        route: (to.is_global != 0).then(|| (to.sgid_index, to.dgid.into())),
    });
    call
}

fn handle(to: &ib_uverbs_ah_attr) -> Call {
    let mut call = Call::default();
    call.address = Some(AddressVector {
        port: to.port_num,
        dlid: to.dlid,
        route: (to.is_global != 0).then(|| (to.grh.sgid_index, to.grh.dgid.into())),
    });
    call
}

commands! {
    reg_mr(request: ib_uverbs_reg_mr) => {
        let apart = (request.start ^ request.hca_va) as usize % PAGE_SIZE != 0;
        region(Some(request.length), Some(request.access_flags))
            .with("iova_misaligned", apart.then_some(1u8))
    };
    rereg_mr(request: ib_uverbs_rereg_mr) => {
        let given = |flag: u32| request.flags & flag != 0;
        region(
            given(IB_MR_REREG_TRANS).then_some(request.length),
            given(IB_MR_REREG_ACCESS).then_some(request.access_flags),
        )
    };
    create_cq(request: ib_uverbs_create_cq) => cq(Some(request.cqe), Some(request.comp_vector));
    ex_create_cq(request: ib_uverbs_ex_create_cq) => {
        cq(Some(request.cqe), Some(request.comp_vector)).with("flags", Some(request.flags))
    };
    resize_cq(request: ib_uverbs_resize_cq) => cq(Some(request.cqe), None);
    create_qp(request: ib_uverbs_create_qp) => qp!(request.qp_type, request);
    ex_create_qp(request: ib_uverbs_ex_create_qp) => {
        qp!(request.qp_type, request).with("flags", Some(request.create_flags))
    };
    // The extended request begins with the plain one.
    modify_qp(request: ib_uverbs_modify_qp) => change(&request);
    create_srq(request: ib_uverbs_create_srq) => srq(Some(request.max_wr), Some(request.max_sge));
    create_xsrq(request: ib_uverbs_create_xsrq) => srq(Some(request.max_wr), Some(request.max_sge));
    modify_srq(request: ib_uverbs_modify_srq) => {
        let given = |flag: u32, value| (request.attr_mask & flag != 0).then_some(value);
        srq(given(IB_SRQ_MAX_WR, request.max_wr), None)
            .with("srq_limit", given(IB_SRQ_LIMIT, request.srq_limit))
    };
    create_ah(request: ib_uverbs_create_ah) => handle(&request.attr);
}

methods! {
    cq_method(
        entries: u32 = UVERBS_ATTR_CREATE_CQ_CQE,
        vector: u32 = UVERBS_ATTR_CREATE_CQ_COMP_VECTOR,
        flags: u32 = UVERBS_ATTR_CREATE_CQ_FLAGS
    ) => cq(entries, vector).with("flags", flags);
    qp_method(
        kind: u64 = UVERBS_ATTR_CREATE_QP_TYPE,
        capacity: ib_uverbs_qp_cap = UVERBS_ATTR_CREATE_QP_CAP,
        flags: u32 = UVERBS_ATTR_CREATE_QP_FLAGS
    ) => qp!(kind? as u32, capacity?).with("flags", flags);
    srq_method(
        requests: u32 = UVERBS_ATTR_CREATE_SRQ_MAX_WR,
        segments: u32 = UVERBS_ATTR_CREATE_SRQ_MAX_SGE
    ) => srq(requests, segments);
    mr_method(
        length: u64 = UVERBS_ATTR_REG_MR_LENGTH,
        access: u32 = UVERBS_ATTR_REG_MR_ACCESS_FLAGS
    ) => region(length, access);
    dmabuf_method(
        length: u64 = UVERBS_ATTR_REG_DMABUF_MR_LENGTH,
        access: u32 = UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS
    ) => region(length, access);
}
