// SPDX-License-Identifier: GPL-2.0

//! The processes that own the queue pairs of one device.

use crate::{notes::atomic, snapshot::Profile};
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};
use support::process::Ending;

pub(crate) struct Holder {
    /// Of its first queue pair, for its name and its cgroup.
    pub(crate) profile: Arc<Profile>,
    pub(crate) qps: u32,
    pub(crate) connected: u32,
    /// When it last deregistered memory.
    pub(crate) revoked_ns: Option<u64>,
    /// How it has ended, and the ID of the note of that.
    pub(crate) ended: Option<(Ending, Option<u64>)>,
}

/// By process ID.
#[derive(Default)]
pub(crate) struct Holders(pub(crate) RBTree<i32, Holder>);

impl Holders {
    pub(crate) fn of(&mut self, qp: &Profile) -> Option<&mut Holder> {
        self.0.get_mut(&qp.pid()?)
    }

    pub(crate) fn add(&mut self, qp: &Arc<Profile>) -> Result {
        let Some(pid) = qp.pid() else {
            return Ok(());
        };
        let new = |qps, connected| Holder {
            profile: qp.clone(),
            qps,
            connected,
            revoked_ns: None,
            ended: None,
        };
        match self.0.get_mut(&pid) {
            // A child has kept the files of an earlier process with this ID.
            Some(old) if old.ended.is_some() => {
                *old = new(old.qps.saturating_add(1), old.connected)
            }
            Some(holder) => holder.qps = holder.qps.saturating_add(1),
            None => _ = self.0.try_create_and_insert(pid, new(1, 0), atomic())?,
        }
        Ok(())
    }

    /// Notes whether a queue pair that `was` counted as connected `is` so now.
    pub(crate) fn recount(&mut self, qp: &Profile, was: &mut bool, is: bool) {
        if core::mem::replace(was, is) != is {
            if let Some(holder) = self.of(qp) {
                let change = if is { 1 } else { -1 };
                holder.connected = holder.connected.saturating_add_signed(change);
            }
        }
    }

    pub(crate) fn remove(&mut self, qp: &Profile, connected: bool) {
        let Some((pid, holder)) = qp.pid().zip(self.of(qp)) else {
            return;
        };
        holder.qps = holder.qps.saturating_sub(1);
        holder.connected = holder.connected.saturating_sub(connected.into());
        if holder.qps == 0 {
            self.0.remove(&pid);
        }
    }
}
