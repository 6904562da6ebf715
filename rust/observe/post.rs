// SPDX-License-Identifier: GPL-2.0

//! Reading the lists of work requests that kernel users post.

use crate::{
    bindings,
    event::{Post, RequestId, WorkEvents},
};
use kernel::prelude::*;
use rdma::{names::SendOpcode, qp::Qp};

/// The most requests of one call that are reported.
pub(crate) const MAX_BATCH: usize = 4096;

/// Returns the total length of a request's segments, or 0 if the driver would not look at them.
///
/// # Safety
///
/// If `count` is within `1..=max_sge`, `segments` points to that many.
#[inline]
pub(crate) unsafe fn length(segments: *const bindings::ib_sge, count: c_int, max_sge: u32) -> u32 {
    let count = u32::try_from(count).ok().filter(|&count| count <= max_sge);
    (0..count.unwrap_or(0) as usize)
        // SAFETY: `n` is below `count`, which is within `1..=max_sge`, so the caller's `segments`
        // has that entry.
        .map(|n| unsafe { (*segments.add(n)).length })
        .fold(0, u32::saturating_add)
}

/// Reports a list of sends.
///
/// # Safety
///
/// `wr` is null, or a list that is being posted to `qp`.
pub(crate) unsafe fn report_sends(
    observer: &impl WorkEvents,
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
            let max_sge =
                support::compat::unsigned((*qp.device().as_raw()).attrs.max_send_sge) as u32;
            let length = match opcode {
                None | Some(SendOpcode::RegMr | SendOpcode::LocalInv | SendOpcode::BindMw) => 0,
                _ => length((*wr).sg_list, (*wr).num_sge, max_sge),
            };
            Post {
                request: RequestId::new(qp.identity(), (*wr).__bindgen_anon_1.wr_id, false),
                opcode,
                length,
                signalled: signal_all
                    || (*wr).send_flags as u32 & bindings::IB_SEND_SIGNALED as u32 != 0,
            }
        };
        observer.posted(qp, &post);
        // SAFETY: `wr` is not null, and the poster keeps the list until its call returns.
        wr = unsafe { (*wr).next };
    }
}
