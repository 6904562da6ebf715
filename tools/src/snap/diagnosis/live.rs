// SPDX-License-Identifier: GPL-2.0

//! Queue pairs that have not failed, but may not be getting anywhere.

use super::{
    requester::{NO_RECEIVES, PATH_LOST, PEER_GONE, POST_RECEIVES},
    Diagnosis,
};
use crate::snap::{
    facts::{Facts, Stall},
    units::{self, count, duration, optional},
};

/// Diagnoses a request that is being retried. `how` starts the cause and `prefix` the verdict.
fn stalled(facts: &Facts, stall: &Stall, how: &str, prefix: &str) -> Diagnosis {
    let (peer, request) = (units::peer(facts), units::a_request(facts.oldest_send()));
    let (attributes, so_far) = (&facts.attributes, duration(stall.for_ns));
    let waiting = facts.sq.as_ref().and_then(|sq| sq.waiting.as_deref());
    if stall.latest_rnr || waiting == Some("rnr_timer") {
        let pause = stall.peer_rnr_timer.map(units::rnr_pause_ns).map(duration);
        let verdict = format!(
            "{prefix} in RNR back-off{}: {peer} has had no receive posted for {request} for {so_far}{}.",
            optional(", ", pause, " a try"),
            optional("", (attributes.rnr_retry == Some(7)).then_some(", and rnr_retry 7 means for ever"), ""),
        );
        return Diagnosis::new(format!("{how}_rnr"), verdict)
            .guess(NO_RECEIVES)
            .next(POST_RECEIVES);
    }
    let endless = attributes.retry_cnt == Some(7) && facts.backend == "rxe";
    let verdict = format!(
        "{prefix} retrying: {peer} has not acknowledged {request} after {} in {so_far}{}.",
        count(stall.resends, "resend"),
        if endless {
            ", and on rxe retry_cnt 7 means for ever"
        } else {
            ""
        },
    );
    Diagnosis::new(format!("{how}_retrying"), verdict)
        .guess(PEER_GONE)
        .guess(PATH_LOST)
        .check_path(facts)
        .ask_peer(facts)
}

/// The owner closed a queue pair that had been stuck.
pub fn abandoned(facts: &Facts) -> Diagnosis {
    match &facts.stall {
        Some(stall) => stalled(facts, stall, "abandoned", "The QP was given up while stuck"),
        // The request got through at the last moment.
        None => Diagnosis::new(
            "abandoned_retrying",
            "The QP was given up after a request had long been retried.",
        ),
    }
}

/// A snapshot that was asked for.
pub fn diagnose(facts: &Facts) -> Diagnosis {
    let (peer, state) = (
        units::peer(facts),
        facts.state.as_deref().unwrap_or("unknown"),
    );
    if let Some(cq) = facts.failed_cq() {
        return Diagnosis::new(
            "stuck_cq_overrun",
            format!(
                "CQ {} has overrun, so some completions will never come.",
                cq.id
            ),
        )
        .next("Find the record of the overrun: rdmadiag snap list");
    }
    match (state, &facts.asked) {
        ("ERR" | "SQE", Some(act)) => {
            let (who, ago) = (units::process(act), duration(act.ago_ns));
            return Diagnosis::new(
                "in_error_state",
                format!("The QP is in {state}, as {who} asked {ago} earlier."),
            );
        }
        ("ERR" | "SQE", None) => {
            let error = optional(
                " after ",
                facts.first_error.as_ref().map(|error| &error.name),
                "",
            );
            return Diagnosis::new(
                "in_error_state",
                format!("The QP is in {state}{error}, and will carry out no more requests."),
            )
            .next(format!(
                "Find the record of the failure: rdmadiag snap list --qp {}",
                facts.qpn
            ));
        }
        ("RESET" | "INIT" | "RTR" | "SQD", _) => {
            return Diagnosis::new(
                "not_ready",
                format!("The QP is in {state}, where it sends nothing."),
            )
            .guess("If it is meant to send, its set-up has not been finished.");
        }
        _ => {}
    }
    let Some(sq) = &facts.sq else {
        return Diagnosis::new("live", format!("The QP is in state {state}; this driver does not show whether it is getting on."))
            .next("Take another snapshot: PSNs that have not moved mean that nothing was sent or received.");
    };
    if sq.outstanding == 0 {
        return idle(facts);
    }
    if let Some(stall) = &facts.stall {
        return stalled(facts, stall, "stuck", "Stuck");
    }
    let (request, attributes) = (units::a_request(facts.oldest_send()), &facts.attributes);
    if sq.waiting.as_deref() == Some("read_depth") && attributes.max_rd_atomic == Some(0) {
        return Diagnosis::new(
            "stuck_read_depth",
            format!("Stuck: {request} can never start, since max_rd_atomic is 0."),
        )
        .next("Raise max_rd_atomic, or initiator_depth with rdma_cm.");
    }
    let reason = sq.waiting.as_deref().map(|waiting| match waiting {
        "fence" => "a fence",
        "read_depth" => "earlier reads to complete",
        "window" => "acknowledgements",
        "transmit" => "the network to take more",
        other => other,
    });
    let verdict = format!(
        "{} to {peer} outstanding, the first {request}{}; none has been retried.",
        count(sq.outstanding, "send"),
        optional(", waiting for ", reason, ""),
    );
    let busy = Diagnosis::new("busy", verdict)
        .next("Take another snapshot: if the same request is still first, the QP is stuck.");
    match attributes
        .timeout
        .filter(|_| facts.kind == "RC")
        .map(units::ack_timeout_ns)
    {
        Some(None) => busy
            .guess("With timeout 0 a lost packet is never sent again, so this can last for ever."),
        Some(Some(ns)) => busy.guess(format!(
            "If a packet was lost, the first retry comes only after {}.",
            duration(ns)
        )),
        None => busy,
    }
}

fn idle(facts: &Facts) -> Diagnosis {
    let receives = facts.rq.as_ref().map(|rq| rq.outstanding);
    let verdict = format!(
        "The QP has no sends outstanding{}.",
        optional(", and ", receives.map(|n| count(n, "receive")), " posted")
    );
    let mut idle = Diagnosis::new("idle", verdict);
    if receives == Some(0) {
        idle = idle.guess("A send from the peer would find no receive.");
    }
    if [&facts.send_cq, &facts.recv_cq]
        .into_iter()
        .flatten()
        .any(|cq| cq.unpolled > Some(0))
    {
        idle = idle.guess("Completions wait in its CQ: if the owner hangs, it is not polling or has missed a notification.");
    }
    idle
}
