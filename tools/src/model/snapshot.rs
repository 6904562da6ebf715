// SPDX-License-Identifier: GPL-2.0

//! The records of ib_qpsnap. `Documentation/snapshot-format.rst` gives the meaning of each field.

mod backend;
mod connection;
mod failure;
mod hang;
mod queues;
mod record;
mod status;
mod summary;

pub use backend::{Backend, Capability, Quirk, Set};
pub use connection::{Attributes, Destination, Path, Peer};
pub use failure::{
    Action, Check, Failure, Key, KeyFault, KeyRole, Refusal, Site, Stall, Terminate,
    TerminateReason, WorkError,
};
pub use hang::{Hang, RunState, StuckQueue};
pub use queues::{Completion, Progress, Request, SharedQueue, Wait, WorkQueue};
pub use record::{Class, Facts, Outcome, Owner, PortEvent, Record, Trigger, Unread};
pub use status::{DeviceStatus, Loss, OwnerLoss, Status};
pub use summary::{QueueKind, StallKind, Summary, SummaryClass};
