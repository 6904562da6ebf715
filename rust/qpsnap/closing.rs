// SPDX-License-Identifier: GPL-2.0

//! What is noted when a queue pair's owner is done with it.

use crate::{
    history::{History, Severed},
    table::Table,
};
use rdma::qp::QpRef;
use support::{compat::SpinLockIrq, identity::Identity, monotonic_ns, process::Ending};

/// Call before it is moved to ERR or RESET, or destroyed.
pub(crate) fn closing(table: &mut Table, identity: Identity, qp: Option<&QpRef>) {
    // It may have recovered since the watchdog last came by.
    if table.stalls.is_recorded(identity) {
        table.inspect(identity, qp);
    }
    table.stalls.give_up(identity);
    let Some(entry) = table.entries.get_mut(&identity) else {
        return;
    };
    let mut is_willing = || {
        let ended = table.holders.of(&entry.profile).and_then(|h| h.ended);
        ended.is_none_or(|(ending, _)| ending == Ending::Code(0))
    };
    // Once the connection is over, it does not matter how its owner ends.
    if entry.disconnected || (entry.recorded() && is_willing()) {
        entry.update(|outcome| _ = outcome.closed_ns.get_or_insert_with(monotonic_ns));
    }
}

/// Call when `rdma_cm` tells `pid` that its connection is over, which leaves the state as it is.
pub(crate) fn disconnected(table: &mut Table, identity: Identity, pid: i32) {
    let is_alive = table
        .holders
        .0
        .get(&pid)
        .is_some_and(|it| it.ended.is_none());
    let entry = table.entries.get_mut(&identity);
    if let Some(entry) = entry.filter(|entry| is_alive && entry.profile.pid() == Some(pid)) {
        entry.disconnected = true;
        table.recount(identity);
    }
}

/// Call before it is destroyed. If its owner has exited, that note gains its connection.
pub(crate) fn sever(table: &mut Table, identity: Identity, history: &SpinLockIrq<History>) {
    let Some(entry) = table.entries.get(&identity).filter(|entry| entry.counted) else {
        return;
    };
    let holder = table.holders.of(&entry.profile);
    let Some((_, Some(id))) = holder.and_then(|holder| holder.ended) else {
        return;
    };
    let (path, remote) = (
        entry.history.attributes.path,
        entry.history.endpoints.remote,
    );
    let by_ip = remote.map(|remote| match remote.ip() {
        core::net::IpAddr::V4(address) => address.to_ipv6_mapped(),
        core::net::IpAddr::V6(address) => address,
    });
    let severed = Severed {
        qpn: entry.profile.number,
        dest_qpn: entry.history.attributes.dest_qpn,
        destination: by_ip.or(path.and_then(|path| Some(path.route?.destination))),
        dlid: path.and_then(|path| path.dlid),
    };
    if let Some(note) = history.lock().exits.get_mut(id) {
        // The note counts those that it has no room for.
        let _ = note.qps.push_within_capacity(severed);
    }
}
