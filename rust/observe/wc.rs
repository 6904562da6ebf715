// SPDX-License-Identifier: GPL-2.0

//! Reading the work completions that drivers give to kernel users.

use crate::{
    bindings,
    event::{WorkError, WorkRequest},
};
use kernel::prelude::*;
use rdma::{
    device::Device,
    driver::{Driver, Quirk},
    names::Status,
};
use support::probe::{Arguments, ReturnValue};

/// Returns what `wc` says, unless it is a success.
#[inline]
pub(crate) fn work_error(device: &Device, wc: &bindings::ib_wc) -> Option<WorkError> {
    if wc.status == bindings::IB_WC_SUCCESS {
        return None;
    }
    let driver = Driver::of(device);
    let status = wc.status.try_into().ok();
    let status =
        (status.filter(|_| !driver.has(Quirk::VendorStatus))).unwrap_or(Status::GeneralErr);
    // SAFETY: Both members of the union are plain numbers to us.
    let request = WorkRequest::with_id(unsafe { wc.__bindgen_anon_1.wr_id });
    Some(WorkError {
        vendor_error: (!driver.has(Quirk::StaleVendorError)).then_some(wc.vendor_err),
        ..WorkError::new(status, request)
    })
}

/// Returns the device that has been polled, and the entries that its driver has filled.
///
/// # Safety
///
/// For the return from a driver's `poll_cq(cq, num_entries, wc)`.
#[inline]
pub(crate) unsafe fn result_of_poll(
    arguments: &Arguments,
    result: ReturnValue,
) -> (&Device, impl Iterator<Item = *const bindings::ib_wc>) {
    let first = arguments.pointer::<2, bindings::ib_wc>().cast_const();
    let count = result.int().min(arguments.int::<1>() as c_int).max(0) as usize;
    // SAFETY: Argument 0 is the CQ, which its poller keeps. A CQ keeps its device.
    let device = unsafe { Device::from_raw((*arguments.pointer::<0, bindings::ib_cq>()).device) };
    (device, (0..count).map(move |n| first.wrapping_add(n)))
}
