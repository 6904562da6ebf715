// SPDX-License-Identifier: GPL-2.0

//! What counts as the failure of a queue pair.

use crate::{
    entry::Entry,
    reading::check_cqs,
    snapshot::{Reason, Trigger},
    table::Table,
};
use observe::{
    backend::Backend,
    event::{Failure, WorkError},
};
use rdma::{
    device::Device,
    driver::Quirk,
    names::{Event, QpState, QpType, Status},
    qp::QpRef,
};
use support::{identity::Identity, monotonic_ns};

/// To give up on a request that has been retried for this long is no healthy teardown.
const ABANDONED_AFTER_NS: u64 = 2_000_000_000;

/// Records what a back end has seen, unless the owner had asked for the end before.
pub(crate) fn report(table: &mut Table, qp: QpRef, failure: &Failure) {
    if let Some(entry) = table.entries.get_mut(&qp.identity()) {
        // A close has no reason there, and the owner can have seen the completion before us.
        let earlier = failure.reason.is_some() && qp.device().has_quirk(Quirk::FatalOnClose);
        if entry.history.asked.is_some() && !earlier {
            return;
        }
        if failure.fatal {
            entry.update(|outcome| outcome.first_error = outcome.first_error.or(failure.error));
        }
    }
    let reason = Reason {
        enters_error: failure.fatal && !failure.keeps_state,
        ..Reason::failure(Trigger::Driver, failure.fatal)
    };
    table.fail(qp.identity(), Some(qp), reason, Some(failure));
}

/// Records a failure that the owner has learnt of before us, now that it acts on the queue pair.
pub(crate) fn check_unreported(table: &mut Table, qp: &QpRef) {
    let unreported = table.backend.and_then(|backend| backend.unreported(qp));
    if let Some((failure, qp)) = unreported.and_then(|f| Some((f, qp.try_get()?))) {
        report(table, qp, &failure);
    }
    if !table.sees_failures() {
        check_cqs(table, qp.device(), qp.identity());
        // Once its device has died, a driver makes up flushes that are in no CQ.
        let alive = table
            .backend
            .is_some_and(|backend| backend.is_alive(qp.device()));
        if !(alive && table.has_read_all(qp.identity())) {
            check_polled(table, qp);
        }
    }
}

/// Records the failure that a fatal event or the last entry of an SRQ shows, if it shows one.
pub(crate) fn check_event(
    table: &mut Table,
    device: &Device,
    qp: Identity,
    held: Option<QpRef>,
    event: Event,
) {
    // Then the back end reports the failure, a moment later.
    let early = table
        .backend
        .zip(held.as_ref())
        .is_some_and(|(backend, qp)| {
            device.has_quirk(Quirk::EarlyEvents) && backend.recognises(qp)
        });
    let entry = table.entries.get_mut(&qp);
    let asked = entry
        .as_ref()
        .is_some_and(|entry| entry.history.asked.is_some());
    let state = entry
        .as_ref()
        .and_then(|entry| entry.history.attributes.state);
    let reset = matches!(state, Some(QpState::Reset | QpState::Init));
    // With an SRQ, entering the error state raises an event whatever the reason, perhaps late.
    let any_reason = !event.is_fatal_to_qp()
        || (event == Event::QpFatal && device.has_quirk(Quirk::FatalOnClose));
    let explained = any_reason && (asked || early || reset);
    if let Some(entry) = entry.filter(|_| !explained) {
        entry.update(|outcome| outcome.event = outcome.event.or(Some(event)));
        if early && event == Event::QpAccessErr {
            entry.history.refused_ns.get_or_insert_with(monotonic_ns);
        }
    }
    check_cqs(table, device, qp);
    // On iWARP a close cuts off what is being sent, and that raises events too.
    let closing = asked && device.is_iwarp();
    if !(explained || early || closing) {
        table.fail(qp, held, Reason::failure(Trigger::Event, true), None);
    }
}

/// Counts the requests that have been posted to a queue pair in the error state since last time.
pub(crate) fn count_flushes(backend: Option<&dyn Backend>, entry: &mut Entry, qp: &QpRef) {
    if let Some(posted) = backend.and_then(|backend| backend.posted(qp)) {
        let more = posted.since(entry.flushed_to.replace(posted));
        entry.update(|outcome| outcome.flushed = outcome.flushed.saturating_add(more));
    }
}

/// Records a queue pair that is being given up while its peer has long not let it get on.
///
/// With endless retries no error ever comes, and this is all that shows of a lost path.
pub(crate) fn check_abandoned(table: &mut Table, qp: &QpRef) {
    let stall = table
        .entries
        .get(&qp.identity())
        .and_then(|entry| entry.history.stall);
    let abandoned = stall.zip(table.backend).is_some_and(|(stall, backend)| {
        !stall.taken
            && monotonic_ns().saturating_sub(stall.since_ns) >= ABANDONED_AFTER_NS
            && stall.lasts(
                backend
                    .contents(qp)
                    .filter(|c| c.sends.outstanding != 0)
                    .as_ref(),
            )
    });
    if abandoned {
        let reason = Reason {
            enters_error: false,
            ..Reason::failure(Trigger::Abandoned, true)
        };
        table.fail(qp.identity(), qp.try_get(), reason, None);
    }
}

/// Records the failure that an error completion shows, if it shows one.
pub(crate) fn check_completion(
    table: &mut Table,
    device: &Device,
    qp: Identity,
    held: Option<QpRef>,
    error: WorkError,
) {
    let (iwarp, flush) = (device.is_iwarp(), error.status == Status::WrFlushErr);
    let survived =
        error.status == Status::GeneralErr && device.has_quirk(Quirk::GeneralErrorSurvives);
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
        table.fail(
            qp,
            held,
            Reason::failure(Trigger::Completion, fatal && !survived),
            None,
        );
    }
    if let Some(entry) = table.entries.get_mut(&qp).filter(|_| survived) {
        entry.carry_on();
    }
}

/// Looks for an error that the owner has polled, and may now be reacting to.
fn check_polled(table: &mut Table, qp: &QpRef) {
    let entry = table.entries.get(&qp.identity());
    if let Some(error) = entry.and_then(|entry| entry.poll_baseline.new_error(qp)) {
        check_completion(table, qp.device(), qp.identity(), qp.try_get(), error);
    }
}
