// SPDX-License-Identifier: GPL-2.0

//! Memory keys, and why one is refused. A key can be compared, but is never shown.

use crate::bindings;
use support::named_enum;

/// The local or remote key of a memory region or window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(pub(crate) u32);

named_enum! {
    /// What a key was used for.
    KeyRole {
        /// The peer named it in a request.
        Remote => "rkey",
        /// It is in a send of ours.
        Local => "lkey",
        /// It is in a receive of ours.
        Receive => "recv_lkey",
        /// It was to be invalidated.
        Invalidate => "invalidate",
    }
}

named_enum! {
    /// What is wrong with a key.
    KeyFault {
        /// No region or window has its index.
        Unknown => "unknown",
        /// One has its index, but another key.
        Stale => "stale",
        /// It is of another protection domain.
        WrongPd => "wrong_pd",
        /// It has been invalidated, or never been made valid.
        Invalidated => "invalidated",
        /// The window is bound to another queue pair.
        WrongQp => "wrong_qp",
        /// The window is bound to nothing.
        Unbound => "unbound",
        /// It does not grant this access.
        NoAccess => "no_access",
        /// The range is not all within it.
        OutOfBounds => "out_of_bounds",
        /// This kind of region or window cannot be invalidated.
        Permanent => "not_allowed",
        /// Windows are bound to the region.
        HasWindows => "has_windows",
    }
}

/// A use of a key.
#[derive(Clone, Copy)]
pub struct Access {
    /// What for.
    pub role: KeyRole,
    /// The key.
    pub key: Key,
    /// The `ib_access_flags` that it needs.
    pub needs: u32,
    /// The number of bytes.
    pub length: u32,
    pub(crate) address: u64,
}

impl Access {
    pub(crate) fn new(role: KeyRole, key: u32, needs: u32, address: u64, length: u32) -> Self {
        Self {
            role,
            key: Key(key),
            needs,
            length,
            address,
        }
    }

    pub(crate) fn invalidate(key: u32) -> Self {
        Self::new(KeyRole::Invalidate, key, 0, 0, 0)
    }

    /// The access to one segment of a work request. `writes` says that data goes into it.
    pub(crate) fn segment(role: KeyRole, writes: bool, sge: bindings::ib_sge) -> Self {
        let needs = if writes {
            bindings::IB_ACCESS_LOCAL_WRITE
        } else {
            0
        };
        Self::new(role, sge.lkey, needs, sge.addr, sge.length)
    }

    /// Returns why `region`, which has the key's index, refuses this access.
    pub(crate) fn check(self, region: Option<Region>) -> Option<KeyCheck> {
        let refuse = |fault, region| {
            Some(KeyCheck {
                role: self.role,
                access: Some(self),
                fault,
                region,
            })
        };
        let region = match region {
            None => return refuse(KeyFault::Unknown, None),
            Some(region) if region.key != self.key => return refuse(KeyFault::Stale, None),
            Some(region) if !region.same_pd => return refuse(KeyFault::WrongPd, None),
            Some(region) => region,
        };
        let within = |length: u64| {
            let offset = self.address.checked_sub(region.start);
            let end = offset.and_then(|offset| offset.checked_add(self.length.into()));
            end.is_some_and(|end| end <= length)
        };
        let fault = match region.state_fault {
            Some(fault) => fault,
            None if self.role == KeyRole::Invalidate => return None,
            None if region.grants & self.needs != self.needs => KeyFault::NoAccess,
            None if region.length.is_none_or(within) => return None,
            None => KeyFault::OutOfBounds,
        };
        refuse(fault, Some(region))
    }
}

/// A memory region or window.
#[derive(Clone, Copy)]
pub struct Region {
    /// Whether it is a window.
    pub window: bool,
    /// The `ib_access_flags` that it grants.
    pub grants: u32,
    /// Its size; `None` if it covers all memory.
    pub length: Option<u64>,
    pub(crate) start: u64,
    pub(crate) key: Key,
    pub(crate) same_pd: bool,
    /// Why its state or type forbids this use, whatever the range and the access flags.
    pub(crate) state_fault: Option<KeyFault>,
}

/// A use of a key that was refused.
#[derive(Clone, Copy)]
pub struct KeyCheck {
    /// What it was used for.
    pub role: KeyRole,
    /// The use, which hardware does not describe.
    pub access: Option<Access>,
    /// Why.
    pub fault: KeyFault,
    /// What the key names, if that is in the queue pair's protection domain or, for an
    /// invalidation on rxe, in any.
    pub region: Option<Region>,
}

impl KeyCheck {
    /// Returns where the access begins, from the start of the region.
    pub fn offset(&self) -> Option<i64> {
        let region = self
            .region
            .filter(|_| self.fault == KeyFault::OutOfBounds)?;
        Some(self.access?.address.wrapping_sub(region.start) as i64)
    }
}
