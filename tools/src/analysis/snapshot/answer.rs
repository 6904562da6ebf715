// SPDX-License-Identifier: GPL-2.0

//! What the other end's ib_pingd says of its queue pair, set against our record.

use super::{cause::Cause, classify::cause_of_summary};
use crate::model::{
    ping::LiveQp,
    snapshot::{Facts, Summary},
};

#[derive(Debug)]
pub struct Answer {
    /// `None` if the peer cannot tell whether it is there.
    pub live: Option<Option<LiveQp>>,
    /// Whether the peer keeps records.
    pub recording: bool,
    pub summary: Option<Summary>,
    /// Of the peer's record; `None` if it has none, or only a newer version can name it.
    pub cause: Option<Cause>,
    /// The MTU that the peer used on this connection.
    pub mtu: Option<u32>,
}

impl Answer {
    pub fn new(
        facts: &Facts,
        live: Option<Option<LiveQp>>,
        recording: bool,
        summary: Option<Summary>,
    ) -> Self {
        // The number can have gone to a later connection between the same two hosts.
        let ours = live.iter().flatten().find(|qp| qp.dest_qpn == facts.qpn);
        let live_mtu = ours.map(|qp| qp.mtu).filter(|&mtu| mtu != 0);
        Self {
            cause: summary.as_ref().and_then(cause_of_summary),
            mtu: summary.as_ref().and_then(|told| told.mtu).or(live_mtu),
            live,
            recording,
            summary,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::snapshot::parse_summary;

    #[test]
    fn the_told_facts_decide_the_cause() {
        for (facts, cause) in [
            (
                "site=responder check=mtu_mismatch event=QP_REQ_ERR mtu=256",
                "mtu_mismatch",
            ),
            (
                "site=responder check=key role=rkey fault=stale",
                "rkey_stale",
            ),
            (
                "check=key role=rkey fault=unknown deregistered=true",
                "rkey_deregistered",
            ),
            (
                "site=requester error=RETRY_EXC_ERR newer=1",
                "retry_exceeded",
            ),
            ("site=requester error=REM_ACCESS_ERR", "remote_access_error"),
            ("site=responder error=REM_ACCESS_ERR", "access_violation"),
            ("site=responder error=REM_INV_REQ_ERR", "invalid_request"),
            ("site=link_down", "link_down"),
            ("queue=cq event=CQ_ERR", "cq_overrun"),
            ("queue=srq", "srq_error"),
            ("abandoned=rnr", "abandoned_rnr"),
            ("abandoned=retry", "abandoned_retrying"),
            ("event=QP_ACCESS_ERR", "access_violation"),
            ("", "error_state"),
            ("class=routine asked=true", "closed_on_request"),
        ] {
            let told = parse_summary(&format!("class=failure {facts}")).unwrap();
            let found = cause_of_summary(&told).unwrap();
            assert_eq!(found.to_string(), cause, "{facts}");
        }
    }
}
