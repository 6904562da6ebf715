// SPDX-License-Identifier: GPL-2.0

//! What the other end of a connection may learn of a record, through ib_pingd.
//!
//! [`Summary`] is the allow-list: the facts that decide the cause, and a few lengths. It must never
//! hold a key, a PSN, a memory address or anything about a process.

use crate::{
    fields::{fields, Bare, Value},
    snapshot::{Class, Findings, Outcome, Snapshot, Trigger},
};
use core::fmt;
use observe::event::{Check, KeyFault, KeyRole, Site};
use rdma::{
    attr::Path,
    driver::{Driver, Quirk},
    names::Status,
    peer::Query,
};
use support::text::Text;

pub(crate) struct Summary {
    // These say who may ask, and are not told.
    qpn: u32,
    dest_qpn: Option<u32>,
    port: Option<u32>,
    path: Option<Path>,

    driver: &'static Driver,
    pub(crate) class: Class,
    mtu: Option<u32>,
    site: Option<Site>,
    reason: Option<u32>,
    check: Option<Check>,
    key: Option<(KeyRole, KeyFault)>,
    deregistered: bool,
    /// The kind of shared queue that has failed.
    queue: Option<&'static str>,
    /// What the owner gave up on.
    abandoned: Option<&'static str>,
    asked: bool,
    payload: Option<u32>,
    length: Option<u32>,
    posted_length: Option<u32>,
}

impl Summary {
    pub(crate) fn of(snapshot: &Snapshot, findings: &Findings, driver: &'static Driver) -> Self {
        let history = &snapshot.history;
        let attributes = findings.queried.as_ref().unwrap_or(&history.attributes);
        let failure = snapshot.failure.as_ref();
        let refusal = failure.and_then(|failure| failure.refusal);
        let incoming = refusal.and_then(|refusal| refusal.incoming);
        let key = failure.and_then(|failure| failure.key);
        let mut queues = findings.sharers.iter().zip(["cq", "cq", "srq"]);
        let rnr = history.stall.is_some_and(|stall| stall.latest_rnr);
        Self {
            qpn: snapshot.profile.number,
            dest_qpn: attributes.dest_qpn,
            port: attributes.port,
            path: attributes.path,
            driver,
            class: snapshot.reason.class,
            mtu: attributes.mtu,
            site: failure.map(|failure| failure.site),
            reason: failure.and_then(|failure| Some(failure.reason?.code)),
            check: refusal.map(|refusal| refusal.check),
            key: key.map(|key| (key.role, key.fault)),
            deregistered: findings.revoked.is_some(),
            queue: queues.find_map(|(sharers, kind)| sharers.failed.then_some(kind)),
            abandoned: (snapshot.reason.trigger == Trigger::Abandoned).then_some(if rnr {
                "rnr"
            } else {
                "retry"
            }),
            asked: history.asked.is_some() && !driver.has(Quirk::LibraryCloses),
            payload: incoming.and_then(|request| request.payload),
            length: incoming.and_then(|request| request.length),
            posted_length: refusal.and_then(|refusal| refusal.posted_length),
        }
    }

    pub(crate) fn answers(&self, query: &Query) -> bool {
        (self.qpn, self.dest_qpn) == (query.qpn, Some(query.asker_qpn))
            && matches!(self.class, Class::Failure | Class::Routine)
            && query.matches_path(self.port, self.path.as_ref())
    }

    pub(crate) fn write(&self, outcome: &Outcome, time_ns: u64, text: &mut Text) -> fmt::Result {
        let failed = self.class == Class::Failure;
        let flag = |set: bool| set.then_some(true);
        // The asker does not know the driver, and takes what it is told as verbs means it.
        let event = outcome
            .event
            .filter(|_| !self.driver.has(Quirk::VagueEvents));
        let vague = self.site.is_none() && self.driver.has(Quirk::VagueStatuses);
        let status = outcome
            .first_error
            .map(|error| error.status)
            .filter(|status| {
                !(vague && matches!(status, Status::RemAccessErr | Status::RemInvReqErr))
            });
        fields!(
            text,
            "class" = if failed { "failure" } else { "routine" },
            "site"? = self.site,
            "check"? = self.check,
            "role"? = self.key.map(|(role, _)| role),
            "fault"? = self.key.map(|(_, fault)| fault),
            "deregistered"? = flag(self.deregistered),
            "queue"? = self.queue,
            "abandoned"? = self.abandoned,
            "asked"? = flag(self.asked && !failed),
            "error"? = status,
            "event"? = event,
            "reason_code"? = self.reason,
            "age_ms" = support::monotonic_ns().saturating_sub(time_ns) / 1_000_000,
            "mtu"? = self.mtu,
            "length"? = self.length,
            "posted"? = self.posted_length,
            "payload"? = self.payload,
        );
        Ok(())
    }
}
