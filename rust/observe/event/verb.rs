// SPDX-License-Identifier: GPL-2.0

//! The verbs with which a process sets things up.

use core::net::Ipv6Addr;
use kernel::error::Error;
use rdma::names::{QpState, QpType};
use support::{identity::Identity, named_enum};

named_enum! {
    /// A verb, named as in libibverbs.
    Verb {
        /// Opening a device's file, or making its context.
        OpenDevice => "open_device",
        /// Allocating a protection domain.
        AllocPd => "alloc_pd",
        /// Registering memory, or doing so again.
        RegMr => "reg_mr",
        /// Registering a dma-buf.
        RegDmabufMr => "reg_dmabuf_mr",
        /// Creating a CQ.
        CreateCq => "create_cq",
        /// Resizing one, or changing its moderation.
        ModifyCq => "modify_cq",
        /// Creating a queue pair.
        CreateQp => "create_qp",
        /// Modifying one.
        ModifyQp => "modify_qp",
        /// Creating an SRQ.
        CreateSrq => "create_srq",
        /// Modifying one.
        ModifySrq => "modify_srq",
        /// Creating an address handle.
        CreateAh => "create_ah",
        /// Creating another kind of object, such as one of the driver's own.
        CreateObject => "create_object",
        /// Modifying one.
        ModifyObject => "modify_object",
    }
}

/// The address vector that a process has given.
#[derive(Clone, Copy, PartialEq)]
pub struct AddressVector {
    /// The port to send from.
    pub port: u8,
    /// The peer's LID.
    pub dlid: u16,
    /// The index of our GID and the peer's GID, if `is_global` is set.
    pub route: Option<(u8, Ipv6Addr)>,
}

/// The arguments of a verb, as a process has given them. Never an address or a key.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Call {
    numbers: [Option<(&'static str, u64)>; 8],
    /// The type of a queue pair.
    pub kind: Option<QpType>,
    /// The state that is asked for.
    pub state: Option<QpState>,
    /// Where it is to send.
    pub address: Option<AddressVector>,
}

impl Call {
    /// Adds a number, if there is one.
    pub(crate) fn with<T: Into<u64>>(mut self, name: &'static str, value: Option<T>) -> Self {
        if let Some(free) = self.numbers.iter_mut().find(|slot| slot.is_none()) {
            *free = value.map(|value| (name, value.into()));
        }
        self
    }

    /// Returns the sizes, counts and flags, each with its name in libibverbs.
    pub fn numbers(&self) -> impl Iterator<Item = (&'static str, u64)> + '_ {
        self.numbers.iter().copied().flatten()
    }
}

/// Receives the results of those verbs, each in the task that called it.
///
/// No call may sleep, and any may be skipped, which is counted.
pub trait VerbEvents: Send + Sync + 'static {
    /// A verb has failed. `device` is good only for finding one that the observer knows already.
    fn refused(&self, device: Identity, verb: Verb, error: Error, call: &Call);

    /// A verb has succeeded.
    fn granted(&self, verb: Verb);

    /// So many bytes could not be pinned, for a region or for a queue. Its verb has yet to return.
    fn not_pinned(&self, length: u64, error: Error);
}
