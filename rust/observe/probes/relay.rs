// SPDX-License-Identifier: GPL-2.0

//! Passing on what only `ib_qpsnap` sees, so that other modules need no reader of their own.

use crate::{
    bindings,
    event::{QpEvents, Relayed},
};
use kernel::{prelude::*, sync::Arc};
use rdma::device::Device;
use support::{
    identity::Identity,
    probe::{Callback, Tracepoint},
};

/// Calls [`QpEvents::relayed`] of every observer. Only `ib_qpsnap` can link to this.
#[inline]
pub fn relay(device: &Device, qp: Identity, number: u32, what: Relayed) {
    let (kind, code) = match what {
        Relayed::Created(kind) => (0, kind as u32),
        Relayed::Entered(state) => (1, state as u32),
        Relayed::Event(event) => (2, event as u32),
        Relayed::Error(status) => (3, status as u32),
        Relayed::Destroyed => (4, 0),
    };
    let qp = zerocopy::transmute!(qp);
    // SAFETY: `device` is borrowed for the call, and the other arguments are numbers.
    unsafe { bindings::rdma_helper_relay(device.as_raw(), qp, number, kind, code) };
}

fn decode(kind: u32, code: u32) -> Option<Relayed> {
    Some(match kind {
        0 => Relayed::Created(code.try_into().ok()?),
        1 => Relayed::Entered(code.try_into().ok()?),
        2 => Relayed::Event(code.try_into().ok()?),
        3 => Relayed::Error(code.try_into().ok()?),
        4 => Relayed::Destroyed,
        _ => return None,
    })
}

pub(super) fn attach<O: QpEvents>(observer: Arc<O>) -> Result<Pin<KBox<Tracepoint<O>>>> {
    // SAFETY: `relayed` is written for this tracepoint.
    unsafe { Callback::attach(c"ib_qpsnap_relay_tp", relayed::<O> as *mut c_void, observer) }
}

/// # Safety
///
/// For the `ib_qpsnap_relay_tp` tracepoint, with a pointer to an `O` as its data.
unsafe extern "C" fn relayed<O: QpEvents>(
    observer: *mut c_void,
    device: *mut bindings::ib_device,
    qp: u64,
    number: u32,
    kind: u32,
    code: u32,
) {
    // SAFETY: `observer` is the `O` that the tracepoint's `Callback` keeps, and `relay` borrows
    // `device` until this returns.
    let (observer, device) = unsafe { (&*observer.cast::<O>(), Device::from_raw(device)) };
    if let Some(what) = decode(kind, code) {
        observer.relayed(device, zerocopy::transmute!(qp), number, what);
    }
}
