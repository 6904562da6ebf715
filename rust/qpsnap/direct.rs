// SPDX-License-Identifier: GPL-2.0

//! Following the queue pairs that a process makes or changes past the RDMA core.

use crate::{
    account::Account,
    closing::closing,
    params::{enabled, LEVEL},
    reading::{check_cqs, resolve_source},
    rules::check_event,
    snapshot::{Action, Class, Profile, Reason, Trigger},
    table::Table,
};
use observe::{
    backend::{Direct, DirectQp},
    event::Relayed,
    probes::relay,
};
use rdma::{attr::Attributes, device::Device, names::QpState, owner::Owner};
use support::{identity::Identity, monotonic_ns};

pub(crate) fn apply(table: &mut Table, device: &Device, qp: Identity, what: Direct) {
    let number = table.entries.get(&qp).map(|entry| entry.profile.number);
    let tell = |what| number.map_or((), |number| relay(device, qp, number, what));
    match what {
        Direct::Created(new) => {
            relay(device, qp, new.number, Relayed::Created(new.kind));
            created(table, qp, new);
        }
        Direct::Modifying(state) => {
            check_cqs(table, device, qp);
            let ending = matches!(state, QpState::Error | QpState::Reset);
            if ending {
                closing(table, qp, None);
            }
            if let Some(entry) = table.entries.get_mut(&qp).filter(|_| ending) {
                entry.history.asked.get_or_insert((state, Action::now()));
            }
        }
        Direct::Modified(mut set, result) => {
            check_cqs(table, device, qp);
            if let Some(state) = set.state.filter(|_| result.is_ok()) {
                tell(Relayed::Entered(state));
            }
            table.modified(qp, set.state, result, |old| {
                resolve_source(&mut set, device, old.port);
                *old = Attributes {
                    state: set.state,
                    sq_psn: set.sq_psn.or(old.sq_psn),
                    rq_psn: set.rq_psn.or(old.rq_psn),
                    ..old.with_settings(&set)
                };
            });
        }
        Direct::Destroying => {
            destroying(table, device, qp);
            tell(Relayed::Destroyed);
        }
        Direct::Event(event) => {
            check_event(table, device, qp, None, event);
            tell(Relayed::Event(event));
        }
    }
}

fn created(table: &mut Table, identity: Identity, qp: DirectQp) {
    let owner = Owner::current();
    let profile = Profile {
        identity,
        id: None,
        number: qp.number,
        kind: qp.kind,
        transport: qp.transport,
        user: true,
        queues: qp.queues,
        account: Account::of(&owner),
        owner,
        created_ns: Some(monotonic_ns()),
        known_ns: monotonic_ns(),
    };
    match table.insert(profile) {
        Ok(entry) => entry.history.attributes = qp.attributes,
        // Unlike one of verbs, it cannot be found again.
        Err(_) => {
            table.forget(identity);
            table.missing.add(Class::Routine);
        }
    }
    table.recount(identity);
}

fn destroying(table: &mut Table, device: &Device, qp: Identity) {
    check_cqs(table, device, qp);
    closing(table, qp, None);
    if let Some(entry) = table.entries.get(&qp).filter(|entry| !entry.recorded()) {
        // No query can settle that.
        let doubtful = entry.history.may_have_failed(false) && table.unread(qp).is_some();
        if doubtful && enabled() {
            table.missing.add(Class::Routine);
        }
        if LEVEL.get() >= 2 {
            let reason = Reason::inspection(Class::Routine, Trigger::Destroy);
            table.record(qp, None, reason, None);
        }
    }
    table.forget(qp);
}
