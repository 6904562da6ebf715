// SPDX-License-Identifier: GPL-2.0

//! What is stored of a snapshot.

use crate::{
    snapshot::{Live, Profile, Stall},
    summary::Summary,
};
use kernel::{prelude::*, sync::Arc};
use observe::backend::Unread;

pub(crate) struct Record {
    /// The text of all that does not change.
    pub(crate) body: KVVec<u8>,
    pub(crate) live: Live,
    pub(crate) profile: Arc<Profile>,
    /// See [`Snapshot::ends`](crate::snapshot::Snapshot::ends).
    pub(crate) ends: Option<(u32, u32)>,
    pub(crate) unread: Option<Unread>,
    pub(crate) time_ns: u64,
    pub(crate) stall: Option<Stall>,
    pub(crate) peer: Summary,
}
