// SPDX-License-Identifier: GPL-2.0

//! What a back end is.

use super::{
    backlog::Backlog,
    reader::{CqReader, Transport},
};
use crate::event::{Contents, Failure, Posted, QpEvents, VerbEvents, WorkEvents};
use kernel::prelude::*;
use rdma::{
    device::Device,
    qp::{Qp, QpRef},
};
use support::{named_enum, probe::Plan};

named_enum! {
    /// Something that a back end can see.
    Capability {
        /// Every failure as it happens, with its request or the check that failed, and every
        /// overrun of a CQ. So a queue pair of which it has reported nothing is healthy.
        Failures => "failures",
        /// The entries of the send and receive queues.
        Queues => "queues",
        /// Why a key was refused.
        Keys => "keys",
        /// The latest entries of a CQ.
        CqEntries => "cq_entries",
        /// The resends and receiver-not-ready answers of the oldest request.
        Retries => "retries",
        /// Error completions and their requests, some time after the hardware has written them. It
        /// has a [`CqReader`], which says when it may have missed one.
        ErrorCqes => "error_cqes",
        /// The hardware's own reason for each failure that it tells its driver of.
        Reasons => "reasons",
    }
}

named_enum! {
    /// Why a device has no [`Backend`].
    Absence {
        /// There is none for its driver.
        Unsupported => "none",
        /// The module was built without it.
        NotBuilt => "not_built",
        /// The loaded driver is not the one that the module was built against.
        Mismatch => "mismatch",
        /// Its probes were not asked for, or did not attach.
        Off => "off",
    }
}

/// Knows the inside of one driver. No method on a queue pair sleeps, or is for NMI context.
///
/// # Examples
///
/// A module asks for a capability, and so works on every driver whose back end has it.
///
/// ```
/// use observe::{backend::Capability, event::QpEvents, probes::QpProbes};
/// use rdma::{qp::QpRef, MaySleep};
///
/// fn outstanding_sends(
///     probes: &QpProbes<impl QpEvents>,
///     qp: &QpRef,
///     sleep: &MaySleep,
/// ) -> Option<u32> {
///     let backend = probes.backend(qp.device(), sleep).ok()?;
///     if !backend.sees(Capability::Queues) {
///         return None;
///     }
///     Some(backend.contents(qp)?.sends.outstanding)
/// }
/// ```
#[expect(unused_variables)]
pub trait Backend: Sync {
    /// Returns the name that records show.
    fn name(&self) -> &'static str;

    /// Returns the name of the driver's module.
    fn module(&self) -> &'static str;

    /// Returns what it can see.
    fn capabilities(&self) -> &'static [Capability];

    /// Whether the driver of `device` is the one that it was built against.
    fn matches(&self, device: &Device) -> bool;

    /// Whether `qp` is laid out as it expects. If not, nothing is reported on it.
    fn recognises(&self, qp: &Qp) -> bool;

    /// Adds the probes that feed `O`.
    fn plan<O: QpEvents>(&self, plan: &mut Plan<O>) -> Result
    where
        Self: Sized;

    /// Adds probes that see sends being posted and all work completing. If it has any, they take
    /// the place of those on the driver's `post_send` and `poll_cq`.
    fn plan_work<O: WorkEvents>(&self, plan: &mut Plan<O>) -> Result
    where
        Self: Sized,
    {
        Ok(())
    }

    /// Adds probes on the methods of uverbs that are the driver's own.
    fn plan_verbs<O: VerbEvents>(&self, plan: &mut Plan<O>) -> Result
    where
        Self: Sized,
    {
        Ok(())
    }

    /// Returns a reader for the CQs of `device`, given [`Capability::ErrorCqes`].
    fn reader(&self, device: &Device) -> Result<Option<KBox<dyn CqReader>>> {
        Ok(None)
    }

    /// Returns the number of `qp` on the wire, which is 0 while it has none.
    fn number(&self, qp: &Qp) -> u32 {
        qp.number()
    }

    /// Returns the transport of a queue pair whose type is the driver's own.
    fn transport(&self, qp: &Qp) -> Option<Transport> {
        None
    }

    /// Whether the firmware of `device` is alive, as far as its driver knows.
    fn is_alive(&self, device: &Device) -> bool {
        true
    }

    /// Whether reading [`PortCounters`](rdma::counters::PortCounters) is likely to return soon,
    /// and disturbs no other reader.
    fn answers_counters(&self, device: &Device) -> bool {
        false
    }

    /// Returns what `qp` waits for, given [`Capability::Queues`].
    fn backlog(&self, qp: &QpRef) -> Backlog {
        Backlog::default()
    }

    /// Copies the queues of `qp`, given [`Capability::Queues`].
    fn contents(&self, qp: &QpRef) -> Option<Contents> {
        None
    }

    /// Returns how far the queues of `qp` have come, if that is how its flushes are counted.
    fn posted(&self, qp: &QpRef) -> Option<Posted> {
        None
    }

    /// Returns a failure that is on its way to [`QpEvents::failing`], and may come too late.
    ///
    /// The owner can see an error first, and be closing `qp` because of it.
    fn unreported(&self, qp: &QpRef) -> Option<Failure> {
        None
    }
}

impl dyn Backend {
    /// Whether it has `capability`.
    pub fn sees(&self, capability: Capability) -> bool {
        self.capabilities().contains(&capability)
    }
}
