// SPDX-License-Identifier: GPL-2.0

//! What the error completions of kernel users tell, on a driver that has no back end.

use super::{fail, Recorder};
use crate::{
    snapshot::{Outcome, Reason, Trigger},
    table::Table,
};
use rdma::{
    device::Device,
    driver::WorkError,
    names::{QpType, Status},
    polling::{self, Leftover},
    qp::QpRef,
    secret::Identity,
};

/// Records the failure that an error completion shows, if it shows one.
fn judge(table: &mut Table, device: &Device, qp: Identity, held: Option<QpRef>, error: WorkError) {
    let (iwarp, flush) = (device.is_iwarp(), error.status == Status::WrFlushErr);
    let (failed, fatal) = table.entries.get_mut(&qp).map_or((!flush, true), |entry| {
        let failed = if flush {
            entry.history.may_have_failed(iwarp)
        } else {
            entry.update(|outcome| outcome.first_error = outcome.first_error.or(Some(error)));
            !(iwarp && entry.history.asked.is_some())
        };
        // These go to SQE, and their owners bring them back from there.
        let datagram = matches!(entry.profile.kind, QpType::Ud | QpType::Gsi | QpType::Smi);
        (failed, !datagram)
    });
    if failed {
        fail(
            table,
            qp,
            held,
            Reason::failure(Trigger::Completion, fatal),
            None,
        );
    }
}

/// Looks for an error that the owner has polled, and may now be reacting to.
pub(super) fn check_leftovers(table: &mut Table, qp: &QpRef) {
    let entry = table.entries.get(&qp.identity());
    if let Some(error) = entry.and_then(|entry| entry.known.news(qp)) {
        judge(table, qp.device(), qp.identity(), qp.try_get(), error);
    }
}

impl polling::Observer for Recorder {
    fn polled(&self, device: &Device, qp: Identity, error: WorkError) {
        self.with_table(device, |table| {
            let flush = error.status == Status::WrFlushErr;
            if let Some(entry) = table.entries.get_mut(&qp).filter(|_| flush) {
                entry.update(Outcome::count_flush);
            }
            judge(table, device, qp, None, error);
        });
    }

    fn found(&self, device: &Device, leftover: Leftover) {
        self.with_table(device, |table| {
            let entry = table.entries.get(&leftover.qp);
            if entry.is_some_and(|entry| !entry.known.has(&leftover)) {
                judge(table, device, leftover.qp, None, leftover.error);
            }
        });
    }
}
