// SPDX-License-Identifier: GPL-2.0

//! Finding the record that answers a query from the other end of a connection.

use crate::{record::Record, snapshot::Class, sources::Sources, worker::Tracker};
use core::fmt::Write;
use kernel::prelude::*;
use rdma::{
    driver::{Driver, Moment},
    peer::{Query, QueryHandler},
    qp::QpRef,
};
use support::{text::Text, MaySleep};

/// Returns the asker's queue pair that ours was connected to, or 0, where the driver cannot tell.
fn connected_to(tracker: &Tracker, query: &Query, sleep: &MaySleep) -> Option<u32> {
    let qp = QpRef::numbered(&tracker.device, query.qpn, sleep).next()?;
    if qp.can_query(Moment::Live) && Driver::of(&tracker.device).reports_path() {
        return None;
    }
    let table = tracker.table.lock();
    let entry = table.entries.get(&qp.identity())?;
    // It may have been connected before this module was loaded.
    entry.profile.created_ns?;
    let given = &entry.history.attributes;
    let is_theirs = query.matches_path(given.port, given.path.as_ref());
    Some(given.dest_qpn.filter(|_| is_theirs).unwrap_or(0))
}

impl QueryHandler for Sources {
    /// Tells of the connection's latest failure, or else of its latest close.
    fn describe(&self, query: &Query, text: &mut Text, sleep: &MaySleep) -> Result {
        let mut trackers = self.recorder.trackers();
        let Some(tracker) = trackers.find(|tracker| tracker.device.identity() == query.device)
        else {
            return Ok(());
        };
        if let Some(qpn) = connected_to(&tracker, query, sleep) {
            write!(text, " connected_to={qpn}")?;
        }
        let serial = tracker.serial;
        let store = self.store.lock();
        let Some(device) = store.devices.iter().find(|s| s.serial == Some(serial)) else {
            return Ok(());
        };
        let rank = |record: &Record| (record.peer.class == Class::Failure, record.time_ns);
        let mut best = None;
        for id in device.ring.ids() {
            let record = store.by_id.get(&id).filter(|r| r.peer.answers(query));
            if record.map(rank) > best.map(rank) {
                best = record;
            }
        }
        if let Some(record) = best {
            let outcome = record.live.lock().outcome;
            record.peer.write(&outcome, record.time_ns, text)?;
        }
        Ok(())
    }
}
