// SPDX-License-Identifier: GPL-2.0

//! Finding the record that answers a query from the other end of a connection.

use crate::{record::Record, snapshot::Class, sources::Sources};
use kernel::prelude::*;
use rdma::peer::{Query, QueryHandler};
use support::{text::Text, MaySleep};

impl QueryHandler for Sources {
    /// Tells of the connection's latest failure, or else of its latest close.
    fn describe(&self, query: &Query, text: &mut Text, _: &MaySleep) -> Result {
        let mut trackers = self.recorder.trackers();
        let tracker = trackers.find(|tracker| tracker.device.identity() == query.device);
        let Some(serial) = tracker.map(|tracker| tracker.serial) else {
            return Ok(());
        };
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
