// SPDX-License-Identifier: GPL-2.0

//! What happens to queue pairs.

use super::{
    failure::{Failure, Retry},
    key::Key,
};
use core::any::Any;
use kernel::prelude::*;
use rdma::{
    attr::Change,
    cm::{Endpoints, Notice},
    device::Device,
    names::{Event, QpState, QpType, Status},
    qp::{Qp, SharedQueue},
};
use support::identity::Identity;

/// What has happened to a queue pair out of the RDMA core's sight.
#[derive(Clone, Copy)]
pub enum Relayed {
    /// A process has created it.
    Created(QpType),
    /// Its owner has moved it to this state.
    Entered(QpState),
    /// The hardware has raised an event on it.
    Event(Event),
    /// Its first error has been read from its CQ, up to a second late.
    Error(Status),
    /// Its owner is destroying it.
    Destroyed,
}

/// Receives the life and the errors of queue pairs.
///
/// Only the probes that an implementation needs are attached.
///
/// No call may sleep, and each may come in an interrupt unless it speaks of the current task. Any
/// call may be skipped, which is counted.
#[vtable]
#[expect(unused_variables)]
pub trait QpEvents: Send + Sync + 'static {
    /// Whether a back end may inspect each packet, which only one module can afford.
    ///
    /// Without that, a refusal has only the broad kind of its check, and no error is reported that
    /// a queue pair survives.
    const PACKETS: bool = false;

    /// The current task has created a queue pair.
    fn created(&self, qp: &Qp) {}

    /// The current task is about to modify a queue pair.
    fn modifying(&self, qp: &Qp, change: &Change<'_>) {}

    /// The current task has tried to modify a queue pair.
    fn modified(&self, qp: &Qp, change: &Change<'_>, result: Result) {}

    /// The current task is about to destroy a queue pair. A `QpRef` taken now holds that up.
    fn destroying(&self, qp: &Qp) {}

    /// The driver has destroyed a queue pair.
    fn destroyed(&self, device: &Device, qp: Identity, number: u32) {}

    /// The driver has raised an event on a queue pair.
    fn qp_event(&self, qp: &Qp, event: Event) {}

    /// The driver has raised an event on a process's CQ or SRQ.
    fn queue_event(&self, device: &Device, queue: SharedQueue, event: Event) {}

    /// The driver has raised an event on a port, or on the whole device.
    fn port_event(&self, device: &Device, port: Option<u32>, event: Event) {}

    /// The current task is about to deregister a memory region or free a window.
    fn revoking(&self, device: &Device, lkey: Key, rkey: Key) {}

    /// `rdma_cm` is about to deliver an event.
    fn cm_event(&self, notice: &Notice<'_>) {}

    /// The current task is connecting an iWARP queue pair, whose attributes have no addresses.
    fn connecting(&self, qp: &Qp, endpoints: Endpoints) {}

    /// A back end has seen a queue pair go wrong. One failure can be reported more than once.
    fn failing(&self, qp: &Qp, failure: &Failure) {}

    /// A back end has completed a work request with a flush.
    fn flushed(&self, qp: &Qp) {}

    /// A back end is about to flush what has been posted.
    fn flushing(&self, qp: &Qp) {}

    /// A back end has lost a completion to a full CQ. If `fatal`, the queue pair fails too.
    fn overrun(&self, qp: &Qp, cq: SharedQueue, fatal: bool) {}

    /// A back end is trying a request again.
    fn retrying(&self, qp: &Qp, retry: Retry) {}

    /// A back end has seen something for the [`CqReader`](crate::backend::CqReader) of `device`.
    fn driver_notice(&self, device: Identity, notice: &dyn Any) {}

    /// `ib_qpsnap` has learnt something from a [`CqReader`](crate::backend::CqReader).
    fn relayed(&self, device: &Device, qp: Identity, number: u32, what: Relayed) {}
}
